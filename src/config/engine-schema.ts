import { z } from 'zod'
import { closed, positiveDuration } from '../core/files/fields.js'
import { flag, type inputPath, url, whole } from './fields.js'
import { oauthClientSchema } from './oauth-client-schema.js'
import { clientTlsSchema, headersSchema, oneAuthorization } from './upstream-schema.js'

/** An outside policy engine, which the policy's `ask` rules name. */
export const engineSchema = (path: ReturnType<typeof inputPath>) =>
  closed({
    kind: z.enum(['opa', 'authzen']),
    url: url.describe("The rule's address in OPA's Data API, or the AuthZEN access evaluation endpoint."),
    timeout: positiveDuration.prefault('2s').describe('For an answer, with any wait for a turn or a token.'),
    maxConcurrent: whole(1, 4096).default(64).describe('Further requests wait for their turn.'),
    headers: headersSchema,
    oauth: oauthClientSchema(path).optional().describe('Gets a bearer token for the engine, by client credentials.'),
    tls: clientTlsSchema(path, 'engine').optional(),
    unsafePlaintext: flag,
  }).refine(...oneAuthorization)

export type EngineConfig = z.output<ReturnType<typeof engineSchema>>
