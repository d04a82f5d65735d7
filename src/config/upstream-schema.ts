import { z } from 'zod'
import { closed, list, positiveDuration, scope, section, text } from '../core/files/fields.js'
import { SIMPLE_NAME } from '../core/names.js'
import { flag, type inputPath, origin, spiffeId, url } from './fields.js'
import { oauthClientSchema } from './oauth-client-schema.js'

const GATEWAY_HEADER =
  /^(?:hopward-.*|host|connection|keep-alive|upgrade|te|expect|transfer-encoding|content-.*|accept|accept-encoding|a2a-version|traceparent|mcp-.*|grpc-.*|last-event-id)$/
const CREDENTIAL_HEADER = /^(?:.*authorization|cookie|dpop|x-api-key|.*client-cert.*|ssl-client-.*|l5d-.*)$/

export const headerName = z
  .string()
  .regex(/^[A-Za-z0-9-]+$/, 'a header name is made of letters, digits and dashes')
  .toLowerCase()
  .refine((name) => !GATEWAY_HEADER.test(name), 'the gateway sets this header itself')

export const headersSchema = section(
  headerName,
  z
    .string()
    .trim()
    .regex(/^[ -~]*$/, 'a header value is printable ASCII'),
)

export const clientTlsSchema = (path: ReturnType<typeof inputPath>, server: string) =>
  closed({
    spiffeId: spiffeId.optional().describe(`The ID that the ${server} must prove.`),
    ca: path.optional(),
    cert: path.optional(),
    key: path.optional(),
  })

export const oneAuthorization: [(entry: { oauth?: unknown; headers: object }) => boolean, z.core.$ZodCustomParams] = [
  ({ oauth, headers }) => !oauth || !Object.hasOwn(headers, 'authorization'),
  { path: ['oauth'], error: 'oauth sets the Authorization header, and so does headers: keep one of them' },
]

export const upstreamSchema = (path: ReturnType<typeof inputPath>) =>
  closed({
    url: url.describe('The JSON-RPC or MCP endpoint.'),
    restUrl: url.optional(),
    grpcUrl: origin.optional(),
    cardUrl: url.optional(),
    cardKeys: path.optional().describe("A JWKS file, one of whose keys must have signed the agent's card."),
    cardForm: z
      .enum(['standard', 'go'])
      .default('standard')
      .describe("With go, the card's requirements take a shape that the Go SDK reads too, and list no scopes."),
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
    headers: headersSchema,
    oauth: oauthClientSchema(path).optional().describe('Gets the upstream a bearer token, by client credentials.'),
    forwardHeaders: list(headerName.refine((name) => !CREDENTIAL_HEADER.test(name), 'credentials never go upstream')),
    forwardQuery: list(
      text.refine((name) => name.toLowerCase() !== 'access_token', 'credentials never go upstream'),
    ).describe('Query parameters that callers may pass on. Others are refused.'),
    issuers: list(text).describe("The issuers that this server's OAuth clients are sent to, best first."),
    // Absent is not the same as empty, which names none.
    scopes: list(scope).optional().describe('The scopes that they are told to ask for. Default: from the policy.'),
    tls: clientTlsSchema(path, 'agent').optional(),
    timeout: positiveDuration.prefault('5m'),
    unsafePlaintext: flag,
  }).refine(...oneAuthorization)
