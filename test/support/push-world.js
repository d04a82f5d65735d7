import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { afterAll, beforeAll, expect, vi } from 'vitest'
import { grpc, jsonRpc, jsonRpcV03, rest, restV03 } from './bindings/index.js'
import { service } from './company.js'
import { listen } from './loopback.js'
import { message } from './messages.js'
import { outboundEntry } from './outbound.js'
import { addPeople, PORTAL } from './people-world.js'
import { everyProtocol, startSdkAgent } from './sdk-agent.js'
import { startSdkAgentV03 } from './sdk-agent-v03.js'

export const CALLER = 'retail/storefront'
/** On the 1.x SDK, and on the 0.3 SDK. Each calls webhooks with its SDK's own sender. */
export const [AGENT, OLD_AGENT] = ['retail/reports', 'retail/old-reports']

export const ways = [
  ...[jsonRpc, rest, grpc].map((binding) => ({ name: binding.name, binding, agent: AGENT })),
  ...[jsonRpcV03, restV03].map((binding) => ({ name: binding.name, binding, agent: OLD_AGENT })),
]

/** A server of webhooks on loopback. */
export function useWebhooks() {
  const hooks = new Map()
  let server
  beforeAll(async () => {
    // The SDKs' senders log every notification.
    for (const level of ['info', 'error']) vi.spyOn(console, level).mockImplementation(() => {})
    const receive = async (request, response) => {
      const hook = hooks.get(request.url)
      hook.got.push({ headers: request.headers, body: await text(request) })
      hook.answer(response)
    }
    server = await listen(createServer(receive))
  })
  afterAll(() => server.stop())
  return {
    base: () => `${server.origin}/hooks/`,
    create(answer = (response) => response.end()) {
      const path = `/hooks/${randomUUID()}`
      const bodies = () => hook.got.map(({ body }) => body).join('\n')
      const hook = {
        url: server.origin + path,
        got: [],
        answer,
        bodies,
        sees: (pattern) => expect.poll(bodies).toMatch(pattern),
      }
      hooks.set(path, hook)
      return hook
    },
  }
}

/** A world's options, for callers that may register these `webhooks`. */
export const pushOptions = (webhooks) => ({
  agents: {
    [AGENT]: { start: startSdkAgent, protocols: everyProtocol, legacy: true, pushes: true },
    [OLD_AGENT]: { start: startSdkAgentV03, protocols: ['JSONRPC', 'HTTP+JSON'], pushes: true },
  },
  policy(policy) {
    addPeople(policy)
    for (const name of [AGENT, OLD_AGENT]) policy.agents[name] = service(name, { write: {} })
    for (const name of [CALLER, PORTAL, 'retail/orders']) policy.agents[name].webhooks = [webhooks.base()]
    policy.agents['retail/orders'].skills['place-order'].mayCall.push(AGENT)
  },
})

/** For a world's `config`. */
export async function withListeners(config, world) {
  config.outbound = {}
  for (const name of [AGENT, OLD_AGENT]) config.outbound[name] = await outboundEntry(world, name)
}

export const connect = (world, { binding = jsonRpc, agent = AGENT, caller = CALLER, ...options } = {}) =>
  binding.connect(world.caller(caller, options), `${world.url}/agents/${agent}/`)

/** Starts a task that works until the agent's `release`, with a webhook inside the send if one is given. */
export const startTask = (client, webhook, fields) =>
  client.send(message('write', { text: 'hold', ...fields }), {
    returnImmediately: true,
    taskPushNotificationConfig: webhook,
  })

export const denyAll = (policy) => {
  policy.deny.stop = { from: [CALLER], to: [AGENT, OLD_AGENT] }
}

/** A task's push configurations as the agent has them, asked of the agent itself. */
export async function heldBy(world, agent, task) {
  const body = JSON.stringify({
    jsonrpc: '2.0',
    id: 1,
    method: 'tasks/pushNotificationConfig/list',
    params: { id: task },
  })
  const headers = { 'content-type': 'application/json' }
  const { result } = await (await fetch(world.agents[agent].upstream.url, { method: 'POST', headers, body })).json()
  return result.map((one) => one.pushNotificationConfig)
}
