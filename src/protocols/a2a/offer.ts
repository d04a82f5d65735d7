// What an agent's own card says that bears on a call.
import { setTimeout as sleep } from 'node:timers/promises'
import { malformed, type Refusal } from '../../core/refusal.js'
import { isGuarded } from '../cards/interfaces.js'
import type { Scope } from '../protocol.js'
import type { A2aBinding } from './bindings/binding.js'
import { OPERATIONS, type Operation } from './bindings/operations.js'
import { unsupportedVersion } from './bindings/version.js'

/** An agent that is down fails sooner than this. A card address that fails later holds up a send only this long. */
const SLOW_FAILURE_MS = 250

/** The gateway does not translate, so a call goes on only in a binding and version that its agent speaks. */
export async function checkOffered({ upstream }: Scope, binding: A2aBinding): Promise<Refusal | undefined> {
  const { config, card } = upstream
  const { transport } = binding
  const { version } = binding.dialect
  if (!isGuarded({ transport, version }, config)) {
    return malformed('method', `This agent is not offered over ${transport}.`)
  }
  // Without a card, or with one that names no interface, the agent answers for itself.
  const speaks = () => {
    const served = card.value?.interfaces ?? []
    return served.length === 0 || served.some((one) => one.transport === transport && one.version === version)
  }
  if (speaks()) return undefined
  // The agent may have been upgraded since its card was read.
  await card.refresh()
  if (speaks()) return undefined
  const offered = (card.value?.interfaces ?? []).filter((one) => isGuarded(one, config))
  const names = offered.map((one) => `${one.version} over ${one.transport}`).join(', ')
  return unsupportedVersion(`This agent does not speak A2A ${version} over ${transport}. It offers: ${names}.`)
}

/** Waits for a card that has not been read, so that nothing slips through just after a start. */
async function cardOf({ upstream: { card } }: Scope) {
  const reading = card.get()
  const isHopeless = !card.value && card.tookMs > SLOW_FAILURE_MS
  await (isHopeless ? Promise.race([reading, sleep(SLOW_FAILURE_MS)]) : reading)
  return card.value
}

/** The error that an agent gives, before it looks at any task or webhook, for a capability that its card has off. */
export async function missingCapability(scope: Scope, operation: Operation): Promise<Refusal | undefined> {
  if (OPERATIONS[operation] === 'manage' && (await cardOf(scope))?.pushNotifications === false) {
    return malformed('no_push', 'This agent does not support push notifications.')
  }
  if (operation === 'SubscribeToTask' && (await cardOf(scope))?.streaming === false) {
    return malformed('no_streaming', 'This agent does not support streaming.')
  }
  return undefined
}

export async function unlistedSkills(scope: Scope): Promise<string[] | undefined> {
  const { target } = scope
  const offered = (await cardOf(scope))?.skills.keys() ?? []
  const unlisted = [...offered].filter((id) => !target.skills.has(id))
  return unlisted.length > 0 ? unlisted : undefined
}
