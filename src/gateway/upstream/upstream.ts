import { isDeepStrictEqual } from 'node:util'
import type { Permit } from '../../chain/authorize.js'
import type { Withdrawal } from '../../chain/withdrawal.js'
import type { UpstreamConfig } from '../../config/schema.js'
import type { Current } from '../../core/files/reloading.js'
import { tenantOf } from '../../core/names.js'
import { fetchJson } from '../../core/net/fetch-json.js'
import { Refresher } from '../../core/net/refresher.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import type { TokenSource } from '../../identity/oauth/token-source.js'
import { withdrawWebhook } from '../../protocols/a2a/withdraw.js'
import type { UpstreamCard } from '../../protocols/cards/upstream-card.js'
import type { Channel, Headers, Waiter } from '../../protocols/http/channel.js'
import { EventReader } from '../../protocols/http/event-reader.js'
import type { Wire } from '../../protocols/http/wire.js'
import type { Call, Exchange } from '../../protocols/protocol.js'
import { fetchCard } from './agent-card.js'
import { readWithBearer, withBearer } from './bearer.js'
import type { Connections } from './connections.js'
import { grpcCall } from './grpc-call.js'
import { httpCall } from './http-call.js'
import { LookUps } from './look-ups.js'
import { Unanswered } from './unanswered.js'

const CARD_RETRY_MS = 1000

export type Query = readonly [name: string, value: string][]

/** What the gateway adds to each request of one call. */
export interface Onward {
  headers(): Promise<Headers>
  readonly query: Query
  /** Is told if the agent times out or breaks off after the caller has left. */
  onLateFailure?(failure: Refusal): void
}

interface Use {
  readonly idempotent: true | undefined
  /** Whose share of a gRPC connection it takes. */
  account(): string
  readonly decisionId: string
  /** It ends an MCP session or a request in it. A server that hangs on every call still accepts that. */
  readonly closes?: boolean
}

/** A configured agent or MCP server: the only addresses to which calls are sent. */
export class Upstream {
  readonly url: URL
  readonly restUrl: URL | undefined
  /** The agent's own card. While the agent is down, the last good one stays. */
  readonly card: Refresher<UpstreamCard>
  readonly grpcUrl: URL | undefined
  /** When it last answered a call, on the monotonic clock. */
  answeredAt = Number.NEGATIVE_INFINITY
  /** The bare start of a stream is no answer. */
  readonly unanswered = new Unanswered()
  readonly #connections: Current<Connections>

  constructor(
    readonly name: string,
    readonly config: UpstreamConfig,
    connections: Current<Connections>,
    private readonly tokens: TokenSource | undefined,
    onCardError: (error: string) => void,
  ) {
    this.url = new URL(config.url)
    this.restUrl = config.restUrl ? new URL(config.restUrl) : undefined
    this.grpcUrl = config.grpcUrl ? new URL(config.grpcUrl) : undefined
    this.#connections = connections
    const get = (url: URL, bearer?: Headers) =>
      fetchJson(connections.current.pool(url.origin), url, {
        headers: { ...config.headers, ...bearer, 'a2a-version': '1.0' },
      })
    const read = (url: URL) => (tokens ? readWithBearer(tokens, (bearer) => get(url, bearer)) : get(url))
    this.card = new Refresher(() => fetchCard(config, read), CARD_RETRY_MS, onCardError)
  }

  /** After a reload, an agent that is still where it was keeps its card. */
  inheritCard({ config, card }: Upstream): void {
    const source = ({ url, cardUrl, cardKeys }: UpstreamConfig) => [url, cardUrl, cardKeys]
    if (isDeepStrictEqual(source(config), source(this.config))) this.card.value = card.value
  }

  /** The only way in for a caller. The channel goes to the call that the permit holds, and to nothing else. */
  send<Reply>(permit: Permit<Call<Reply>>, exchange: Exchange, caller: Wire, onward: Onward): Promise<Reply | Refusal> {
    if (permit.allows[0].target.name !== this.name) throw new Error(`the permit is not for ${this.name}`)
    // A list is made of many calls, each from the same request.
    const isList = permit.allows[0].facts.intent === 'list'
    if (isList) caller.keepRequest()
    const idempotent =
      permit.allows.every(({ facts }) => facts.intent === 'observe' || facts.intent === 'list') || undefined
    // An agent that works for several tenants passes each one's cancels on.
    const account = () => `${exchange.allow.facts.caller} ${tenantOf(exchange.ticket.origin.agent)}`
    const closes = permit.allows[0].facts.intent === 'close'
    if (permit.call.givesUp) this.unanswered.noteCancelled()
    const channel = this.#channel(caller, onward, { idempotent, account, closes, decisionId: exchange.decisionId })
    return permit.call.forward(isList ? takingTurns(channel) : channel, exchange)
  }

  /** Deletes the push configuration that the withdrawal names. */
  withdraw(withdrawal: Withdrawal, wire: Wire, decisionId: string, headers: Headers): Promise<Refusal | undefined> {
    if (withdrawal.registration.agent !== this.name) throw new Error(`the withdrawal is not for ${this.name}`)
    const onward = {
      headers: async () => ({ ...this.config.headers, ...headers, 'hopward-lookup': decisionId }),
      query: [],
    }
    const channel = this.#channel(wire, onward, { idempotent: true, account: () => 'withdrawals', decisionId })
    return withdrawWebhook(withdrawal, channel, wire, this.config.tenant)
  }

  noteAnswer(): void {
    this.answeredAt = performance.now()
    this.unanswered.clear()
  }

  /** The gateway's own look-ups do not count: an agent that hangs on every send may still list its tasks. */
  #noted<Reply>(reply: Reply, hasOnlyBegun: boolean, counts: boolean, caller: Wire): Reply {
    if (!counts) return reply
    if (reply instanceof Refusal) {
      if (caller.hasLeft) this.unanswered.noteLeft()
    } else if (hasOnlyBegun) this.answeredAt = performance.now()
    else this.noteAnswer()
    return reply
  }

  #channel(caller: Wire, onward: Onward, { idempotent, account, closes, decisionId }: Use): Channel {
    const { tokens, grpcUrl } = this
    const limits = { timeout: this.config.timeout, maxReplyBytes: caller.limits.maxReplyBytes }
    const open = (waiter: Waiter, makeHeaders: () => Promise<Headers>): Channel => {
      const counts = waiter === caller && !closes
      let made: Promise<Headers> | undefined
      const withOnward = async (own: Headers) => {
        made ??= makeHeaders()
        return Object.assign({}, await made, own)
      }
      return {
        url: this.url,
        restUrl: this.restUrl,
        attended: waiter === caller,
        room: () => waiter.room(),
        http: async (origin, { method, path, headers, body }, tap) => {
          const whole = {
            origin,
            method,
            path: withQuery(path, onward.query),
            headers: await withOnward(headers),
            body,
            idempotent,
          }
          const call = (sent: typeof whole) =>
            httpCall(this.#connections.current.pool(origin), sent, limits, waiter, tap, (failure) =>
              failure ? onward.onLateFailure?.(failure) : this.noteAnswer(),
            )
          const reply = await (tokens ? withBearer(tokens, whole, call) : call(whole))
          return this.#noted(reply, 'body' in reply && reply.body instanceof EventReader, counts, caller)
        },
        grpc: async (request, tap) => {
          if (!grpcUrl) return upstreamFailed('the upstream has no grpcUrl')
          const whole = { ...request, headers: await withOnward(request.headers) }
          const call = (sent: typeof whole) =>
            grpcCall(this.#connections.current.channel(grpcUrl), account(), sent, limits, waiter, tap, (failure) =>
              this.#noted(failure, false, counts, caller),
            )
          // Even a plain reply may begin with headers alone.
          return this.#noted(await (tokens ? withBearer(tokens, whole, call) : call(whole)), true, counts, caller)
        },
        unattended: (signal) =>
          open(caller.until(signal), async () => {
            // Only a send brings a live ticket.
            const { 'hopward-chain': _, ...headers } = await onward.headers()
            return { ...headers, 'hopward-lookup': decisionId }
          }),
      }
    }
    return open(caller, onward.headers)
  }
}

function takingTurns(channel: Channel): Channel {
  const lookUps = new LookUps()
  return {
    ...channel,
    http: (...all) => lookUps.run(() => channel.http(...all)),
    grpc: (...all) => lookUps.run(() => channel.grpc(...all)),
  }
}

function withQuery(path: string, query: Query): string {
  if (query.length === 0) return path
  const own = new URLSearchParams(/\?.*/.exec(path)?.[0])
  const added = new URLSearchParams(query.filter(([name]) => !own.has(name)))
  return added.size === 0 ? path : `${path}${path.includes('?') ? '&' : '?'}${added}`
}
