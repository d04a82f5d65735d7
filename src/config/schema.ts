import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { z } from 'zod'
import { AGENT_NAME, SIMPLE_NAME } from '../core/names.js'
import { TRUST_DOMAIN } from '../core/spiffe-id.js'
import { closed, duration, list, orEmpty, positiveDuration, section, text } from '../files/fields.js'

const MIB = 1024 * 1024
const HEADER_NAME = /^[A-Za-z0-9-]+$/
const GATEWAY_HEADER =
  /^(?:hopward-.*|host|connection|keep-alive|upgrade|te|expect|transfer-encoding|content-.*|accept|accept-encoding|a2a-version|traceparent|mcp-.*|grpc-.*)$/
const CREDENTIAL_HEADER = /^(?:.*authorization|cookie|dpop|x-api-key|.*client-cert.*|l5d-.*)$/

// A value from the environment is text, so numbers and flags are accepted in that form too.
const whole = (min: number, max: number) =>
  z
    .union([z.string().regex(/^\d+$/, 'expected a whole number').transform(Number), z.int()])
    .pipe(z.int().min(min).max(max))
const flag = z.union([z.stringbool({ truthy: ['true'], falsy: ['false'] }), z.boolean()]).default(false)
const port = whole(0, 65_535)
const host = text.default('127.0.0.1')

const url = text.refine((written) => {
  const parsed = URL.canParse(written) ? new URL(written) : undefined
  return /^https?:\/\//i.test(written) && parsed && !parsed.username && !parsed.password && !parsed.hash
}, 'expected an http:// or https:// URL, with no password or fragment')

const origin = url
  .refine((written) => !/^\w+:\/\/[^/?]*(?:\/.|\?)/.test(written), 'expected an origin, with no path')
  .transform((written) => new URL(written).origin)

const headerName = z
  .string()
  .regex(HEADER_NAME, 'a header name is made of letters, digits and dashes')
  .toLowerCase()
  .refine((name) => !GATEWAY_HEADER.test(name), 'the gateway sets this header itself')

/** The format of gateway.yaml, whose paths are relative to `folder`. */
export function configSchema(folder: string) {
  const created = text.transform((written) => resolve(folder, written))
  const path = created.refine(existsSync, { error: ({ input }) => `there is nothing at ${input}` })

  const issuer = closed({
    issuer: text.describe("The tokens' exact `iss`."),
    audience: list(text).describe('A token must name one of these.'),
    jwksUri: url.optional(),
    jwksFile: path.optional(),
    tokenUrl: url.optional().describe('Shown on cards. Default: from discovery.'),
    ca: path.optional().describe("The CA of the issuer's HTTPS certificate, if it is a private one."),
    clockSkew: duration.prefault('30s'),
    maxTokenLifetime: positiveDuration.prefault('24h'),
    refreshKeys: positiveDuration.prefault('5m'),
    maxKeyAge: positiveDuration.prefault('1h'),
    unsafePlaintext: flag,
  })

  const upstream = closed({
    url: url.describe('The JSON-RPC or MCP endpoint.'),
    restUrl: url.optional(),
    grpcUrl: origin.optional(),
    cardUrl: url.optional(),
    cardKeys: path.optional().describe("A JWKS file, one of whose keys must have signed the agent's card."),
    path: z
      .string()
      .regex(/^(?:\/[\w-][\w.-]*)*\/?$/, 'expected a plain path, such as /')
      .transform((written) => written.replace(/\/$/, ''))
      .optional(),
    tenant: z
      .string()
      .regex(SIMPLE_NAME, 'a routing tenant is made of letters, digits, dots, dashes and underscores')
      .refine((name) => !/^(?:v1|tasks)$/i.test(name), 'agents would read this as part of a REST path')
      .optional(),
    headers: section(
      headerName,
      z
        .string()
        .trim()
        .regex(/^[ -~]*$/, 'a header value is printable ASCII'),
    ),
    forwardHeaders: list(headerName.refine((name) => !CREDENTIAL_HEADER.test(name), 'credentials never go upstream')),
    tls: closed({ ca: path.optional(), cert: path.optional(), key: path.optional() }).optional(),
    timeout: positiveDuration.prefault('5m'),
    unsafePlaintext: flag,
  })

  return closed({
    publicUrl: origin.describe('The address at which callers reach the gateway.'),
    listen: orEmpty(closed({ host, port: port.default(8443), unsafePlaintext: flag })),
    admin: closed({ host, port: port.default(9090) }).optional(),
    tls: closed({ cert: path, key: path }).optional(),
    trustDomains: section(
      z.string().regex(TRUST_DOMAIN, 'a trust domain is a lower-case name, without spiffe://'),
      closed({ bundle: path }),
    ),
    issuers: section(z.string().regex(SIMPLE_NAME, 'expected letters, digits, dots, dashes and underscores'), issuer),
    upstreams: section(z.string().regex(AGENT_NAME, 'expected tenant/name, as in the policy'), upstream),
    policies: path.prefault('policies'),
    dataDir: created.prefault('data'),
    keys: path.optional(),
    audit: orEmpty(closed({ file: created.optional() })),
    allowedOrigins: list(origin).describe('Web origins, besides publicUrl, whose pages may call.'),
    limits: orEmpty(
      closed({
        maxBodyBytes: whole(1024, 256 * MIB).default(16 * MIB),
        maxReplyBytes: whole(1024, 256 * MIB).default(64 * MIB),
        headersTimeout: positiveDuration.prefault('10s'),
        bodyTimeout: positiveDuration.prefault('30s'),
        readerTimeout: positiveDuration.prefault('60s'),
        keepAliveInterval: positiveDuration.prefault('15s'),
      }),
    ),
  })
}

export type Config = z.output<ReturnType<typeof configSchema>>
export type IssuerConfig = Config['issuers'][string]
export type UpstreamConfig = Config['upstreams'][string]
export type Limits = Config['limits']
