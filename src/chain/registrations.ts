// The webhooks that callers have registered for their tasks.
import type { A2aInterface } from '../core/a2a.js'
import type { Current } from '../core/files/reloading.js'
import type { JsonObject } from '../core/json.js'
import { randomHex } from '../core/random.js'
import type { AuthorizationRequest, Facts } from '../policy/facts.js'
import type { OwnedId, OwnerRecord, PushKind, Store } from '../store/store.js'
import type { KeySet } from './key-set.js'
import type { Principal, Ticket } from './ticket.js'

export interface Webhook {
  readonly url: string
  readonly token?: string | undefined
  readonly authentication?: JsonObject | undefined
}

/** The call that registered a webhook, as far as it must be judged again. It is stored sealed. */
export interface Terms {
  readonly webhook: Webhook
  readonly via: A2aInterface
  readonly caller: Principal
  readonly facts: Pick<Facts, 'scopes' | 'chain' | 'skill' | 'inputs' | 'first' | 'engines' | 'approvals'>
  /** For a webhook in a send: all that the send asked for. */
  readonly send?: readonly AuthorizationRequest[] | undefined
  /** The caller's own ticket. */
  readonly held: Ticket | undefined
  /** The one that the agent was given. */
  readonly onward: Ticket
  /** The context that a send named, by the caller's name for it. */
  readonly context: string | undefined
  /** The id that the caller asked for, which the agent may ignore. */
  readonly configId: string | undefined
}

export interface Registration extends OwnedId {
  readonly kind: PushKind
  readonly record: OwnerRecord
  readonly terms: Terms
}

const binding = ({ kind, agent, id }: OwnedId) => `${kind}/1 ${agent} ${id}`

/** A registration has a record of its own, under a random id, and its task's record lists it. */
export class Registrations {
  constructor(
    private readonly store: Store,
    private readonly keys: Current<KeySet>,
  ) {}

  async add(kind: PushKind, agent: string, owner: string, terms: Terms, configId?: string): Promise<Registration> {
    const owned = { kind, agent, id: randomHex(32) }
    const createdAt = Date.now()
    const sealed = this.keys.current.seal(binding(owned), terms, createdAt)
    const { chainId, above } = terms.onward
    const record = await this.store.claim(owned, { owner, createdAt, chainId, above, terms: sealed, configId })
    return { ...owned, terms, record }
  }

  /** Undefined too if the key that sealed it has left the key set. */
  async find(kind: PushKind, agent: string, id: string): Promise<Registration | undefined> {
    const owned = { kind, agent, id }
    const record = await this.store.get(owned)
    const terms = record && this.keys.current.open<Terms>(binding(owned), record.terms ?? '')
    return terms && { ...owned, record, terms }
  }

  /** Moves it to the active key, so that it outlasts a rotation. */
  async reseal(registration: Registration): Promise<void> {
    const [keys, now] = [this.keys.current, Date.now()]
    if (registration.record.terms?.startsWith(`${keys.active(now).kid}.`)) return
    const terms = keys.seal(binding(registration), registration.terms, now)
    await this.store.update(registration, (record) => ({ ...record, terms }))
  }

  /** Ties it to a task for good. Resolves to false if it has another, or is gone. */
  async bind(registration: Registration, task: string): Promise<boolean> {
    const { kind, agent, id, record } = registration
    if (record.task !== undefined) return record.task === task
    // The list first, so that a delete finds every registration that could deliver.
    await this.#relist(agent, task, (listed) => [...listed.filter((one) => one.id !== id), { kind, id }])
    await this.store.update(registration, (now) => (now.task === undefined ? { ...now, task } : now))
    return (await this.store.get(registration))?.task === task
  }

  /** Notes the id by which the agent knows it. */
  async name(registration: Registration, configId: string): Promise<void> {
    if (registration.record.configId !== configId)
      await this.store.update(registration, (now) => ({ ...now, configId }))
  }

  async of(agent: string, task: string): Promise<Registration[]> {
    const listed = (await this.store.get({ kind: 'task', agent, id: task }))?.webhooks ?? []
    const found = await Promise.all(listed.map(({ kind, id }) => this.find(kind, agent, id)))
    return found.flatMap((one) => (one?.record.task === task ? one : []))
  }

  async remove(registration: Registration): Promise<void> {
    const { agent, id } = registration
    // The store keeps a record that has been used since it was read.
    for (let record = await this.store.get(registration); record; record = await this.store.get(registration)) {
      await this.store.remove(registration, record)
      if (record.task) await this.#relist(agent, record.task, (listed) => listed.filter((one) => one.id !== id))
    }
  }

  #relist(agent: string, id: string, change: (listed: Listed) => Listed): Promise<void> {
    return this.store.update({ kind: 'task', agent, id }, (task) => ({
      ...task,
      webhooks: change(task.webhooks ?? []),
    }))
  }
}

type Listed = NonNullable<OwnerRecord['webhooks']>
