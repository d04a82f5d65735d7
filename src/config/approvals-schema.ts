import type { z } from 'zod'
import { closed, duration, list, positiveDuration, text } from '../core/files/fields.js'
import { flag, url, whole } from './fields.js'
import { GIB, KIB, MIB, size } from './sizes.js'

export const approvalsSchema = closed({
  issuer: text.describe('The entry under issuers at which approvers sign in.'),
  client: text.describe('Only tokens issued to this client can approve, and no agent can call with one.'),
  clientSecret: text.optional().describe("For the page's sign-in. Without it, the page is a public client."),
  scopes: list(text).describe('What the page asks for besides openid.'),
  audience: text.optional().describe("Sent with the page's sign-in, for providers such as Auth0."),
  resource: text.optional().describe("Sent with the page's sign-in, for providers that follow RFC 8707."),
  hold: duration.prefault('45s').describe('How long a call waits for a decision.'),
  expires: positiveDuration.prefault('1h').describe('How long a request, and the decision on it, lasts.'),
  notify: url.optional().describe('Is sent a link to each new request.'),
  maxOpen: whole(1, 1000).default(50).describe('Open requests of one caller for one origin.'),
  maxHeld: whole(1, 100_000).default(500).describe('Calls that wait at one gateway.'),
  maxHeldBytes: size(KIB, 64 * GIB)
    .default(32 * MIB)
    .describe('The content of the calls that wait at one gateway.'),
  maxContentBytes: size(KIB, 16 * MIB)
    .default(MIB)
    .describe('The largest call that can be put before a person.'),
  unsafePlaintext: flag,
})

export type ApprovalsConfig = z.output<typeof approvalsSchema>
