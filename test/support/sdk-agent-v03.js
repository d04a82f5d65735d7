import { createServer } from 'node:http'
import { DefaultRequestHandler, InMemoryPushNotificationStore, InMemoryTaskStore } from 'a2a-sdk-v03/server'
import { agentCardHandler, jsonRpcHandler, restHandler } from 'a2a-sdk-v03/server/express'
import express from 'express'
import { agentCard } from './agent-card.js'
import { executorV03 } from './executor.js'
import { listen } from './loopback.js'
import { recordInto } from './recording.js'
import { Script } from './script.js'
import { silentSender } from './sdk-agent.js'

const userBuilder = async ({ headers }) => ({ isAuthenticated: false, userName: '', headers })

/** Like `startSdkAgent`, on the official 0.3 SDK. */
export async function startSdkAgentV03({ name, skills, card, pushes, protocols = ['JSONRPC'] }) {
  const app = express()
  const { origin, stop } = await listen(createServer(app))
  const urls = { JSONRPC: `${origin}/a2a`, 'HTTP+JSON': `${origin}/rest` }
  const endpoints = {
    supportedInterfaces: undefined,
    protocolVersion: '0.3.0',
    url: urls[protocols[0]],
    preferredTransport: protocols[0],
    additionalInterfaces: protocols.map((transport) => ({ transport, url: urls[transport] })),
  }
  const script = new Script()
  const requestHandler = new DefaultRequestHandler(
    { ...agentCard({ name, skills }), ...endpoints, ...card },
    new InMemoryTaskStore(),
    executorV03(script),
    undefined,
    new InMemoryPushNotificationStore(),
    pushes ? undefined : silentSender,
  )
  const requests = []

  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }))
  app.use(recordInto(requests))
  app.use('/a2a', jsonRpcHandler({ requestHandler, userBuilder }))
  app.use('/rest', restHandler({ requestHandler, userBuilder }))

  return {
    origin,
    upstream: { url: urls.JSONRPC, ...(protocols.includes('HTTP+JSON') && { restUrl: urls['HTTP+JSON'] }) },
    requests,
    received: script.received,
    behaviours: script.behaviours,
    release: script.release,
    stop,
  }
}
