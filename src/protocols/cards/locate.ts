import { unique } from '../../core/collections.js'
import type { JsonObject } from '../../core/json.js'
import { HttpStatusError } from '../../core/net/fetch-json.js'
import { errorMessage } from '../../core/text.js'
import { endpointsOf } from './interfaces.js'
import { isCard } from './upstream-card.js'

export const WELL_KNOWN = ['/.well-known/agent-card.json', '/.well-known/agent.json']

export interface LocatedCard {
  readonly card: JsonObject
  readonly url: URL
}

/** `mayHideCard` when the answer does not show that no card is there. */
interface Miss {
  readonly error: unknown
  readonly mayHideCard: boolean
}

type Read = (url: URL) => Promise<unknown>

export const barePath = ({ pathname }: URL) => pathname.replace(/\/$/, '')

/** Hosts are not compared, since a card names the agent's public host. */
export const listsPath = (card: JsonObject, endpoint: URL) =>
  endpointsOf(card).some(
    ({ url, transport }) =>
      transport !== 'GRPC' &&
      URL.canParse(url, endpoint.href) &&
      barePath(new URL(url, endpoint)) === barePath(endpoint),
  )

/**
 * Finds the card of the agent with these endpoints, on the first one's origin. Several agents may share that, so the
 * origin's card comes first only if it lists one of them. Otherwise the nearest card at or above their paths does.
 */
export async function locateCard(endpoints: readonly [URL, ...URL[]], read: Read): Promise<LocatedCard> {
  const { origin } = endpoints[0]
  const isOwn = ({ card }: LocatedCard) => endpoints.some((endpoint) => listsPath(card, endpoint))
  const atOrigin = await lookUnder(origin, read)
  if ('card' in atOrigin && isOwn(atOrigin)) return atOrigin

  let doubt: Miss | undefined
  for (const base of [...basesOf(endpoints.filter((endpoint) => endpoint.origin === origin)), '']) {
    const found = base ? await lookUnder(origin + base, read) : atOrigin
    if ('card' in found && (!doubt || isOwn(found))) return found
    if ('error' in found && found.mayHideCard) doubt ??= found
  }
  throw (doubt ?? (atOrigin as Miss)).error
}

/** Each path and those above it, the deepest first. */
function basesOf(endpoints: readonly URL[]): string[] {
  const paths = endpoints.flatMap((endpoint) => {
    const segments = barePath(endpoint).split('/')
    return segments.map((_, at) => segments.slice(0, at + 1).join('/'))
  })
  return unique(paths.filter(Boolean)).sort((a, b) => b.split('/').length - a.split('/').length)
}

async function lookUnder(base: string, read: Read): Promise<LocatedCard | Miss> {
  const misses: Miss[] = []
  for (const path of WELL_KNOWN) {
    const url = new URL(base + path)
    try {
      const card = await read(url)
      if (isCard(card)) return { card, url }
      misses.push({ error: new Error(`${url} has no name, so it is not an Agent Card`), mayHideCard: false })
    } catch (error) {
      // An endpoint may answer for every path below it, with a page or an error of its own.
      const status = error instanceof HttpStatusError ? error.status : undefined
      if (!status && !errorMessage(error).endsWith('did not answer with JSON')) throw error
      misses.push({ error, mayHideCard: /^(?:40[138]|429|5(?!01)\d\d)$/.test(`${status}`) })
    }
  }
  return misses.find(({ mayHideCard }) => mayHideCard) ?? (misses[0] as Miss)
}
