import { isDeepStrictEqual } from 'node:util'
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
  #added: Registration | undefined
  /** The task's registrations before the call went on. One that came later may have reached the agent later too. */
  #earlier: Registration[] = []

  constructor(private readonly judged: JudgedCall) {}

  /** Runs before the call goes on, since the agent may act on it though its reply is lost. */
  async prepare({ allow, ticket }: Exchange): Promise<Refusal | undefined> {
    const { scope, binding, call, requests, task } = this.judged
    const deletes = call.operation === 'DeleteTaskPushNotificationConfig'
    if (task && (deletes || call.webhook !== undefined))
      this.#earlier = await scope.push.registrations.of(scope.target.name, task.id)
    if (deletes) await this.#forget('relayed-push')
    const configs = call.webhook === undefined ? [] : configsInCall(binding.dialect, call)
    const [config] = configs
    if (!config) return undefined
    const listener = scope.push.listenerOf(scope.target.name)
    const webhook: Webhook | Refusal = listener ? readWebhook(config) : { url: String(config.url) }
    if (webhook instanceof Refusal) return webhook

    const { intent, scopes, chain, skill, inputs, first, engines, approvals } = allow.facts
    this.#terms = {
      webhook,
      via: { transport: binding.transport, version: binding.dialect.version },
      caller: scope.owner.caller,
      facts: { scopes, chain, skill, inputs, first, engines, approvals },
      send: intent === 'work' ? requests : undefined,
      held: scope.ticket,
      onward: ticket,
      context: call.context,
      configId: textOr(config.id),
    }
    if (listener) {
      const { registrations } = scope.push
      const { target, owner } = scope
      this.#added = await registrations.add('relayed-push', target.name, owner.key, this.#terms, this.#terms.configId)
      const url = `${listener}/${PUSH_SEGMENT}/${this.#added.id}`
      for (const one of configs) Object.assign(one, { url, token: undefined, authentication: undefined })
      if (task) await registrations.bind(this.#added, task.id)
    } else if (task) this.#added = await this.#addDirect(this.#terms, task.id)
    return undefined
  }

  /** The agent has answered a send with this task of the caller's. */
  sent(task: string): Promise<void> {
    return this.#accepted(task, undefined)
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

  /** Only the agent's word counts for `configId`: a wrong one would let a delete end the watch over a webhook that stays. */
  async #addDirect(terms: Terms, task: string, configId?: string): Promise<Registration> {
    const { push, target, owner } = this.judged.scope
    const added = await push.registrations.add('direct-push', target.name, owner.key, terms, configId)
    await push.registrations.bind(added, task)
    push.watch(added)
    return added
  }

  /** The agent has the configuration, under `toldId` if it said so. It replaces any earlier one of its id. */
  async #accepted(task: string, toldId: unknown): Promise<void> {
    const [terms, added] = [this.#terms, this.#added]
    if (!terms) return
    const { registrations } = this.judged.scope.push
    let configId = isId(toldId) ? toldId : undefined
    if (added?.kind === 'relayed-push') {
      if (!(await registrations.bind(added, task))) return
      configId ??= terms.configId
      if (configId) await registrations.name(added, configId)
    } else {
      // A new one, since the first may have been withdrawn before the agent had anything to delete.
      await this.#addDirect(terms, task, configId)
      if (added && this.judged.task?.id === task) await registrations.remove(added)
    }
    const isReplaced = (other: Registration) =>
      other.record.task === task &&
      (configId === undefined
        ? other.kind === added?.kind && isRepeatedBy(other, terms)
        : other.record.configId === configId)
    for (const other of this.#earlier.filter(isReplaced)) await registrations.remove(other)
    this.#terms = this.#added = undefined
    this.#earlier = []
  }

  async #forget(kind: Registration['kind']): Promise<void> {
    const { scope, binding, call } = this.judged
    const { task = '', params } = call
    // Most servers give a configuration without an id that of its task.
    const configId = textOr(binding.dialect.form === '0.3' ? params.pushNotificationConfigId : params.id) ?? task
    const unnamed = kind === 'relayed-push' ? task : undefined
    for (const one of this.#earlier) {
      if (one.kind === kind && (one.record.configId ?? unnamed) === configId) await scope.push.registrations.remove(one)
    }
  }
}

/** Whether a webhook with no id stands for this earlier one. */
function isRepeatedBy({ kind, record: { task, configId }, terms }: Registration, { webhook, via }: Terms): boolean {
  // A direct one with no id is withdrawn by its URL, so one registration stands for all that have that URL.
  if (kind === 'direct-push') return configId === undefined && terms.webhook.url === webhook.url
  const { url, token, authentication } = terms.webhook
  return (
    (configId ?? task) === task &&
    terms.via.version === via.version &&
    url === webhook.url &&
    token === webhook.token &&
    isDeepStrictEqual(authentication, webhook.authentication)
  )
}

const DELETED = new Refusal('task_not_found', {
  message: 'Push notification configuration not found.',
  detail: 'the agent has a push address for which the gateway has no registration',
})

function dropItem(result: unknown, item: JsonObject): void {
  const list = Array.isArray(result) ? result : arrayOr(objectOr(result).configs)
  if (list.includes(item)) list.splice(list.indexOf(item), 1)
}
