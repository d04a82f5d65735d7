import type { z } from 'zod'
import { closed, list, scope, text } from '../core/files/fields.js'
import { isProtected } from '../core/net/address.js'
import { type inputPath, url } from './fields.js'

const protectedUrl = url.refine(
  (written) => !/^http:/i.test(written) || !URL.canParse(written) || isProtected(new URL(written)),
  'the client secret would go over plain HTTP beyond loopback; use https',
)

/** How the gateway gets tokens by the client-credentials grant, for an upstream or an outbound entry. */
export const oauthClientSchema = (path: ReturnType<typeof inputPath>) =>
  closed({
    tokenUrl: protectedUrl.optional(),
    issuer: protectedUrl.optional().describe("The issuer's URL, from which the token endpoint is discovered."),
    clientId: text,
    // A secret that was read from a file often ends in a line break.
    clientSecret: text.overwrite((secret) => secret.replace(/[\r\n]+$/, '')),
    scopes: list(scope),
    audience: text.optional(),
    resource: list(text.refine(URL.canParse, 'a resource is an absolute URI')).describe('As in RFC 8707.'),
    ca: path.optional().describe("The CA of the token endpoint's certificate, if it is a private one."),
  }).refine(({ tokenUrl, issuer }) => !tokenUrl !== !issuer, 'give either tokenUrl or issuer')

export type OAuthClientConfig = z.output<ReturnType<typeof oauthClientSchema>>
