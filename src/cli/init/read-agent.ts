import type { Dispatcher } from 'undici'
import type { Transport } from '../../core/a2a.js'
import { unique } from '../../core/collections.js'
import { objectOr } from '../../core/json.js'
import { fetchJson, HttpStatusError } from '../../core/net/fetch-json.js'
import { quote } from '../../core/text.js'
import { endpointsOf } from '../../protocols/cards/interfaces.js'
import { barePath, type LocatedCard, listsPath, locateCard, WELL_KNOWN } from '../../protocols/cards/locate.js'
import { readUpstreamCard } from '../../protocols/cards/upstream-card.js'
import { credentialAdvice, headersOf, redact, type Target } from './credentials.js'
import type { FoundAgent } from './found.js'

export const namesCard = (url: URL) => url.pathname.endsWith('.json')

/** Reads the agent whose origin, base, endpoint or card was given. No other origin is dialled. */
export async function readAgent({ url: given, credentials }: Target, dispatcher: Dispatcher): Promise<FoundAgent> {
  // One host may serve an agent and, on other paths, more agents or an MCP server.
  const isWithin = (url: URL) => `${url.pathname}/`.startsWith(`${barePath(given)}/`)
  const hasSecret = credentials.headers.length > 0
  const read = async (url: URL) => {
    const headers = { ...(isWithin(url) && headersOf(credentials)), 'a2a-version': '1.0' }
    try {
      return redact(await fetchJson(dispatcher, url, { headers }), credentials)
    } catch (error) {
      const advice = error instanceof HttpStatusError && credentialAdvice(error.status, hasSecret)
      const withheld = hasSecret && !isWithin(url) && "the credential is not sent there unless you give the card's URL"
      if (advice) error.message += `: ${withheld || advice}`
      throw error
    }
  }
  const located = namesCard(given) ? { card: objectOr(await read(given)), url: given } : await locateCard([given], read)
  if (!isWithin(located.url) && !listsPath(located.card, given)) {
    throw new Error(`the card at ${located.url} lists no endpoint at this path; to add that agent, give the card's URL`)
  }
  return describeAgent(located, given)
}

function describeAgent({ card, url: cardUrl }: LocatedCard, given: URL): FoundAgent {
  const { about, skills, interfaces, leftOut } = readUpstreamCard(card, [])
  const notes = leftOut.map((what) => `left out of its card: ${what}`)
  const listed = endpointsOf(card)
  const address = (wanted: Transport) => {
    const choices = listed
      .filter(({ transport, versions }) => transport === wanted && versions.length > 0)
      .flatMap(({ url }) => {
        if (/^(?:https?:\/)?\//i.test(url) && URL.canParse(url, given.href)) return new URL(url, given)
        notes.push(`left out of its card: the address ${quote(url)}, as it is not an http(s) URL`)
        return []
      })
    const url =
      choices.find((one) => barePath(one) === barePath(given)) ??
      choices.find((one) => one.origin === given.origin) ??
      choices[0]
    if (url && url.origin !== given.origin) {
      notes.push(`its card says ${quote(url.origin)}; the draft keeps ${given.origin}, which you gave`)
    }
    return url && given.origin + url.pathname + url.search
  }
  const [url, restUrl] = [address('JSONRPC'), address('HTTP+JSON')]
  const grpc = listed.find(({ transport }) => transport === 'GRPC')
  if (grpc) notes.push(`its card offers gRPC at ${quote(grpc.url)}; if you trust that address, set grpcUrl`)
  if (!url && !restUrl && !grpc) notes.push('its card gives no usable endpoint, so check the url in gateway.yaml')
  if (interfaces.length === 0) notes.push('the gateway serves no card for it until its own lists A2A 1.0 or 0.3')
  const addresses = {
    url: url ?? (namesCard(given) || restUrl || given.pathname === '/' ? given.origin : given.href),
    restUrl,
    cardUrl: WELL_KNOWN.includes(cardUrl.pathname + cardUrl.search) ? undefined : cardUrl.href,
  }
  return { kind: 'agent', title: about.name, addresses, notes: unique(notes), skills: [...skills.values()].map(offer) }
}

const offer = ({ id, description }: { id: string; description: string }) => ({ name: id, description })
