import {
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from '@a2a-js/sdk/client'
import { GrpcTransportFactory } from '@a2a-js/sdk/client/grpc'
import { channelCredentials, watchGrpc } from '../grpc.js'
import { remembered } from '../remembered.js'
import { startSdkAgent } from '../sdk-agent.js'
import { USUAL_FEATURES } from './features.js'
import { adaptSdkClient } from './sdk-client.js'
import { watchHttp } from './sessions.js'

/** Without discovery the client is handed the address, as a caller that is about to be refused must be. */
function createClient(transport, { caller, url, discover }, endpoint) {
  const cardResolver = new DefaultAgentCardResolver({ fetchImpl: caller.fetch })
  const factory = new ClientFactory({ transports: [transport], cardResolver })
  if (discover) return factory.createFromUrl(url)
  return factory.createFromAgentCard({
    supportedInterfaces: [{ ...endpoint, protocolBinding: transport.protocolName, protocolVersion: '1.0' }],
    capabilities: { streaming: true, pushNotifications: true, extendedAgentCard: true },
  })
}

const binding = (name, protocol, fields) => ({
  name,
  features: [...USUAL_FEATURES, 'listTasks', 'referenceTaskIds', 'inlineWebhookTask', 'subscribeError'],
  subscribeError: 'UnsupportedOperationError',
  startAgent: (options) => startSdkAgent({ protocols: [protocol], ...options }),
  ...fields,
})

const overHttp = (Factory) => ({
  address: (url) => url.slice(0, -1),
  connect: (caller, url, { discover } = {}) =>
    adaptSdkClient(() => {
      const { fetchImpl, explain } = watchHttp(caller.fetch)
      return { client: createClient(new Factory({ fetchImpl }), { caller, url, discover }, { url }), explain }
    }),
})

/** grpc-js shares a connection among clients that hold the very same credentials. */
const channels = new WeakMap()

const overGrpc = {
  address: (url) => new URL(url).host,
  /** Also takes a `deadline`. */
  connect(caller, url, { discover, deadline } = {}) {
    const { host, pathname } = new URL(url)
    const endpoint = { url: host, tenant: pathname.slice('/agents/'.length, -1) }
    const grpcChannelCredentials = remembered(channels, caller.tls, () => channelCredentials(caller.tls))
    return adaptSdkClient(() => {
      let headers
      const { interceptor, explain } = watchGrpc(() => headers)
      const grpcCallOptions = { interceptors: [interceptor], ...(deadline && { deadline }) }
      const transport = new GrpcTransportFactory({ grpcChannelCredentials, grpcCallOptions })
      const client = caller.headers().then((own) => {
        headers = own
        return createClient(transport, { caller, url, discover }, endpoint)
      })
      return { client, explain }
    })
  },
}

export const jsonRpc = binding('1.0 JSON-RPC', 'JSONRPC', overHttp(JsonRpcTransportFactory))
export const rest = binding('1.0 HTTP+JSON', 'HTTP+JSON', overHttp(RestTransportFactory))
export const grpc = binding('1.0 gRPC', 'GRPC', overGrpc)
