import { LRUCache } from 'lru-cache'
import type { Dispatcher } from 'undici'
import type { Webhook } from '../../chain/registrations.js'
import { type Body, piecesOf, sizeOf } from '../../core/body.js'
import { Countdown } from '../../core/countdown.js'
import { FairQueue, QueueFull } from '../../core/net/fair-queue.js'
import { ProxyRouter } from '../../core/net/proxy.js'
import { Refusal } from '../../core/refusal.js'
import { webhookHeaders } from '../../protocols/a2a/push-configs.js'
import type { Wire } from '../../protocols/http/wire.js'

const TIMEOUT_MS = 30_000
const FOR_ALL = { running: 256, waiting: 2048, waitMs: TIMEOUT_MS }
/** So that one caller's slow webhook cannot take every place. */
const FOR_EACH = { running: 32, waiting: 512, waitMs: TIMEOUT_MS }

/** Calls callers' webhooks, a bounded number at a time. */
export class WebhookClient {
  readonly #router = new ProxyRouter()
  readonly #all = new FairQueue(FOR_ALL)
  readonly #accounts = new LRUCache<string, FairQueue>({ max: 10_000, memoMethod: () => new FairQueue(FOR_EACH) })

  constructor(signal: AbortSignal) {
    signal.addEventListener('abort', () => void this.#router.destroy())
  }

  async inTurn<T>(tenant: string, caller: string, delivery: () => Promise<T>): Promise<T | Refusal> {
    try {
      return await this.#accounts.memo(`${tenant} ${caller}`).run([], () => this.#all.run([tenant, caller], delivery))
    } catch (error) {
      if (!(error instanceof QueueFull)) throw error
      return new Refusal('unavailable', { retryAfter: 1, detail: `too many notifications: ${error.message}` })
    }
  }

  /** Gives the webhook's status and its `Retry-After`. It follows no redirect, and ends when the agent leaves `wire`. */
  async post(webhook: Webhook, type: string, body: Body, wire: Wire) {
    const url = new URL(webhook.url)
    const patience = new AbortController()
    const clock = new Countdown(TIMEOUT_MS, () => patience.abort(`no answer came within ${TIMEOUT_MS / 1000} s`))
    const stopListening = wire.onGone(() => patience.abort('the agent stopped waiting'))
    try {
      const reply = await this.#router.dispatcherFor(url).request({
        origin: url.origin,
        path: url.pathname + url.search,
        method: 'POST',
        headers: { ...webhookHeaders(webhook), 'content-type': type, 'content-length': String(sizeOf(body)) },
        // undici takes any iterable, although its types name only streams.
        body: piecesOf(body) as unknown as Dispatcher.DispatchOptions['body'],
        signal: patience.signal,
      })
      await reply.body.dump().catch(() => {})
      return { status: reply.statusCode, retryAfter: reply.headers['retry-after'] }
    } catch (error) {
      // An error's text may hold the URL, which is often the webhook's secret.
      const why = patience.signal.reason ?? (error as NodeJS.ErrnoException).code ?? 'the request failed'
      return new Refusal('upstream_failed', {
        message: 'The webhook could not be reached.',
        detail: `the webhook at ${url.origin} could not be reached: ${why}`,
      })
    } finally {
      clock.stop()
      stopListening()
    }
  }
}
