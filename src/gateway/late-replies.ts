import type { Limits } from '../config/schema.js'
import { entry } from '../core/collections.js'
import type { Log } from '../core/log.js'
import { errorMessage } from '../core/text.js'
import type { Recover } from '../protocols/protocol.js'

const STOPPED = 'the gateway stopped'

interface Send {
  /** Whose share it takes: the caller, the tenant that it works for and the target, with spaces between. */
  readonly account: string
  readonly decision: string
  readonly target: string
}

/** Sends that the gateway still follows although their callers have had an answer or have left. */
export class LateReplies {
  readonly all = new Set<AbortController>()
  readonly #accounts = new Map<string, { tenant: string | undefined; open: number; lookUps: Promise<unknown> }>()

  constructor(
    private readonly log: Log,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener('abort', () => {
      for (const patience of this.all) patience.abort(STOPPED)
    })
  }

  /** How many of them were sent for this tenant, by its own agents or shared ones. */
  sentFor(tenant: string): number {
    let count = 0
    if (this.all.size > 0) for (const one of this.#accounts.values()) if (one.tenant === tenant) count += one.open
    return count
  }

  await(
    { account: name, decision, target }: Send,
    { maxLateReplies, lateReplyTimeout }: Limits,
    recover: Recover,
  ): void {
    const account = entry(this.#accounts, name, () => ({
      tenant: name.split(' ')[1],
      open: 0,
      lookUps: Promise.resolve(),
    }))
    const patience = new AbortController()
    const timer = setTimeout(() => patience.abort('lateReplyTimeout has passed'), lateReplyTimeout).unref()
    if (++account.open > maxLateReplies) patience.abort('its caller has reached maxLateReplies')
    if (this.signal.aborted) patience.abort(STOPPED)
    this.all.add(patience)

    const inTurn = <T>(lookUp: () => Promise<T>) => {
      const turn = account.lookUps.then(lookUp)
      account.lookUps = turn.catch(() => {})
      return turn
    }
    const giveUp = (why: string) =>
      this.log('warn', 'a send may have left a task without an owner', { decision, target, why })
    recover(patience.signal, inTurn)
      .then((stored) => stored || giveUp(patience.signal.reason ?? 'the agent did not name it'))
      .catch((error: unknown) => giveUp(errorMessage(error)))
      .finally(() => {
        clearTimeout(timer)
        patience.abort()
        this.all.delete(patience)
        if (--account.open === 0) this.#accounts.delete(name)
      })
  }
}
