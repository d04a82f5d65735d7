import { Refusal } from '../core/refusal.js'
import type { Verdict } from './authorize.js'
import type { Registration } from './registrations.js'

/** Proof that a registration is no longer allowed. With it, an upstream lets the gateway delete that, and nothing else. */
class Withdrawal {
  declare private readonly madeFromVerdict: true

  constructor(
    readonly registration: Registration,
    readonly refusal: Refusal,
  ) {}
}

export type { Withdrawal }

/** Undefined unless the verdict refuses this very webhook. */
export function withdrawalOf(registration: Registration, { first, outcome }: Verdict<unknown>): Withdrawal | undefined {
  const { agent, terms } = registration
  const isOfIt = first.target === agent && first.caller === terms.caller.agent && first.webhook === terms.webhook.url
  return isOfIt && outcome instanceof Refusal ? new Withdrawal(registration, outcome) : undefined
}
