import { malformed, type Refusal } from '../../core/refusal.js'
import type { A2aBinding } from '../../protocols/a2a/binding.js'
import { isGuarded } from '../../protocols/a2a/cards/interfaces.js'
import { unsupportedVersion } from '../../protocols/a2a/version.js'
import type { CardSource } from '../upstream/card-source.js'
import type { Upstream } from '../upstream/upstream.js'

/** The gateway does not translate, so a call goes on only in a binding and version that its agent speaks. */
export async function checkOffered(
  cards: CardSource,
  upstream: Upstream,
  binding: A2aBinding,
): Promise<Refusal | undefined> {
  const { transport } = binding
  const { version } = binding.dialect
  if (!isGuarded({ transport, version }, upstream.config)) {
    return malformed('method', `This agent is not offered over ${transport}.`)
  }
  // Without a card, or with one that names no interface, the agent answers for itself.
  const speaks = () => {
    const served = cards.peek(upstream.name)?.interfaces ?? []
    return served.length === 0 || served.some((one) => one.transport === transport && one.version === version)
  }
  if (speaks()) return undefined
  // The agent may have been upgraded since its card was read.
  await cards.refresh(upstream.name)
  if (speaks()) return undefined
  const offered = (cards.peek(upstream.name)?.interfaces ?? []).filter((one) => isGuarded(one, upstream.config))
  const names = offered.map((one) => `${one.version} over ${one.transport}`).join(', ')
  return unsupportedVersion(`This agent does not speak A2A ${version} over ${transport}. It offers: ${names}.`)
}
