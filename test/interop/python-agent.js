import { agentCard } from '../support/agent-card.js'
import { isLookup } from '../support/recording.js'
import { Script } from '../support/script.js'

/** Like `startSdkAgent`, on a Python SDK. The script stays here, and the SDK's executor asks it what to publish. */
export async function startPythonAgent(sdk, { protocol, version }, { name, skills, card }) {
  const script = new Script()
  const requests = []
  const open = new Map()
  const own = agentCard({ name, skills, supportedInterfaces: undefined, ...card })
  const { values, cancel } = sdk.bridge.start('serve', { card: own, protocol, version })
  const { urls } = (await values.next()).value

  async function act({ action, request, fields, run, call }) {
    if (action === 'note' && open.has(request)) Object.assign(open.get(request), fields)
    else if (action === 'note') {
      open.set(request, fields)
      if (!isLookup(fields.headers)) requests.push(fields)
    } else {
      const publish = (event) => sdk.bridge.tell({ run, event: sdk.writeEvent(event) })
      if (action === 'cancel') script.cancel(call.taskId, publish)
      else await script.run({ ...call, message: sdk.read(call.message) }, publish)
      sdk.bridge.tell({ run })
    }
  }
  void (async () => {
    for await (const value of values) void act(value)
  })()

  return {
    upstream: { url: urls.JSONRPC, restUrl: urls['HTTP+JSON'], ...(urls.GRPC && { grpcUrl: `http://${urls.GRPC}` }) },
    requests,
    received: script.received,
    behaviours: script.behaviours,
    release: script.release,
    stop: cancel,
  }
}
