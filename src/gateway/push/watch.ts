// An agent with no outbound entry dials webhooks itself, so the gateway can only take them away from it.
import { setImmediate as breathe } from 'node:timers/promises'
import { endFlag, revocationFlags } from '../../chain/state.js'
import { Tasks } from '../../chain/tasks.js'
import { type Withdrawal, withdrawalOf } from '../../chain/withdrawal.js'
import { entry, unique } from '../../core/collections.js'
import { FairQueue, QueueFull } from '../../core/net/fair-queue.js'
import { repeat } from '../../core/net/refresher.js'
import { Refusal } from '../../core/refusal.js'
import { errorMessage } from '../../core/text.js'
import { withOwnWire } from '../../protocols/http/own-wire.js'
import { StoreError } from '../../store/store.js'
import { AuditTrail } from '../audit-trail.js'
import { firstExpiry } from '../reauthorize.js'
import type { Progress } from '../request.js'
import type { Services } from '../services.js'
import type { Snapshot } from '../snapshot.js'
import type { Upstream } from '../upstream/upstream.js'
import { unjudged, type Watched, type Watchlist } from '../webhooks/watchlist.js'
import { chainsBehind, judgeWebhook, onBehalfOf, ownerOf, personOf } from './judge.js'
import { pushProtocol } from './protocol.js'

const TICK_MS = 1000
const SWEEP_MS = 60_000
const LONGEST_RETRY_MS = 60_000
const BATCH = 500
const DELETES = { running: 8, waiting: 1000, waitMs: 5000 }

/** Deletes each direct registration at its agent once it would no longer be allowed. */
export class WebhookWatch {
  readonly #watched: Watchlist
  /** By agent, so that one that is down holds up no other. */
  readonly #deletes = new Map<string, FairQueue>()
  #swept: { snapshot: Snapshot; at: number } | undefined
  readonly #running = new Set<'sweep' | 'tick'>()

  constructor(
    private readonly services: Services,
    private readonly signal: AbortSignal,
  ) {
    this.#watched = services.push.watchlist
  }

  start(): void {
    repeat(TICK_MS, this.signal, () => {
      void this.#alone('sweep', () => this.#sweep())
      void this.#alone('tick', () => this.#tick())
    })
  }

  async #alone(name: 'sweep' | 'tick', work: () => Promise<void>): Promise<void> {
    if (this.#running.has(name)) return
    this.#running.add(name)
    await work().catch(this.#report)
    this.#running.delete(name)
  }

  /** The store logs its own outage, and the next tick tries again. */
  readonly #report = (error: unknown) => {
    if (error instanceof StoreError || this.signal.aborted) return
    this.services.log('error', 'webhooks could not be checked', { error: errorMessage(error) })
  }

  /** Finds those from before a restart, those of other replicas, and those beyond the newest. */
  async #sweep(): Promise<void> {
    const { store, snapshot } = this.services
    const started = { snapshot: snapshot.current, at: Date.now() }
    if (this.#swept?.snapshot === started.snapshot && Math.abs(started.at - this.#swept.at) < SWEEP_MS) return
    for await (const [{ agent, id }] of store.entries('direct-push')) {
      await breathe()
      if (this.signal.aborted) return
      if (this.#watched.has(id) || !snapshot.current.upstreams.has(agent)) continue
      const watched = unjudged(agent, id)
      const remains = await this.#check(watched)
      if (remains && (watched.flags.length === 0 || this.#watched.hasRoom)) this.#watched.add(watched)
    }
    this.#swept = started
  }

  async #tick(): Promise<void> {
    const { store, snapshot } = this.services
    const all = [...this.#watched.values()]
    for (let at = 0; at < all.length && !this.signal.aborted; at += BATCH) {
      const batch = all.slice(at, at + BATCH)
      const { raised } = await store.transact({ flags: unique(batch.flatMap(({ flags }) => flags)) })
      const isDue = (one: Watched) =>
        one.snapshot?.deref() !== snapshot.current ||
        Date.now() >= one.until ||
        one.flags.some((flag) => raised.has(flag))
      const due = batch.filter((one) => !one.isDeleting && isDue(one))
      await Promise.all(due.map(async (one) => (await this.#check(one)) || this.#watched.delete(one.id)))
      await breathe()
    }
  }

  /** Resolves to whether there is still something to watch. */
  async #check(watched: Watched): Promise<boolean> {
    const { services } = this
    const { store, push } = services
    const registration = await push.registrations.find('direct-push', watched.agent, watched.id)
    const taskId = registration?.record.task
    if (!registration || taskId === undefined) return false
    const task = await new Tasks(store, watched.agent, ownerOf(registration), services.keys).find(taskId)
    // A task that has reached its end has nothing more to tell.
    const ends = task ? [endFlag('finished', task.work[0])] : []
    if ((await store.transact({ flags: ends })).raised.size > 0) {
      await push.registrations.remove(registration)
      return false
    }
    await push.registrations.reseal(registration)

    const snapshot = services.snapshot.current
    const upstream = snapshot.upstreams.get(watched.agent)
    if (!upstream) return false
    const verdict = await judgeWebhook(services, snapshot, registration, { task, foreignTask: !task })
    watched.snapshot = new WeakRef(snapshot)
    if (!(verdict.outcome instanceof Refusal)) {
      const revokedBy = revocationFlags(chainsBehind(registration, task), personOf(snapshot, registration)?.key)
      // Looked at now and then in any case, since the retention may forget its task.
      const until = Math.min(firstExpiry(verdict.outcome.allows), Date.now() + 10 * SWEEP_MS)
      Object.assign(watched, { until, flags: [...ends, ...revokedBy], decision: undefined, failures: 0 })
      return true
    }
    Object.assign(watched, { until: 0, flags: [] })
    const withdrawal = withdrawalOf(registration, verdict)
    if (withdrawal)
      void this.#inTurn(watched, () => this.#withdraw(watched, withdrawal, upstream, snapshot, verdict.facts))
    return true
  }

  /** One that waits in vain is judged again on the next tick. */
  async #inTurn(watched: Watched, withdraw: () => Promise<void>): Promise<void> {
    watched.isDeleting = true
    const queue = entry(this.#deletes, watched.agent, () => new FairQueue(DELETES))
    await queue.run([], withdraw).catch((error: unknown) => error instanceof QueueFull || this.#report(error))
    watched.isDeleting = false
  }

  async #withdraw(
    watched: Watched,
    withdrawal: Withdrawal,
    upstream: Upstream,
    snapshot: Snapshot,
    facts: NonNullable<Progress['facts']>,
  ): Promise<void> {
    const { services } = this
    const { registration, refusal } = withdrawal
    const { via, onward } = registration.terms
    const failure = await withOwnWire({ 'a2a-version': via.version }, snapshot.config.limits, async (wire) => {
      const protocol = pushProtocol(wire, 'WithdrawPushNotificationConfig')
      const request = onBehalfOf({ wire, snapshot, protocol, target: upstream.name, facts }, registration)
      const trail = new AuditTrail(services)
      trail.noteTask(registration.record.task ?? '')
      watched.decision ??= await trail.refusal(request, refusal)
      // An agent may keep push configurations by caller, so it is told whose this one is.
      const identity = services.identityTokens.for(
        services.keys.current,
        upstream.name,
        onward,
        request.person,
        Date.now(),
      )
      return upstream.withdraw(withdrawal, wire, watched.decision, { 'hopward-identity': await identity })
    })
    if (!failure) return services.push.registrations.remove(registration)
    watched.until = Date.now() + Math.min(TICK_MS * 2 ** watched.failures, LONGEST_RETRY_MS)
    if (watched.failures++ > 0) return
    services.log('warn', 'a webhook that is no longer allowed could not be deleted, and will be tried again', {
      decision: watched.decision,
      target: upstream.name,
      error: failure.fields.detail ?? failure.message,
    })
  }
}
