import { takesCertificates } from '../../config/schema.js'
import type { JsonForm } from '../../core/a2a.js'
import { malformed, Refusal, upstreamFailed } from '../../core/refusal.js'
import type { Party, Policy, Skill } from '../../policy/model.js'
import { buildCard } from '../../protocols/a2a/cards/build.js'
import { addressOf, isGuarded } from '../../protocols/a2a/cards/interfaces.js'
import { publicCallers, waysIn } from '../../protocols/a2a/cards/security.js'
import type { SignedCard } from '../../protocols/a2a/cards/signatures.js'
import { requestedVersion } from '../../protocols/a2a/version.js'
import { type Admission, admit, type Destination, findDestination, judge } from '../admit/admit.js'
import type { Exchange } from '../exchange.js'
import type { Parts } from '../parts.js'
import { askerOf, authenticate } from '../receive/asker.js'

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
  const limited = asker instanceof Refusal ? undefined : await exchange.parts.throttle.countRequest(asker, asker.now)
  if (limited) return limited
  if (wire.method !== 'GET' && wire.method !== 'HEAD') return malformed('envelope', 'Cards are read with GET.')
  if (destination instanceof Refusal) return destination
  const { party } = destination

  const admission =
    anonymously || asker instanceof Refusal
      ? await exchange.allow()
      : await admit(exchange, asker, judge(exchange, asker, { intent: 'card', target: party.name }))
  if (admission instanceof Refusal) return admission
  const form = requestedVersion(wire) === '0.3' ? '0.3' : '1.0'
  const audience = admission && !isPublic ? callerAudience(admission) : publicAudience(exchange.policy, party)
  const signed = await cardFor(exchange.parts, destination, audience, form)
  if (signed instanceof Refusal) return signed

  const { card, etag } = signed
  const headers = exchange.headers({ etag, vary: 'A2A-Version', ...(isPublic && { 'cache-control': PUBLIC_CACHING }) })
  if (wire.header('if-none-match')?.includes(etag.slice(2))) wire.send(304, headers)
  else wire.send(200, { ...headers, 'content-type': 'application/json' }, JSON.stringify(card))
  return undefined
}

/** Whom a card is for. */
interface Audience {
  readonly skills: readonly Skill[]
  readonly callers: readonly Party[]
  readonly mayPush: boolean
}

export const callerAudience = ({ asker: { agent }, permit }: Admission): Audience => ({
  skills: permit.skills,
  callers: [agent],
  mayPush: agent.webhooks.length > 0,
})

const publicAudience = (policy: Policy, target: Party): Audience => ({
  skills: [...target.skills.values()].filter((skill) => skill.public),
  callers: publicCallers(policy, target, Date.now()),
  mayPush: true,
})

export async function cardFor(
  parts: Parts,
  { party: target, upstream: { config } }: Destination,
  { skills, callers, mayPush }: Audience,
  form: JsonForm,
): Promise<SignedCard | Refusal> {
  const upstream = await parts.cards.get(target.name)
  if (typeof upstream === 'string') return upstreamFailed(upstream)
  const interfaces = upstream.interfaces
    .filter((served) => isGuarded(served, config))
    .map((served) => addressOf(served, parts.config.publicUrl, target.name, parts.routes.pathOf(target.name)))
  if (interfaces.length === 0) return upstreamFailed('the card lists no interface for which a URL is configured')
  const ways = waysIn(callers, {
    certificates: takesCertificates(parts.config),
    jwtSvids: parts.config.jwtSvids !== undefined,
    issuers: new Map(
      parts.authenticator.tokens.issuers.map((one) => [one.name, one.config.tokenUrl ?? one.keys.endpoints().tokenUrl]),
    ),
  })
  return parts.cardSigner.sign(
    buildCard({ upstream, target, skills, interfaces, ways, mayPush }, form),
    parts.keys.current,
  )
}
