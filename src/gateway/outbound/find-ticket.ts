// Which chain a call to an outbound listener belongs to.

import { Handles } from '../../chain/handles.js'
import { dropHandles, handlesIn, MAX_BAGGAGE_LENGTH } from '../../core/baggage.js'
import { piecesOf } from '../../core/body.js'
import { unique } from '../../core/collections.js'
import { readJson } from '../../core/json/read.js'
import { View } from '../../core/json/view.js'
import { encodeJson } from '../../core/json/write.js'
import { objectOr, textOr } from '../../core/json.js'
import { Refusal } from '../../core/refusal.js'
import { NO_SUCH_TICKET, SEARCH_HEADER, type Search } from '../handle-advice.js'
import type { Services } from '../services.js'

const META_VIEW = new View({ params: new View({ _meta: new View({}, ['baggage', 'traceparent']) }, []) }, [])

export interface AgentCall {
  /** A header of the agent's request, with repeated ones joined by commas. */
  header(name: string): string | undefined
  /** The whole body, if the call is a POST to an MCP server. */
  readonly mcpBody?: Buffer | undefined
}

export interface Ticketed {
  /** They take the place of the agent's own `baggage` and `Hopward-Chain`, which the listener must not pass on. */
  readonly headers: Record<string, string>
  /** To send in place of `mcpBody`. Its length may differ. */
  readonly mcpBody: Buffer | undefined
}

/** It refuses nothing itself, since the gateway that judges the call does. Rejects with a `StoreError` in an outage. */
export async function findTicket({ store }: Services, agent: string, call: AgentCall): Promise<Ticketed> {
  // A body that cannot be read, or whose baggage is too long, goes on as it is, to be refused.
  const json = call.mcpBody && (await readJson(call.mcpBody, META_VIEW))
  const message = json instanceof Refusal ? undefined : json?.value
  const meta = objectOr(objectOr(objectOr(message).params)._meta)
  const written = textOr(meta.baggage) ?? ''
  const inMeta = written.length > MAX_BAGGAGE_LENGTH ? [] : handlesIn(written)

  const search = async (): Promise<[Search, ticket?: string]> => {
    const explicit = call.header('hopward-chain')
    if (explicit !== undefined) return ['explicit', explicit]
    const [handle, other] = unique(inMeta.length > 0 ? inMeta : handlesIn(call.header('baggage')))
    if (handle === undefined) return ['none']
    if (other !== undefined) return ['ambiguous', NO_SUCH_TICKET]
    if (inMeta.length === 0 && areOtherTraces(textOr(meta.traceparent), call.header('traceparent'))) {
      return ['stale', NO_SUCH_TICKET]
    }
    const ticket = await new Handles(store, agent).ticket(handle)
    return ticket ? ['found', ticket] : ['unknown', NO_SUCH_TICKET]
  }
  const [outcome, ticket] = await search()

  const headers: Record<string, string> = { [SEARCH_HEADER]: outcome }
  const baggage = call.header('baggage')
  if (baggage !== undefined) headers.baggage = baggage
  if (ticket !== undefined) headers['hopward-chain'] = ticket
  dropHandles(headers)
  if (inMeta.length === 0) return { headers, mcpBody: call.mcpBody }
  dropHandles(meta)
  const pieces = piecesOf(await encodeJson(message))
  return {
    headers,
    mcpBody: Buffer.concat(pieces.map((piece) => (typeof piece === 'string' ? Buffer.from(piece) : piece))),
  }
}

/** A session's transport writes the headers in the context that opened it, and `_meta` is written in the call's. */
function areOtherTraces(...traceparents: (string | undefined)[]): boolean {
  const ids = traceparents.flatMap((traceparent) => /^[\da-f]{2}-([\da-f]{32})-/.exec(traceparent ?? '')?.[1] ?? [])
  return unique(ids).length > 1
}
