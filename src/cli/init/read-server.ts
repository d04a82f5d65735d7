import {
  Client,
  type ClientCapabilities,
  ProtocolError,
  StreamableHTTPClientTransport,
} from '@modelcontextprotocol/client'
import type { Dispatcher } from 'undici'
import { z } from 'zod'
import { unique } from '../../core/collections.js'
import { type JsonObject, objectOr, textOr } from '../../core/json.js'
import { type Credentials, redact, type Target } from './credentials.js'
import { causeOf, type FoundServer } from './found.js'
import { ServerLink } from './server-link.js'
import { USE_A_BRIDGE } from './source.js'
import { hintsOf } from './suggest-marks.js'

const MAX_PAGES = 1000
const METHOD_NOT_FOUND = -32601

/** Declared only to be shown what depends on them. With no handlers, the client refuses every such request. */
const EVERY_CAPABILITY: ClientCapabilities = {
  sampling: { context: {}, tools: {} },
  elicitation: { form: {}, url: {} },
  roots: { listChanged: true },
  tasks: { list: {}, cancel: {}, requests: { sampling: { createMessage: {} }, elicitation: { create: {} } } },
}

/** `field` holds a page's entries, and `key` is what a policy knows each by. */
const LISTS = [
  { method: 'tools/list', capability: 'tools', field: 'tools', key: 'name' },
  { method: 'prompts/list', capability: 'prompts', field: 'prompts', key: 'name' },
  { method: 'resources/list', capability: 'resources', field: 'resources', key: 'uri' },
  { method: 'resources/templates/list', capability: 'resources', field: 'resourceTemplates', key: 'uriTemplate' },
] as const
type List = (typeof LISTS)[number]

interface Listing {
  readonly list: List
  readonly entries: readonly JsonObject[]
  /** Why it may be incomplete. */
  readonly fault?: string
}

/** Reads an MCP server's lists, and calls nothing on them. */
export async function readServer(target: Target, dispatcher: Dispatcher): Promise<FoundServer> {
  const link = new ServerLink(target, dispatcher)
  const visits = []
  const failures: unknown[] = []
  // A server may show some things only to a client with a capability, and others only to one without it.
  for (const capabilities of [EVERY_CAPABILITY, {}]) {
    try {
      visits.push(await visit(link, capabilities, target.credentials))
    } catch (error) {
      failures.push(link.signal.reason ?? link.obstacle ?? error)
    }
  }
  if (!visits[0]) {
    if (!(await link.speaksOldSse().catch(() => false))) throw failures.at(-1)
    throw new Error(`it speaks the HTTP+SSE transport of 2024, and the gateway only Streamable HTTP. ${USE_A_BRIDGE}`)
  }

  const listings = visits.flatMap((one) => one.listings)
  const notes = [
    ...failures.map((error) => {
      const cause = causeOf(error, target.credentials)
      return `it was read only with, or only without, sampling, elicitation and roots: ${cause}`
    }),
    ...listings.flatMap(({ list, fault }) => (fault ? `${list.method} was not read to its end: ${fault}` : [])),
  ]
  const offers = (wanted: List['field']) =>
    listings
      .filter(({ list }) => list.field === wanted)
      .flatMap(({ list: { method, key }, entries }) =>
        entries.flatMap((entry) => {
          const [id, name, description] = [entry[key], textOr(entry.name), textOr(entry.description)]
          if (typeof id === 'string')
            return { name: name ?? id, description, uri: id, hints: hintsOf(entry.annotations) }
          notes.push(`left out of ${method}: an entry that has no text for a ${key}`)
          return []
        }),
      )
  const offered = {
    tools: offers('tools'),
    prompts: offers('prompts'),
    resources: offers('resources'),
    templates: offers('resourceTemplates'),
  }
  return { kind: 'server', title: visits[0].title, addresses: { url: link.url.href }, notes: unique(notes), ...offered }
}

async function visit(link: ServerLink, capabilities: ClientCapabilities, credentials: Credentials) {
  const client = new Client(
    { name: 'hopward-init', version: '1.0.0' },
    { capabilities, versionNegotiation: { mode: 'auto' } },
  )
  const transport = new StreamableHTTPClientTransport(link.url, { fetch: link.fetch })
  const options = { signal: link.signal }
  try {
    await client.connect(transport, options)
    // The client rejects a whole page for one bad entry, so each page is also taken as it came.
    const pages = new Map<List, JsonObject>()
    const deliver = transport.onmessage
    transport.onmessage = (message) => {
      const page = objectOr(objectOr(message).result)
      for (const list of LISTS) if (list.field in page) pages.set(list, page)
      deliver?.(message)
    }
    const readPage = async (list: List, cursor: string | undefined) => {
      pages.delete(list)
      const request = { method: list.method, params: cursor === undefined ? {} : { cursor } }
      return client.request(request, z.looseObject({}), options).catch((error) => {
        const page = pages.get(list)
        if (!page) throw link.signal.reason ?? error
        return page
      })
    }
    const has = client.getServerCapabilities() ?? {}
    const offered = LISTS.filter(({ capability }) => has[capability])
    const listings = await Promise.all(offered.map((list) => readList(list, readPage, credentials)))
    const [failed] = listings.filter(({ fault }) => fault)
    if (failed && link.obstacle && listings.every(({ entries }) => entries.length === 0)) throw link.obstacle
    return { title: redact(client.getServerVersion()?.name ?? '', credentials), listings }
  } finally {
    // A server may decline to end a session, which changes nothing in the draft.
    await transport.terminateSession().catch(() => {})
    await client.close()
  }
}

/** Keeps the pages that came before a fault. */
async function readList(
  list: List,
  readPage: (list: List, cursor: string | undefined) => Promise<JsonObject>,
  credentials: Credentials,
): Promise<Listing> {
  const entries: JsonObject[] = []
  const cursors = new Set<string>()
  let cursor: string | undefined
  try {
    do {
      const { [list.field]: page, nextCursor } = await readPage(list, cursor)
      // Servers in Go write an empty list as null.
      if (page !== null && !Array.isArray(page)) throw new Error(`its answer has no list of ${list.field}`)
      for (const entry of page ?? []) entries.push(redact(objectOr(entry), credentials))
      if (nextCursor != null && typeof nextCursor !== 'string') throw new Error('its nextCursor is not text')
      cursor = nextCursor || undefined
      if (cursor && cursors.has(cursor)) throw new Error('its pages go round in a loop')
      if (cursor && cursors.add(cursor).size >= MAX_PAGES) throw new Error(`it has over ${MAX_PAGES} pages`)
    } while (cursor)
    return { list, entries }
  } catch (error) {
    // One capability stands for both resource lists, and many servers have only one of them.
    const isAbsent =
      list.capability === 'resources' && error instanceof ProtocolError && error.code === METHOD_NOT_FOUND
    return isAbsent ? { list, entries } : { list, entries, fault: causeOf(error, credentials) }
  }
}
