import { buildCard } from '../../cards/build.js'
import { publicCallers, waysIn } from '../../cards/security.js'
import type { JsonObject } from '../../core/json.js'
import { malformed, Refusal, upstreamFailed } from '../../core/refusal.js'
import { sha256 } from '../../core/text.js'
import type { Party, Skill } from '../../policy/model.js'
import { type Admission, admit, findDestination, judge } from '../admit.js'
import { askerOf, authenticate } from '../asker.js'
import type { Exchange } from '../exchange.js'

const PUBLIC_CACHING = 'public, max-age=60'

/** The well-known address: the public card where there is one, and otherwise the caller's own. */
export async function serveCard(exchange: Exchange): Promise<Refusal | undefined> {
  const { wire, notes } = exchange
  notes.operation = 'GetAgentCard'
  const credentials = await authenticate(exchange)
  if (credentials instanceof Refusal) return credentials
  const asker = askerOf(exchange, credentials)
  const destination = findDestination(exchange, 'agent')
  const isPublic = !(destination instanceof Refusal) && destination.party.public
  const anonymously = isPublic && wire.header('hopward-chain') === undefined
  if (asker instanceof Refusal && !anonymously) return asker
  if (wire.method !== 'GET' && wire.method !== 'HEAD') return malformed('envelope', 'Cards are read with GET.')
  if (destination instanceof Refusal) return destination
  const { party } = destination

  const admission =
    anonymously || asker instanceof Refusal
      ? await exchange.allow()
      : await admit(exchange, asker, judge(exchange, asker, { intent: 'card', target: party.name }))
  if (admission instanceof Refusal) return admission
  const card = admission && !isPublic ? await callerCard(exchange, admission) : await publicCard(exchange, party)
  if (card instanceof Refusal) return card

  const body = JSON.stringify(card)
  const etag = `"${sha256(body).slice(0, 22)}"`
  const headers = exchange.headers({ etag, vary: 'A2A-Version', ...(isPublic && { 'cache-control': PUBLIC_CACHING }) })
  if (wire.header('if-none-match')?.includes(etag)) wire.send(304, headers)
  else wire.send(200, { ...headers, 'content-type': 'application/json' }, body)
  return undefined
}

export function callerCard(exchange: Exchange, { asker, permit }: Admission): Promise<JsonObject | Refusal> {
  return cardFor(exchange, permit.target, permit.skills, [asker.agent], asker.agent.webhooks.length > 0)
}

function publicCard(exchange: Exchange, target: Party): Promise<JsonObject | Refusal> {
  const skills = [...target.skills.values()].filter((skill) => skill.public)
  return cardFor(exchange, target, skills, publicCallers(exchange.policy, target, Date.now()), true)
}

async function cardFor(
  { parts }: Exchange,
  target: Party,
  skills: readonly Skill[],
  callers: readonly Party[],
  mayPush: boolean,
): Promise<JsonObject | Refusal> {
  const upstream = await parts.cards.get(target.name)
  if (typeof upstream === 'string') return upstreamFailed(upstream)
  const ways = waysIn(callers, {
    certificates: Object.keys(parts.config.trustDomains).length > 0,
    issuers: new Map(parts.authenticator.tokens.issuers.map(({ name, keys }) => [name, keys.tokenUrl()])),
  })
  // With the slash, clients keep the last segment when they resolve paths against it.
  const url = `${parts.config.publicUrl}${parts.routes.pathOf(target.name)}/`
  const interfaces = [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }]
  return buildCard({ upstream, target, skills, interfaces, ways, mayPush })
}
