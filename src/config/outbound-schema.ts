import { isIP } from 'node:net'
import { z } from 'zod'
import { closed, section, text } from '../core/files/fields.js'
import { isLoopback, unbracket } from '../core/net/address.js'
import { flag, type inputPath, origin, spiffeId, whole } from './fields.js'
import { oauthClientSchema } from './oauth-client-schema.js'
import { headerName } from './upstream-schema.js'

type InputPath = ReturnType<typeof inputPath>

// The messages never quote the value.
const secret = z
  .string()
  .trim()
  .regex(/^[\w.~-]*$/, 'a secret goes in a URL, so it is made of letters, digits, dots, dashes and underscores')
  .min(16, 'a secret has at least 16 characters; `openssl rand -hex 16` makes one')

/** The listener through which one agent calls others. */
export const outboundSchema = (path: InputPath) =>
  closed({
    host: text
      .refine(isLoopback, 'whoever reaches this listener acts as the agent, so it binds loopback only: use 127.0.0.1')
      .overwrite(unbracket)
      .default('127.0.0.1'),
    port: whole(1, 65_535),
    secret: secret.optional().describe("Comes first in the path of the agent's URLs. Needed with several entries."),
    tls: closed({ cert: path, key: path }).optional().describe("The agent's client certificate."),
    oauth: oauthClientSchema(path).optional(),
    headers: section(
      headerName,
      z
        .string()
        .trim()
        .regex(/^[ -~]*$/, 'a header value is printable ASCII'),
    ),
  })

/** A target that another gateway fronts. */
export const peerSchema = (path: InputPath) =>
  closed({
    url: origin.describe("That gateway's publicUrl."),
    tls: closed({
      spiffeId: spiffeId.optional().describe('The ID that the gateway must prove.'),
      ca: path.optional(),
    }).optional(),
    unsafePlaintext: flag,
  })

export type OutboundConfig = z.output<ReturnType<typeof outboundSchema>>
export type PeerConfig = z.output<ReturnType<typeof peerSchema>>

export const authorityOf = (host: string, port: number) => `${isIP(host) === 6 ? `[${host}]` : host}:${port}`

/** Where the agent reaches its listener, without a trailing slash. It holds the secret, so it is for that agent alone. */
export const listenerUrl = ({ host, port, secret }: OutboundConfig, authority = authorityOf(host, port)) =>
  `http://${authority}${secret ? `/${secret}` : ''}`
