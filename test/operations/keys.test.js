import { copyFileSync, readFileSync, statSync } from 'node:fs'
import { createLocalJWKSet, decodeProtectedHeader, jwtVerify } from 'jose'
import { expect, test } from 'vitest'
import { trustGateway } from '../../dist/agent/index.js'
import { envelope } from '../support/caller.js'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { expectNoFailures } from '../support/load.js'
import { message } from '../support/messages.js'
import { shareKeys, startReplica } from '../support/replicas.js'
import { useWorld } from '../support/world.js'

const world = useWorld({ config: shareKeys })
const keysIn = (name) => JSON.parse(readFileSync(world.path(name), 'utf8')).keys
const kidsIn = (name) => keysIn(name).map(({ kid }) => kid)
const jwksOf = async (at) => (await at.caller().request('/.well-known/jwks.json')).json
const servedKids = async (at) => (await jwksOf(at)).keys.map(({ kid }) => kid).sort()
const startOrder = (at) => walk(at, ['retail/storefront', 'retail/orders/place-order'])
const reserve = (at, ticket) => at.caller('retail/orders', { ticket }).send('retail/inventory', message('reserve'))
const signerOf = ({ headers }) => decodeProtectedHeader(headers['hopward-identity']).kid

async function rotate(name, ...flags) {
  expect(await hopward(['keys', 'rotate', '--file', world.path(name), ...flags])).toMatchObject({ code: 0 })
}

function withOwnCopy(name) {
  copyFileSync(world.path('keys.json'), world.path(name))
  return startReplica(world, (config) => Object.assign(config, { keys: name }))
}

test('a new key set is private, and is never made over another', async () => {
  const make = () => hopward(['keys', 'new', '--out', world.path('new.json')])
  expect((await make()).code).toBe(0)
  const keys = keysIn('new.json')
  expect((await make()).stderr).toContain('already exists')
  expect(keysIn('new.json')).toEqual(keys)
  await rotate('new.json')
  expect(statSync(world.path('new.json')).mode & 0o777).toBe(0o600)
})

test('a rotation drops only keys that were replaced longer ago than --keep', async () => {
  const [key] = keysIn('keys.json')
  const daysAgo = (days) => ({ ...key, kid: `d${days}`, activeFrom: new Date(Date.now() - days * 864e5).toISOString() })
  world.write('aged.json', JSON.stringify({ version: 1, keys: [90, 30, 3].map(daysAgo) }))
  await rotate('aged.json')
  expect(kidsIn('aged.json')).toEqual(['d30', 'd3', expect.any(String)])
  await rotate('aged.json', '--keep', '2d', '--after', '1h')
  expect(kidsIn('aged.json')).toEqual(['d3', expect.any(String), expect.any(String)])
})

test('a rotation leaves a file that is no key set as it is', async () => {
  const file = world.write('other.json', '{"secret": hunter2')
  const { stderr } = await hopward(['keys', 'rotate', '--file', file])
  expect(stderr).toContain('is not a version 1 key set')
  expect(stderr).not.toContain('hunter2')
  expect(readFileSync(file, 'utf8')).toBe('{"secret": hunter2')
})

test('no request fails while a rotation rolls over two gateways', async () => {
  const [early, late] = [await withOwnCopy('early.json'), await withOwnCopy('late.json')]
  const before = await startOrder(early)
  const across = (from, to) => async () => reserve(to, (await startOrder(from)).ticket)
  const deliver = (keys, name) => world.write(name, JSON.stringify({ version: 1, keys }))

  await expectNoFailures([across(early, late), across(late, early)], async (moreCalls) => {
    await rotate('early.json')
    await expect.poll(() => servedKids(early)).toHaveLength(2)
    await moreCalls()
    expect(signerOf(await startOrder(early))).toBe(signerOf(before))
    const [old, added] = keysIn('early.json')
    deliver([old, added], 'late.json')
    await expect.poll(() => servedKids(late)).toHaveLength(2)

    // Stands in for the wait, with one gateway's clock ahead of the other's.
    deliver([old, { ...added, activeFrom: new Date(Date.now() + 60_000).toISOString() }], 'early.json')
    await early.gateway.pollFiles()
    await moreCalls()
    await early.gateway.setClockAhead(60_000)
    await expect.poll(async () => signerOf(await startOrder(early))).toBe(added.kid)
  })

  const { headers } = await startOrder(early)
  await jwtVerify(headers['hopward-identity'], createLocalJWKSet(await jwksOf(late)))
  expect((await reserve(early, before.ticket)).status).toBe(200)
})

test('a leaked key set is replaced at once, which ends chains and keeps owners', async () => {
  const replica = await withOwnCopy('leaked.json')
  const before = await startOrder(replica)
  await rotate('leaked.json', '--after', '0s', '--keep', '0s')
  expect(kidsIn('leaked.json')).toHaveLength(1)
  await expect.poll(() => servedKids(replica)).toEqual(kidsIn('leaked.json'))

  await replica.expectRefusal('chain_invalid', () => reserve(replica, before.ticket))
  expect([signerOf(await startOrder(replica))]).toEqual(kidsIn('leaked.json'))
  expect((await replica.client('retail/storefront', 'retail/orders').getTask(before.taskId)).id).toBe(before.taskId)
})

const inventorySidecar = (fields) =>
  startReplica(world, (config, publicUrl) => {
    const upstreams = { 'retail/inventory': { ...config.upstreams['retail/inventory'], path: '/' } }
    Object.assign(config, { publicUrl, upstreams }, fields)
  })

async function callSidecar(sidecar, peers, skill) {
  const { fetch } = world.caller('retail/orders')
  const withHeaders = (url, init) => fetch(url, { ...init, headers: Object.fromEntries(new Headers(init?.headers)) })
  const gateway = trustGateway({ publicUrl: world.url, agent: 'retail/orders', fetch: withHeaders, peers })
  const call = await gateway.verify(world.received('retail/orders').headers)
  const { status, headers } = await call.fetch(`${sidecar.url}/`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'a2a-version': '1.0' },
    body: envelope('SendMessage', { message: message(skill) }),
  })
  return { status, reason: headers.get('hopward-reason'), decision: headers.get('hopward-decision') }
}

test('a chain crosses to a sidecar that is a peer and shares the key set, and is judged there', async () => {
  const sidecar = await inventorySidecar()
  const first = await startOrder(world)
  const reply = await callSidecar(sidecar, [sidecar.url], 'reserve')
  expect(await world.audit.find(reply.decision)).toMatchObject({
    decision: 'allow',
    hop: 2,
    chain: ['retail/storefront', 'retail/orders'],
    chainId: first.message.metadata.hopward.chainId,
  })
  await world.expectRefusal('not_delegable', () => callSidecar(sidecar, [sidecar.url], 'check-stock'))
  await world.expectRefusal('chain_required', () => callSidecar(sidecar, [], 'reserve'))
})

test('a sidecar with keys of its own refuses the ticket', async () => {
  const sidecar = await inventorySidecar({ keys: undefined })
  await startOrder(world)
  await world.expectRefusal('chain_invalid', () => callSidecar(sidecar, [sidecar.url], 'reserve'))
})

test('a peer must use https', () => {
  const options = { publicUrl: world.url, agent: 'retail/orders', peers: ['http://sidecar.test'] }
  expect(() => trustGateway(options)).toThrow(/peers must use https/)
})
