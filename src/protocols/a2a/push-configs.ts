// Where push configurations stand in calls and replies, and what they hold.
import type { Webhook } from '../../chain/registrations.js'
import type { A2aVersion } from '../../core/a2a.js'
import { writeJson } from '../../core/json/write.js'
import { arrayOr, foldKey, isObject, type JsonObject, objectOr, textOr } from '../../core/json.js'
import { malformed, Refusal } from '../../core/refusal.js'
import type { Headers } from '../http/channel.js'
import type { A2aRequest } from './bindings/call.js'
import type { Dialect } from './bindings/dialect.js'
import { OPERATIONS } from './bindings/operations.js'

/** As much as servers take in a request's headers. */
const MAX_CREDENTIAL_BYTES = 16 * 1024
const HEADER_VALUE = /^[\t -~\x80-\xff]*$/

/** The configuration that a call registers, then its copy in the .NET SDK's form. */
export function configsInCall(dialect: Dialect, { operation, params }: A2aRequest): JsonObject[] {
  const copy = OPERATIONS[operation] === 'work' ? objectOr(params.configuration).pushNotificationConfig : params.config
  return [dialect.pushConfig(operation, params), dialect.version === '1.0' && copy].filter(isObject)
}

const WRAPPERS = ['pushnotificationconfig', 'config']

/** The items of a reply, which is one configuration or a list of them. */
export const itemsInReply = (result: unknown) =>
  [result, ...arrayOr(result), ...arrayOr(objectOr(result).configs)].filter(isObject)

/** 0.3 and the .NET SDK wrap the configuration in an object that names its task. */
export const configsInItem = (item: JsonObject) =>
  [item, ...Object.keys(item).flatMap((key) => (WRAPPERS.includes(foldKey(key)) ? [item[key]] : []))]
    .filter(isObject)
    .filter(({ url }) => typeof url === 'string')

/** A webhook that the gateway is to call itself, so its credentials must fit in headers. */
export function readWebhook({ url, token, authentication }: JsonObject): Webhook | Refusal {
  const text = writeJson({ url, token: token ?? undefined, authentication: authentication ?? undefined })
  if (text.length - String(url).length > MAX_CREDENTIAL_BYTES) {
    const message = `The webhook's token and authentication are over ${MAX_CREDENTIAL_BYTES} bytes.`
    return new Refusal('too_large', { message })
  }
  const webhook = JSON.parse(text)
  if (webhook.authentication !== undefined && !isObject(webhook.authentication)) {
    return malformed('params', "The webhook's authentication must be an object.")
  }
  const values = [webhook.token, schemeOf(webhook.authentication), webhook.authentication?.credentials]
  return values.every((value) => typeof (value ?? '') === 'string' && HEADER_VALUE.test(value ?? ''))
    ? webhook
    : malformed('params', "The webhook's token, scheme and credentials must be text that an HTTP header can hold.")
}

/** 0.3 lists schemes, and 1.0 has one. */
const schemeOf = ({ scheme, schemes }: JsonObject = {}) => scheme || arrayOr(schemes)[0]

/** What the webhook knows its sender by. */
export function webhookHeaders({ token, authentication }: Webhook): Headers {
  const [scheme, credentials] = [textOr(schemeOf(authentication)), textOr(authentication?.credentials)]
  return {
    ...(token && { 'x-a2a-notification-token': token }),
    ...(scheme && credentials && { authorization: `${scheme} ${credentials}` }),
  }
}

/** A webhook that was registered in version `from`, as a caller of version `to` reads it. */
export function webhookIn({ url, token, authentication }: Webhook, from: A2aVersion, to: A2aVersion): Webhook {
  if (!authentication || from === to) return { url, token, authentication }
  const scheme = schemeOf(authentication)
  const named = to === '1.0' ? { scheme } : { schemes: scheme ? [scheme] : [] }
  return { url, token, authentication: { ...named, credentials: authentication.credentials } }
}
