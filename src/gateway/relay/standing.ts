import { Refusal } from '../../core/refusal.js'
import { decide, type Allow as Permit } from '../../policy/decide.js'
import { identify } from '../../policy/identify.js'
import type { Admission } from '../admit/admit.js'
import type { Exchange } from '../exchange.js'
import { credentialLapsed } from '../receive/asker.js'

/**
 * Returns a check of whether an admitted call may still go on. Its ticket is not looked at again, since a
 * stream may outlast its chain.
 */
export function watchStanding(exchange: Exchange, { asker, permits }: Admission): (now: number) => Refusal | undefined {
  let validUntil = firstExpiry(permits)
  return (now) => {
    if (!asker.proofs.every((proof) => proof.holds(now))) return credentialLapsed()
    const policy = exchange.parts.policy.current
    if (policy === exchange.policy && now < validUntil) return undefined

    exchange.policy = policy
    const caller = identify(policy, asker.credentials)
    if (caller instanceof Refusal) return caller
    if (caller.agent.name !== asker.agent.name) {
      return new Refusal('unknown_caller', { detail: `the credentials now identify ${caller.agent.name}` })
    }
    const renewed: Permit[] = []
    for (const { facts } of permits) {
      const decision = decide(policy, { ...facts, now, scopes: caller.token?.scopes ?? [] })
      if (decision instanceof Refusal) return decision
      renewed.push(decision)
    }
    validUntil = firstExpiry(renewed)
    return undefined
  }
}

const firstExpiry = (permits: readonly Permit[]) =>
  Math.min(...permits.flatMap(({ rules }) => rules.map(({ until }) => until)))
