import querystring from 'node:querystring'
import type { Registration } from '../../chain/registrations.js'
import type { Withdrawal } from '../../chain/withdrawal.js'
import { type JsonObject, objectOr, textOr } from '../../core/json.js'
import { Refusal, upstreamFailed } from '../../core/refusal.js'
import type { Channel } from '../http/channel.js'
import { isId } from '../http/shape.js'
import type { Wire } from '../http/wire.js'
import { askAgent } from './ask-agent.js'
import type { A2aBinding, Answer } from './bindings/binding.js'
import { GrpcBinding } from './bindings/grpc-binding.js'
import { JsonRpcBinding } from './bindings/json-rpc-binding.js'
import type { Operation } from './bindings/operations.js'
import { RestBinding } from './bindings/rest-binding.js'
import { configsInItem, itemsInReply } from './push-configs.js'

const MAX_PAGES = 100

/** An agent may store a URL as its parser writes it: in lower case, with no default port, or with other escapes. */
function plain(url: unknown): string | undefined {
  return typeof url === 'string' && URL.canParse(url) ? querystring.unescape(new URL(url).href) : undefined
}

function bindingOf({ terms: { via } }: Registration, wire: Wire): A2aBinding {
  if (via.transport === 'GRPC') return new GrpcBinding(wire)
  return via.transport === 'JSONRPC'
    ? new JsonRpcBinding(wire)
    : new RestBinding(wire, via.version === '0.3' ? '/v1/' : '/')
}

/** Deletes a push configuration at its agent, by the binding that made it. `wire` has that binding's `A2A-Version`. */
export async function withdrawWebhook(
  { registration }: Withdrawal,
  channel: Channel,
  wire: Wire,
  tenant: string | undefined,
): Promise<Refusal | undefined> {
  const binding = bindingOf(registration, wire)
  const { form } = binding.dialect
  const { task = '', configId } = registration.record
  const { webhook, configId: askedId } = registration.terms
  const ask = <T>(operation: Operation, params: JsonObject, read: (answer: Answer) => T) => {
    const ofTask = { [binding.dialect.taskField(operation)]: task, tenant: form === '1.0' ? tenant : undefined }
    const request = { operation, params: { ...ofTask, ...params } }
    return askAgent({ binding, channel }, request, (answer) => (answer instanceof Refusal ? answer : read(answer)))
  }

  /** For a configuration whose id the agent never told. */
  const findIds = async () => {
    const ids: string[] = []
    let pageToken: string | undefined
    for (let pages = 0; pages < MAX_PAGES; pages++) {
      const listed = await ask('ListTaskPushNotificationConfigs', { pageToken }, ({ failed, result }) => {
        if (failed) return false
        const configs = itemsInReply(result).flatMap(configsInItem)
        for (const { id, url } of configs) if (plain(url) === plain(webhook.url)) ids.push(isId(id) ? id : task)
        pageToken = textOr(objectOr(result).nextPageToken)
        return true
      })
      if (listed instanceof Refusal) return listed
      if (!listed) return undefined
      if (!pageToken) return ids
    }
    return undefined
  }

  const ids = configId === undefined ? await findIds() : [configId]
  if (ids instanceof Refusal) return ids
  // Most servers give a configuration without an id that of its task.
  for (const id of ids ?? [askedId ?? task]) {
    const params = form === '0.3' ? { pushNotificationConfigId: id } : { id }
    const answer = await ask('DeleteTaskPushNotificationConfig', params, (one) => one)
    if (answer instanceof Refusal) return answer
    if (answer.taskNotFound) return undefined
    if (answer.failed) return upstreamFailed('the agent refused to delete the push configuration')
  }
  if (ids || askedId !== undefined) return undefined
  return upstreamFailed("the agent refused to list the task's push configurations")
}
