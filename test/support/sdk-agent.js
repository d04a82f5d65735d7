import { createServer } from 'node:http'
import { promisify } from 'node:util'
import { AgentCard } from '@a2a-js/sdk'
import { DefaultRequestHandler, InMemoryPushNotificationStore, InMemoryTaskStore } from '@a2a-js/sdk/server'
import { agentCardHandler, jsonRpcHandler, restHandler, UserBuilder } from '@a2a-js/sdk/server/express'
import { A2AService, grpcService } from '@a2a-js/sdk/server/grpc'
import { Server, ServerCredentials } from '@grpc/grpc-js'
import express from 'express'
import { agentCard } from './agent-card.js'
import { executor } from './executor.js'
import { listen } from './loopback.js'
import { recordBody, recordCalls, recordInto } from './recording.js'
import { Script } from './script.js'

/** Webhooks are stored and never dialled. */
export const silentSender = { send: async () => {} }

export const everyProtocol = ['JSONRPC', 'HTTP+JSON', 'GRPC']

async function listenForGrpc() {
  const server = new Server({ 'grpc.max_receive_message_length': -1 })
  const port = await promisify(server.bindAsync).call(server, '127.0.0.1:0', ServerCredentials.createInsecure())
  return { server, address: `127.0.0.1:${port}` }
}

/**
 * An agent on the official 1.x SDK. It trusts every caller and keeps all tasks in one store, so any separation
 * that a test sees is the gateway's. `requests` holds everything that reached it, except fetches of its card.
 * Its card lists `protocols` in 1.0, and with `legacy` those over HTTP in 0.3 as well. With `pushes`, the SDK's
 * own sender calls webhooks.
 */
export async function startSdkAgent({ name, skills, port, card, pushes, protocols = ['JSONRPC'], legacy = false }) {
  const app = express()
  const http = await listen(createServer(app), port)
  const grpc = protocols.includes('GRPC') ? await listenForGrpc() : undefined
  const urls = { JSONRPC: `${http.origin}/a2a`, 'HTTP+JSON': `${http.origin}/rest`, GRPC: grpc?.address }
  const supportedInterfaces = protocols.flatMap((protocolBinding) =>
    (legacy && protocolBinding !== 'GRPC' ? ['1.0', '0.3'] : ['1.0']).map((protocolVersion) => ({
      url: urls[protocolBinding],
      protocolBinding,
      protocolVersion,
    })),
  )
  const script = new Script()
  const requestHandler = new DefaultRequestHandler(
    AgentCard.fromJSON(agentCard({ name, skills, supportedInterfaces, ...card })),
    new InMemoryTaskStore(),
    executor(script),
    undefined,
    new InMemoryPushNotificationStore(),
    pushes ? undefined : silentSender,
  )
  const requests = []
  const legacyCompat = { enabled: legacy }
  const options = { requestHandler, userBuilder: UserBuilder.noAuthentication, legacyCompat }

  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler, legacyCompat }))
  app.use(recordInto(requests), recordBody)
  app.use('/a2a', jsonRpcHandler(options))
  app.use('/rest', restHandler(options))
  grpc?.server.addService(...recordCalls(A2AService, grpcService(options), requests))

  return {
    origin: http.origin,
    upstream: {
      url: urls.JSONRPC,
      ...(protocols.includes('HTTP+JSON') && { restUrl: urls['HTTP+JSON'] }),
      ...(grpc && { grpcUrl: `http://${grpc.address}` }),
    },
    requests,
    received: script.received,
    behaviours: script.behaviours,
    release: script.release,
    stop() {
      grpc?.server.forceShutdown()
      return http.stop()
    },
  }
}
