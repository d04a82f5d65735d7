import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from '@a2a-js/sdk/client'
import { startSdkAgent } from '../sdk-agent.js'
import { adaptSdkClient } from './sdk-client.js'

/** What a caller knows when it skips discovery, as one that is about to be refused must. */
const knownAddress = (url) => ({
  supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
  capabilities: { streaming: true, pushNotifications: true, extendedAgentCard: true },
})

function connect(caller, url, { discover = false } = {}) {
  let lastResponse
  const fetchImpl = async (...args) => {
    lastResponse = await caller.fetch(...args)
    return lastResponse
  }
  const factory = new ClientFactory({
    transports: [new JsonRpcTransportFactory({ fetchImpl })],
    cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
  })

  function explain(error) {
    // The SDK wraps an error that arrives inside a stream.
    const { name, data } = error.cause?.data ? error.cause : error
    return Object.assign(error, {
      kind: name,
      reason: data?.[0]?.reason?.toLowerCase(),
      details: data,
      status: lastResponse?.status,
      decision: lastResponse?.headers.get('hopward-decision'),
    })
  }

  return adaptSdkClient(
    () => (discover ? factory.createFromUrl(url) : factory.createFromAgentCard(knownAddress(url))),
    explain,
  )
}

export const jsonRpc = { name: '1.0 JSON-RPC', startAgent: startSdkAgent, connect }
