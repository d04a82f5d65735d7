import { grpc, jsonRpc, rest } from '../support/bindings/v1.js'
import { jsonRpcV03, restV03 } from '../support/bindings/v03.js'
import { eventToV03, fromV03 } from '../support/v03-json.js'
import { pythonBridge } from './bridge.js'
import { startPythonAgent } from './python-agent.js'
import { adaptV1, adaptV03, pythonCalls } from './python-client.js'

const same = (value) => value
const V1 = { name: '1.x', bridge: pythonBridge('PYTHON_A2A_1', 'sdk_1'), adapt: adaptV1, read: same, writeEvent: same }
const V03 = {
  name: '0.3',
  bridge: pythonBridge('PYTHON_A2A_03', 'sdk_0_3'),
  adapt: adaptV03,
  read: fromV03,
  writeEvent: eventToV03,
}

/** `like` is the TypeScript SDK's binding for the same wire. The pair `lacks` features even without the gateway. */
function pair(client, server, like, protocol, lacks = []) {
  const wire = { protocol, version: like.name.slice(0, 3) }
  // Where Python's client cannot list or delete webhooks, TypeScript's does it.
  const borrows = client === V03 || like === restV03
  return {
    ...like,
    name: `${like.name}, Python ${client.name} to ${server.name}`,
    features: like.features.filter((feature) => !lacks.includes(feature)),
    subscribeError: 'InvalidParamsError',
    startAgent: (options) => startPythonAgent(server, wire, options),
    connect(caller, url, { discover } = {}) {
      const { listWebhooks, deleteWebhook } = like.connect(caller, url)
      const python = client.adapt(pythonCalls(client, wire, caller, url, discover))
      return borrows ? { ...python, listWebhooks, deleteWebhook } : python
    },
  }
}

const V03_SERVER = ['subscribeSnapshot', 'cancelEvent', 'checksMessageId']
/** Neither server deletes a webhook there, or names its errors. */
const V03_REST = ['listWebhooks', 'agentErrorKinds']

export const bindings = [
  pair(V1, V1, jsonRpc, 'JSONRPC'),
  pair(V1, V1, rest, 'HTTP+JSON'),
  pair(V1, V1, grpc, 'GRPC'),
  pair(V03, V03, jsonRpcV03, 'JSONRPC', V03_SERVER),
  pair(V03, V03, restV03, 'HTTP+JSON', [...V03_SERVER, ...V03_REST, 'errorKinds']),
  pair(V1, V03, jsonRpcV03, 'JSONRPC', V03_SERVER),
  pair(V1, V03, restV03, 'HTTP+JSON', [...V03_SERVER, ...V03_REST]),
  pair(V03, V1, jsonRpcV03, 'JSONRPC', ['agentErrorKinds']),
  pair(V03, V1, restV03, 'HTTP+JSON', [...V03_REST, 'errorKinds', 'readsInlineWebhook']),
]
