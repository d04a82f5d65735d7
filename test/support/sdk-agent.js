import { createServer } from 'node:http'
import { AgentCard } from '@a2a-js/sdk'
import { DefaultRequestHandler, InMemoryPushNotificationStore, InMemoryTaskStore } from '@a2a-js/sdk/server'
import { agentCardHandler, jsonRpcHandler, UserBuilder } from '@a2a-js/sdk/server/express'
import express from 'express'
import { agentCard } from './agent-card.js'
import { ScriptedExecutor } from './executor.js'
import { listen } from './loopback.js'

// Webhooks are stored and never dialled.
const silentSender = { send: async () => {} }

/**
 * An agent on the official SDK. It trusts every caller and keeps all tasks in one store, so any separation
 * that a test sees is the gateway's. `requests` holds everything that reached it, except fetches of its card.
 */
export async function startSdkAgent({ name, skills, port, card }) {
  const app = express()
  const { origin, stop } = await listen(createServer(app), port)
  const url = `${origin}/a2a`
  const executor = new ScriptedExecutor()
  const requestHandler = new DefaultRequestHandler(
    AgentCard.fromJSON(agentCard({ name, url, skills, ...card })),
    new InMemoryTaskStore(),
    executor,
    undefined,
    new InMemoryPushNotificationStore(),
    silentSender,
  )
  const requests = []

  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }))
  app.use((request, response, next) => {
    request.record = { method: request.method, url: request.url, headers: request.headers, closed: false }
    requests.push(request.record)
    response.on('close', () => Object.assign(request.record, { closed: true }))
    next()
  })
  const keepBody = (request, _response, bytes) => Object.assign(request.record, { text: bytes.toString() })
  app.use(express.json({ limit: '32mb', verify: keepBody }))
  app.use('/a2a', jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }))

  return {
    origin,
    upstream: { url },
    requests,
    received: executor.received,
    behaviours: executor.behaviours,
    release: (taskId) => executor.release(taskId),
    stop,
  }
}
