import type { Dispatcher } from 'undici'
import { unique } from '../../core/collections.js'
import { arrayOr, isObject, type JsonObject, objectOr, textOr } from '../../core/json.js'
import { fetchJson } from '../../core/net/fetch-json.js'
import { quote } from '../../core/text.js'
import { readUpstreamCard } from '../../protocols/cards/upstream-card.js'
import type { FoundAgent } from './found.js'

const WELL_KNOWN = ['/.well-known/agent-card.json', '/.well-known/agent.json']

const barePath = ({ pathname }: URL) => pathname.replace(/\/$/, '')

export const namesCard = (url: URL) => url.pathname.endsWith('.json')

/** Reads the agent whose origin, base, endpoint or card is at `given`. No other origin is dialled. */
export async function readAgent(given: URL, dispatcher: Dispatcher): Promise<FoundAgent> {
  const places = namesCard(given)
    ? [given.href]
    : unique([barePath(given), '']).flatMap((base) => WELL_KNOWN.map((path) => given.origin + base + path))
  let firstFailure: unknown
  for (const place of places) {
    const cardUrl = new URL(place)
    const card = await fetchJson(dispatcher, cardUrl, { headers: { 'a2a-version': '1.0' } }).catch((error) => {
      firstFailure ??= error
    })
    if (isObject(card) && textOr(card.name)) return describeAgent(card, cardUrl, given)
  }
  throw firstFailure ?? new Error('the answer has no name, so it is not an Agent Card')
}

function describeAgent(card: JsonObject, cardUrl: URL, given: URL): FoundAgent {
  const { about, skills, interfaces } = readUpstreamCard(card, [])
  if (interfaces.length === 0) throw new Error('the card lists no interface of A2A 1.0 or 0.3')
  const listed = endpointsOf(card)
  const overHttp = listed.flatMap(({ transport, url }) =>
    /^https?:\/\//i.test(url) && URL.canParse(url) && transport !== 'GRPC' ? [{ transport, url: new URL(url) }] : [],
  )
  // One host may serve an agent and, on other paths, more agents or an MCP server.
  const isGiven = ({ url }: { url: URL }) => barePath(url) === barePath(given)
  if (!cardUrl.pathname.startsWith(barePath(given) + (namesCard(given) ? '' : '/')) && !overHttp.some(isGiven)) {
    throw new Error(`the card at ${cardUrl} lists no endpoint at this path; to add that agent, give the card's URL`)
  }

  const notes: string[] = []
  const address = (wanted: string) => {
    const choices = overHttp.filter(({ transport }) => transport === wanted)
    const { url } = choices.find(isGiven) ?? choices.find((one) => one.url.origin === given.origin) ?? choices[0] ?? {}
    if (url && url.origin !== given.origin) {
      notes.push(`its card says ${quote(url.origin)}; the draft keeps ${given.origin}, which you gave`)
    }
    return url && given.origin + url.pathname + url.search
  }
  const addresses = {
    url: address('JSONRPC') ?? given.origin,
    restUrl: address('HTTP+JSON'),
    cardUrl: WELL_KNOWN.includes(cardUrl.pathname + cardUrl.search) ? undefined : cardUrl.href,
  }
  const grpc = listed.find(({ transport }) => transport === 'GRPC')
  if (grpc) notes.push(`its card offers gRPC at ${quote(grpc.url)}; if you trust that address, set grpcUrl`)
  return { kind: 'agent', title: about.name, addresses, notes: unique(notes), skills: [...skills.values()].map(offer) }
}

const offer = ({ id, description }: { id: string; description: string }) => ({ name: id, description })

/** The addresses on a card of any version, which the gateway itself never reads. */
function endpointsOf(card: JsonObject) {
  const entries = [
    ...arrayOr(card.supportedInterfaces),
    { url: card.url, transport: card.preferredTransport ?? 'JSONRPC' },
    ...arrayOr(card.additionalInterfaces),
  ]
  return entries.map(objectOr).flatMap(({ url, protocolBinding, transport }) => {
    return typeof url === 'string' ? [{ url, transport: textOr(protocolBinding ?? transport)?.toUpperCase() }] : []
  })
}
