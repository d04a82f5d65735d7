import { status } from '@grpc/grpc-js'
import { describe, expect, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { message } from '../support/messages.js'
import { encodeSend, frame, rawGrpc } from '../support/raw-grpc.js'
import { everyProtocol } from '../support/sdk-agent.js'
import { everyBinding, onlyV03, protoMessageV03, rpcSendV03 } from '../support/wire.js'
import { useWorld } from '../support/world.js'

const [both, modern, old, unconfigured] = ['retail/inventory', 'retail/orders', 'retail/helpdesk', 'retail/raw']
const skills = { [both]: 'check-stock', [modern]: 'track-order', [old]: 'ask', [unconfigured]: 'run' }

const world = useWorld({
  agents: {
    [both]: everyBinding,
    [modern]: { protocols: everyProtocol },
    [old]: onlyV03,
    [unconfigured]: everyBinding,
  },
  config({ upstreams }) {
    upstreams[unconfigured] = { url: upstreams[unconfigured].url }
    upstreams[old].grpcUrl = upstreams[both].grpcUrl
  },
})
const caller = () => world.caller('retail/storefront')
const post = (target, path, body, version) =>
  caller().request(`/agents/${target}/${path}`, { body, headers: { 'a2a-version': version } })
const params = (target) => ({ message: message(skills[target]) })

const rpc = (target, version) => post(target, '', envelope('SendMessage', params(target)), version)
const rest = (target, version) => post(target, 'message:send', JSON.stringify(params(target)), version)
const rpcV03 = (target, version) => post(target, '', rpcSendV03(skills[target]), version)
const restV03 = (target, version) =>
  post(target, 'v1/message:send', JSON.stringify({ message: protoMessageV03(skills[target]) }), version)
const grpc = (tenant, version) =>
  rawGrpc(world.url, caller(), 'SendMessage', frame(encodeSend({ tenant, ...params(tenant) })), {
    'a2a-version': version,
  })
const refused = (send, ...args) => world.expectRefusal('bad_request', () => send(...args))
const versionInfo = [expect.objectContaining({ reason: 'VERSION_NOT_SUPPORTED', domain: 'a2a-protocol.org' })]

test.each([undefined, '', '0.3'])('the version %j means 0.3', async (version) => {
  for (const target of [both, old]) {
    expect((await rpcV03(target, version)).json.result.kind).toBe('task')
    expect((await restV03(target, version)).json.task.id).toBe(world.received(target).taskId)
  }
})

test('a version in the query stands in for a missing header, and the agent gets it as a header', async () => {
  expect((await post(both, '?A2A-Version=1.0', envelope('SendMessage', params(both)))).json.result.task).toBeDefined()
  expect(world.agents[both].requests.at(-1)).toMatchObject({ url: '/a2a', headers: { 'a2a-version': '1.0' } })
  expect((await post(both, '?A2A-Version=0.3.0', rpcSendV03('check-stock'), '0.3')).json.result.kind).toBe('task')
  await world.expectRefusal('bad_request', () => post(both, '?A2A-Version=1.0', rpcSendV03('check-stock'), '0.3'))
})

test('the 0.3 gRPC service is a version that is not supported', async () => {
  const body = frame(encodeSend({ tenant: both, ...params(both) }))
  const refusal = await refused(rawGrpc, world.url, caller(), '/a2a.v1.A2AService/SendMessage', body)
  expect(refusal).toMatchObject({ grpcCode: status.FAILED_PRECONDITION, details: versionInfo })
})

test('a method of the other version is unknown', async () => {
  expect((await refused(rpc, both, undefined)).json.error.code).toBe(-32601)
  expect((await refused(rpcV03, both, '1.0')).json.error.code).toBe(-32601)
})

describe.each([
  ['that nobody knows', both, '2.0'],
  ['that is not a version', both, 'latest'],
  ['that the agent does not serve', old, '1.0'],
])('a version %s', (_, target, version) => {
  test('gets -32009 over JSON-RPC', async () => {
    expect((await refused(rpc, target, version)).json).toMatchObject({
      id: 1,
      error: { code: -32009, data: versionInfo },
    })
  })

  test('gets VERSION_NOT_SUPPORTED over HTTP+JSON', async () => {
    const { error } = (await refused(rest, target, version)).json
    expect(error).toMatchObject({ code: 400, status: 'FAILED_PRECONDITION', details: versionInfo })
  })
})

test.each([undefined, '0.3', '2.0'])('the version %j gets FAILED_PRECONDITION over gRPC', async (version) => {
  expect(await refused(grpc, both, version)).toMatchObject({
    grpcCode: status.FAILED_PRECONDITION,
    details: versionInfo,
  })
})

test('0.3 is not translated for an agent that serves only 1.0', async () => {
  expect((await refused(rpcV03, modern)).json.error.code).toBe(-32009)
  expect((await refused(restV03, modern)).json.code).toBe(-32009)
})

test('a binding needs both its address in the configuration and its place on the card', async () => {
  expect((await grpc(both, '1.0')).grpcCode).toBe(status.OK)
  const before = world.requestCount()
  for (const [send, target, version] of [
    [rest, unconfigured, '1.0'],
    [restV03, unconfigured],
    [grpc, unconfigured, '1.0'],
    [grpc, old, '1.0'],
  ]) {
    expect(['bad_request', 'not_found']).toContain((await send(target, version)).reason)
  }
  expect(world.requestCount()).toBe(before)
})

test('a stranger cannot tell from the version error that an agent exists', async () => {
  const send = (name, target) => () => world.caller(name).send(target, message('ask'))
  await world.expectRefusal('unauthenticated', send(undefined, old))
  await world.expectRefusal('not_found', send('acme/buyer', old))
})

test.each([
  [both, ['GRPC 1.0', 'HTTP+JSON 0.3', 'HTTP+JSON 1.0', 'JSONRPC 0.3', 'JSONRPC 1.0']],
  [modern, ['GRPC 1.0', 'HTTP+JSON 1.0', 'JSONRPC 1.0']],
  [old, ['HTTP+JSON 0.3', 'JSONRPC 0.3']],
  [unconfigured, ['JSONRPC 0.3', 'JSONRPC 1.0']],
])('the card of %s offers exactly what is served', async (target, offered) => {
  const { supportedInterfaces } = (await caller().card(target)).json
  expect(supportedInterfaces.map((it) => `${it.protocolBinding} ${it.protocolVersion}`).sort()).toEqual(offered)
})
