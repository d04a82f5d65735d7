import type { KeySet } from '../../chain/key-set.js'
import type { UpstreamConfig } from '../../config/schema.js'
import type { JsonForm } from '../../core/a2a.js'
import type { Current } from '../../core/files/reloading.js'
import type { Refresher } from '../../core/net/refresher.js'
import { type Refusal, upstreamFailed } from '../../core/refusal.js'
import type { Allow } from '../../policy/decide.js'
import { heldAt } from '../../policy/entitlements.js'
import type { Party, Policy } from '../../policy/model.js'
import { buildCard } from './build.js'
import { addressOf, isGuarded } from './interfaces.js'
import { type Enforced, publicCallers, waysIn } from './security.js'
import type { CardSigner, SignedCard } from './signatures.js'
import type { UpstreamCard } from './upstream-card.js'

/** What cards say of the gateway itself. */
export interface CardSite {
  readonly publicUrl: string
  readonly signer: CardSigner
  pathOf(target: string): string
  enforced(): Enforced
}

interface CardScope {
  readonly policy: Policy
  readonly caller: Party
  readonly upstream: { readonly config: UpstreamConfig; readonly card: Refresher<UpstreamCard> }
  readonly site: CardSite
  readonly keys: Current<KeySet>
}

/**
 * The gateway's card for an agent, with the skills that were allowed. Over 0.3 REST, no one form of `security` suits
 * every client: the 1.x SDKs, which name the version, read ProtoJSON, and Python's 0.3 takes only the JSON-RPC form.
 */
export async function publishCard(
  { policy, caller, upstream: { config, card }, site, keys }: CardScope,
  { facts, target, skills }: Allow,
  wanted: JsonForm,
  namesVersion = false,
): Promise<SignedCard | Refusal> {
  const upstream = await card.get()
  if (!upstream) return upstreamFailed(card.error ?? 'the card has not been read')
  const interfaces = upstream.interfaces
    .filter((served) => isGuarded(served, config))
    .map((served) => addressOf(served, site.publicUrl, target.name, site.pathOf(target.name)))
  if (interfaces.length === 0) return upstreamFailed('the card lists no interface for which a URL is configured')

  const isPublic = facts.intent === 'discover'
  const ways = waysIn(isPublic ? publicCallers(policy, target, facts.now) : [caller], site.enforced())
  const mayPush =
    isPublic || [...target.skills.values()].some((skill) => heldAt(caller, 'webhooks', target, skill).length > 0)
  const plan = { upstream, target, skills, interfaces, ways, mayPush, forGo: config.cardForm === 'go' }
  const form = wanted === '0.3-proto' && !namesVersion ? '0.3' : wanted
  return site.signer.sign(buildCard(plan, form), keys.current)
}
