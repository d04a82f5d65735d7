import type { Registration, Terms, Webhook } from '../../chain/registrations.js'
import { arrayOr, type JsonObject, objectOr, textOr } from '../../core/json.js'
import { Refusal } from '../../core/refusal.js'
import { isId } from '../http/shape.js'
import type { Exchange } from '../protocol.js'
import type { Answer } from './bindings/binding.js'
import type { JudgedCall } from './judged-call.js'
import { configsInCall, configsInItem, itemsInReply, readWebhook, webhookIn } from './push-configs.js'

const MAX_WEBHOOKS = 1000
export const PUSH_SEGMENT = 'hopward-push'
const PUSH_ADDRESS = new RegExp(`^http://[^/]+/${PUSH_SEGMENT}/([0-9a-f]{32})$`)

/** Why the webhook of an allowed call cannot be taken. */
export function refuseWebhook({ scope, binding, call, task }: JudgedCall): Refusal | undefined {
  const [config] = call.webhook === undefined ? [] : configsInCall(binding.dialect, call)
  if (!config) return undefined
  if ((task?.record.webhooks?.length ?? 0) >= MAX_WEBHOOKS) {
    return new Refusal('too_large', { message: `The task has ${MAX_WEBHOOKS} webhooks. Delete some.` })
  }
  const webhook = scope.push.listenerOf(scope.target.name) && readWebhook(config)
  return webhook instanceof Refusal ? webhook : undefined
}

/** Keeps the gateway's registrations in step with a call that makes, reads or deletes a push configuration. */
export class PushCall {
  /** What this call registers, until the agent has accepted it. */
  #terms: Terms | undefined
  #configId: string | undefined
  #added: Registration | undefined

  constructor(private readonly judged: JudgedCall) {}

  /** Runs before the call goes on, since the agent may act on it though its reply is lost. */
  async prepare({ allow, ticket }: Exchange): Promise<Refusal | undefined> {
    const { scope, binding, call, task } = this.judged
    if (call.operation === 'DeleteTaskPushNotificationConfig') await this.#forget('relayed-push')
    const configs = call.webhook === undefined ? [] : configsInCall(binding.dialect, call)
    const [config] = configs
    if (!config) return undefined
    const listener = scope.push.listenerOf(scope.target.name)
    const webhook: Webhook | Refusal = listener ? readWebhook(config) : { url: String(config.url) }
    if (webhook instanceof Refusal) return webhook

    const { scopes, chain, skill, inputs } = allow.facts
    this.#configId = textOr(config.id)
    this.#terms = {
      webhook,
      via: { transport: binding.transport, version: binding.dialect.version },
      caller: scope.owner.caller,
      facts: { scopes, chain, skill, inputs },
      held: scope.ticket,
      onward: ticket,
      context: call.context,
    }
    if (listener) {
      const { id } = await this.#add('relayed-push', this.#terms)
      const standIn = { url: `${listener}/${PUSH_SEGMENT}/${id}`, token: undefined, authentication: undefined }
      for (const one of configs) Object.assign(one, standIn)
    }
    if (task) await this.#bind(task.id)
    return undefined
  }

  /** The agent has answered a send with this task of the caller's. */
  async sent(task: string): Promise<void> {
    await this.#bind(task)
    await this.#accepted(task, this.#configId)
  }

  /** Takes note of the agent's answer to a call on a task's configurations, and puts the caller's own values back. */
  async answered(answer: Answer, task: string): Promise<Refusal | undefined> {
    const { scope, call, binding } = this.judged
    const { registrations } = scope.push
    if (answer.failed) return void (this.#added && (await registrations.remove(this.#added)))
    if (call.operation === 'DeleteTaskPushNotificationConfig') return void (await this.#forget('direct-push'))
    const items = itemsInReply(answer.result)
    await this.#accepted(task, items.flatMap(configsInItem).map(({ id }) => id)[0])

    let known: Registration[] | undefined
    for (const item of items) {
      for (const config of configsInItem(item)) {
        const [, id] = PUSH_ADDRESS.exec(String(config.url)) ?? []
        if (id === undefined) continue
        answer.edited = true
        known ??= await registrations.of(scope.target.name, task)
        const registration = known.find((one) => one.id === id)
        if (!registration) {
          if (item === answer.result) return DELETED
          dropItem(answer.result, item)
          continue
        }
        if (isId(config.id)) await registrations.name(registration, config.id)
        const { webhook, via } = registration.terms
        Object.assign(config, webhookIn(webhook, via.version, binding.dialect.version))
      }
    }
    return undefined
  }

  async #add(kind: Registration['kind'], terms: Terms): Promise<Registration> {
    const { push, target, owner } = this.judged.scope
    // A wrong id would let a delete end the watch over a webhook that stays, so there only the agent's word counts.
    const configId = kind === 'relayed-push' ? this.#configId : undefined
    this.#added = await push.registrations.add(kind, target.name, owner.key, terms, configId)
    return this.#added
  }

  /** A direct registration is stored only now, since there is nothing to delete without a task. */
  async #bind(task: string): Promise<void> {
    if (!this.#terms) return
    const { push } = this.judged.scope
    const added = this.#added ?? (await this.#add('direct-push', this.#terms))
    if (!(await push.registrations.bind(added, task))) return
    this.#added = { ...added, record: { ...added.record, task } }
    if (added.kind === 'direct-push') push.watch(this.#added)
  }

  /** The configuration replaces any other of its id. */
  async #accepted(task: string, configId: unknown): Promise<void> {
    const added = this.#added
    if (added && isId(configId)) {
      const { registrations } = this.judged.scope.push
      await registrations.name(added, configId)
      for (const other of await registrations.of(added.agent, task)) {
        const isReplaced = other.record.configId === configId && other.record.createdAt < added.record.createdAt
        if (isReplaced) await registrations.remove(other)
      }
    }
    this.#terms = this.#added = undefined
  }

  async #forget(kind: Registration['kind']): Promise<void> {
    const { scope, binding, call } = this.judged
    const { task = '', params } = call
    const { registrations } = scope.push
    // Most servers give a configuration without an id that of its task.
    const configId = textOr(binding.dialect.form === '0.3' ? params.pushNotificationConfigId : params.id) ?? task
    const unnamed = kind === 'relayed-push' ? task : undefined
    for (const one of await registrations.of(scope.target.name, task)) {
      if (one.kind === kind && (one.record.configId ?? unnamed) === configId) await registrations.remove(one)
    }
  }
}

const DELETED = new Refusal('task_not_found', {
  message: 'Push notification configuration not found.',
  detail: 'the agent has a push address for which the gateway has no registration',
})

function dropItem(result: unknown, item: JsonObject): void {
  const list = Array.isArray(result) ? result : arrayOr(objectOr(result).configs)
  if (list.includes(item)) list.splice(list.indexOf(item), 1)
}
