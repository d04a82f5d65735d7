import { grpc, jsonRpc, rest } from './v1.js'
import { jsonRpcV03, restV03 } from './v03.js'

/**
 * Every way to reach an agent. Each scenario runs over all of them, and knows nothing of the wire.
 *
 * A binding has a `name`, `startAgent(options)`, and `connect(caller, agentUrl, {discover})`. The client that it gives
 * takes and returns A2A 1.0 JSON, and fails with an error that has `reason`, `decision`, `details`, `kind` (the SDK's
 * class), and `status` or `grpcCode`. `address(agentUrl)` is what a card gives for it. `features` may hold:
 *
 *   listTasks          the operation exists
 *   referenceTaskIds   a message can refer to other tasks
 *   inlineWebhookTask  a webhook inside a send has a task id of its own
 *   subscribeError     the SDK's server refuses a subscription to a finished task, with the binding's `subscribeError`
 *   subscribeSnapshot  the SDK's server starts a subscription with the task as it is
 *   listWebhooks       the SDK's server both lists and deletes webhooks
 *   cancelEvent        the SDK's server tells subscribers of a cancel
 *   checksMessageId    the SDK's server refuses an empty message id
 *   readsInlineWebhook a webhook that came inside a send can be read back
 *   errorKinds         the SDK's client tells A2A's errors apart
 *   agentErrorKinds    it does so for the errors that its server writes
 *
 * test/interop names a module with other bindings.
 */
export const bindings = process.env.HOPWARD_TEST_BINDINGS
  ? (await import(process.env.HOPWARD_TEST_BINDINGS)).bindings
  : [jsonRpc, rest, grpc, jsonRpcV03, restV03]

export const bindingsWith = (feature) => bindings.filter(({ features }) => features.includes(feature))

export { grpc, jsonRpc, jsonRpcV03, rest, restV03 }
