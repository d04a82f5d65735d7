// Client and server may settle only on a revision whose messages the gateway can judge.

import { readReplyJson } from '../../core/json/read.js'
import { arrayOr, type JsonObject, objectOr } from '../../core/json.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import type { HttpReply } from '../http/channel.js'
import { unusableStatus } from '../http/replies.js'
import { CAPABILITIES_KEY, REVISION_KEY } from './meta-keys.js'
import { SERVER_VIEW } from './views.js'

export const STATELESS_REVISION = '2026-07-28'
export const LAST_SESSION_REVISION = '2025-11-25'
const SESSION_REVISIONS = [LAST_SESSION_REVISION, '2025-06-18', '2025-03-26', '2024-11-05', '2024-10-07']

export const UNSUPPORTED_REVISION = -32022

export const isKnownRevision = (revision: unknown): revision is string =>
  revision === STATELESS_REVISION || SESSION_REVISIONS.some((known) => known === revision)

/** Leaves only known revisions in what a server offers. Gives whether the message offers any. */
export function narrowOffer({ result, error }: JsonObject): boolean {
  const [holder, key] =
    objectOr(error).code === UNSUPPORTED_REVISION
      ? [objectOr(objectOr(error).data), 'supported']
      : [objectOr(result), 'supportedVersions']
  if (!Array.isArray(holder[key])) return false
  holder[key] = holder[key].filter(isKnownRevision)
  return true
}

/** For the answer to `initialize`. */
export function checkSettled({ result }: JsonObject): Refusal | undefined {
  const { protocolVersion } = objectOr(result)
  if (protocolVersion === undefined || isKnownRevision(protocolVersion)) return undefined
  return new Refusal('upstream_failed', {
    message: 'The server chose an MCP revision that the gateway does not know.',
    detail: 'the server answered initialize with a revision that the gateway does not know',
  })
}

export class UnknownRevision extends Refusal {
  /** `supported` is empty if the server names none that the gateway knows. */
  constructor(
    readonly requested: unknown,
    readonly supported: readonly string[],
  ) {
    const remedy = supported.length > 0 ? `Use ${supported.join(' or ')}.` : 'Send initialize to agree on one.'
    super('bad_request', { malformation: 'version', message: `The gateway does not know this MCP revision. ${remedy}` })
  }
}

/** Goes to the server in place of a message of an unknown revision, to learn which ones the server has. */
export const DISCOVERY = {
  jsonrpc: '2.0',
  id: 'hopward-discover',
  method: 'server/discover',
  params: { _meta: { [REVISION_KEY]: STATELESS_REVISION, [CAPABILITIES_KEY]: {} } },
}

/** The refusal for a message of an unknown revision, from the server's reply to `DISCOVERY`. */
export async function refuseRevision(requested: unknown, reply: HttpReply): Promise<Refusal> {
  const unusable = unusableStatus(reply.status)
  if (unusable || reply.status >= 500) return unusable ?? upstreamFailed(`the server answered HTTP ${reply.status}`)
  const { result, error } = await firstResponse(reply).catch((): JsonObject => ({}))
  const { data, message } = objectOr(error)
  const offered = arrayOr(objectOr(result).supportedVersions ?? objectOr(data).supported).filter(isKnownRevision)
  // A server of the session era names its revisions in the error's text, if at all.
  const named = SESSION_REVISIONS.filter((revision) => String(message).includes(revision))
  return new UnknownRevision(requested, offered.length > 0 ? offered : named)
}

async function firstResponse({ body }: HttpReply): Promise<JsonObject> {
  for await (const { data } of Buffer.isBuffer(body) ? [{ data: body }] : body) {
    const json = await readReplyJson(data, SERVER_VIEW)
    const message = objectOr(json instanceof Refusal ? undefined : json.value)
    if ('result' in message || 'error' in message) return message
  }
  return {}
}
