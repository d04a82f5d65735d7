// Compiled by permits.test.js. Each marked line must fail to compile, and the rest must not.
import { type Authorization, authorize, type Permit } from '../../src/chain/authorize.js'
import type { Registration } from '../../src/chain/registrations.js'
import { Refusal } from '../../src/core/refusal.js'
import type { AuditTrail } from '../../src/gateway/audit-trail.js'
import type { Judged } from '../../src/gateway/request.js'
import type { Upstream } from '../../src/gateway/upstream/upstream.js'
import type { Allow } from '../../src/policy/decide.js'
import type { Call } from '../../src/protocols/protocol.js'

declare const upstream: Upstream
declare const rest: Parameters<Upstream['send']> extends [unknown, ...infer Rest] ? Rest : never
declare const asked: Authorization<Call>
declare const otherCall: Call
declare const allow: Allow
declare const trail: AuditTrail
declare const judged: Judged

const { outcome } = await authorize(asked)
// @ts-expect-error the outcome may be a refusal
upstream.send(outcome, ...rest)

if (!(outcome instanceof Refusal)) {
  const permit: Permit<Call> = outcome
  upstream.send(permit, ...rest)
  // @ts-expect-error a copy of a permit cannot hold another call
  upstream.send({ ...permit, call: otherCall }, ...rest)
  // @ts-expect-error nor can the permit itself
  permit.call = otherCall
}

// @ts-expect-error a decoded call is not a permit
upstream.send(otherCall, ...rest)
// @ts-expect-error nor is what `decide` said of some facts, beside some call
upstream.send({ call: otherCall, allows: [allow] }, ...rest)
// @ts-expect-error an allow cannot be audited without a permit
trail.allow(judged)

declare const registration: Registration
declare const withdrawing: Parameters<Upstream['withdraw']> extends [unknown, ...infer Rest] ? Rest : never
// @ts-expect-error only a verdict against a webhook lets the gateway delete it
upstream.withdraw({ registration, refusal: new Refusal('denied') }, ...withdrawing)

/** An upstream has no other method that could carry a caller's request. */
export const surface: Record<keyof Upstream, true> = {
  name: true,
  config: true,
  url: true,
  restUrl: true,
  grpcUrl: true,
  card: true,
  answeredAt: true,
  unanswered: true,
  noteAnswer: true,
  inheritCard: true,
  send: true,
  withdraw: true,
}
