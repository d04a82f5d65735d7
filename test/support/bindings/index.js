import { jsonRpc } from './json-rpc.js'

/**
 * Every way to reach an agent. Each scenario runs over all of them, and knows nothing of the wire.
 *
 * A binding has a `name`, `startAgent(options)`, and `connect(caller, agentUrl, {discover})`. The client that it gives
 * takes and returns A2A 1.0 JSON, and fails with an error that has `reason`, `decision`, `status` and `kind`.
 */
export const bindings = [jsonRpc]
