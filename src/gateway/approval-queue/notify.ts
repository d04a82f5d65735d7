// Tells `approvals.notify` of each new request. No call waits for this.
import type { ApprovalIndex, Listed } from '../../chain/approval-index.js'
import { ProxyRouter } from '../../core/net/proxy.js'
import { repeat } from '../../core/net/refresher.js'
import { errorMessage } from '../../core/text.js'
import { StoreError } from '../../store/store.js'
import type { Needs } from './needs.js'
import { linkTo } from './types.js'

const SWEEP_MS = 2000
const TIMEOUT_MS = 10_000
/** A replica that dies while it posts leaves the notification to the others after this long. */
const CLAIM_MS = 2 * TIMEOUT_MS
const RETRY_MS = { least: 1000, most: 60_000 }
const MAX_POSTING = 8

/** What is still to be told is in the store, so it outlasts a restart and one replica at a time posts it. */
export class Notifier {
  readonly #router = new ProxyRouter()
  readonly #posting = new Set<string>()
  #isFailing = false

  constructor(
    private readonly services: Needs,
    private readonly index: ApprovalIndex,
    signal: AbortSignal,
  ) {
    signal.addEventListener('abort', () => void this.#router.destroy())
    repeat(SWEEP_MS, signal, () => this.sweep())
  }

  sweep(): void {
    const url = this.services.snapshot.current.config.approvals?.notify
    if (url === undefined || this.#posting.size >= MAX_POSTING) return
    this.#postDue(new URL(url)).catch((error) => {
      // The store logs its own outage, and the next sweep tries again.
      if (!(error instanceof StoreError)) this.services.log('error', 'cannot notify', { error: errorMessage(error) })
    })
  }

  async #postDue(url: URL): Promise<void> {
    const due = (await this.index.all())
      .filter(({ id, notifyAt = Infinity }) => notifyAt <= Date.now() && !this.#posting.has(id))
      .sort((a, b) => (a.notifyAt ?? 0) - (b.notifyAt ?? 0))
      .slice(0, MAX_POSTING - this.#posting.size)
    const told = await Promise.all(due.map((entry) => this.#deliver(url, entry)))
    if (told.includes(true)) this.sweep()
  }

  async #deliver(url: URL, entry: Listed): Promise<boolean> {
    this.#posting.add(entry.id)
    try {
      const claimed = { ...entry, notifyAt: Date.now() + CLAIM_MS }
      if (!(await this.index.moveNotifyAt(entry, claimed.notifyAt))) return false
      const error = await this.#post(url, entry)
      this.#report(url, error)
      const pause = Math.min(Math.max((Date.now() - entry.createdAt) / 2, RETRY_MS.least), RETRY_MS.most)
      await this.index.moveNotifyAt(claimed, error ? Math.round(Date.now() + pause) : undefined)
      return !error
    } finally {
      this.#posting.delete(entry.id)
    }
  }

  /** Gives what went wrong, and never the URL, which is often the hook's secret. */
  async #post(url: URL, { id, expiresAt }: Listed): Promise<string | undefined> {
    const link = linkTo(this.services.snapshot.current.config.publicUrl, id)
    const text = `A call is waiting for approval: ${link}`
    try {
      const { statusCode, body } = await this.#router.dispatcherFor(url).request({
        origin: url.origin,
        path: url.pathname + url.search,
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify({ text, id, url: link, expiresAt: new Date(expiresAt).toISOString() }),
        signal: AbortSignal.timeout(TIMEOUT_MS),
      })
      await body.dump().catch(() => {})
      return statusCode < 300 ? undefined : `it answered ${statusCode}`
    } catch (error) {
      const { name, code } = error as NodeJS.ErrnoException
      return name === 'TimeoutError' ? `no answer came within ${TIMEOUT_MS / 1000} s` : String(code ?? name)
    }
  }

  #report({ origin }: URL, error: string | undefined): void {
    const { metrics, log } = this.services
    metrics.approvalNotifications.inc({ outcome: error ? 'failed' : 'delivered' })
    if (error && !this.#isFailing) log('warn', 'approvals.notify fails, and will be tried again', { origin, error })
    if (!error && this.#isFailing) log('info', 'approvals.notify works again', { origin })
    this.#isFailing = error !== undefined
  }
}
