import { afterAll, describe, expect, test } from 'vitest'
import { createAuthority } from '../../dist/cli/pki/authority.js'
import { spiffeId } from '../support/company.js'
import { expectNoFailures, serialOf, servedSerial } from '../support/load.js'
import { collect, message } from '../support/messages.js'
import {
  addScanner,
  checkStock,
  createJwtAuthority,
  gatewayId,
  kiosk,
  scanner,
  seenAs,
  svid,
} from '../support/spiffe.js'
import { startTlsAgent } from '../support/tls-agent.js'
import { startWorkloadApi } from '../support/workload-api.js'
import { useWorld } from '../support/world.js'

const partner = createAuthority({ name: 'partner.test' })
const [corpJwt, partnerJwt] = await Promise.all([createJwtAuthority(), createJwtAuthority()])
const ownSvid = (authority, id = gatewayId) => ({ id, ...svid(authority, id, { ips: ['127.0.0.1'] }) })

/** A gateway that has no certificate or bundle of its own, in front of an agent that demands mTLS. */
function useWorkloadApi(edit) {
  const env = {}
  const inventory = spiffeId('retail/inventory')
  const start = (options) =>
    startTlsAgent({ ...options, tls: { ...svid(world.authority, inventory), ca: world.authority.cert } })
  const world = useWorld({
    env,
    policy: addScanner,
    agents: { 'retail/inventory': { start } },
    async config(config) {
      world.svid = ownSvid(createAuthority({ name: 'server', parent: world.authority }))
      world.api = await startWorkloadApi({
        svids: [world.svid],
        bundle: world.authority.cert,
        federated: { 'partner.test': partner.cert },
        jwks: { 'corp.test': [corpJwt.jwk], 'partner.test': [partnerJwt.jwk] },
      })
      delete config.tls
      delete config.trustDomains
      Object.assign(config, { workloadApi: { socket: world.api.socket }, jwtSvids: {} })
      config.upstreams['retail/inventory'].tls = { spiffeId: inventory }
      edit?.(config, env)
    },
  })
  afterAll(() => world.api.stop())
  return world
}

async function rotate(world, tell = () => {}) {
  const next = ownSvid(world.authority)
  world.api.update({ svids: [next] })
  await tell()
  await expect.poll(() => servedSerial(world), { interval: 100 }).toBe(serialOf(next))
  return next
}

describe('a gateway on the Workload API', () => {
  const world = useWorkloadApi()
  const holder = (certificate) => world.caller(undefined, { certificate })
  const bearer = (authority, sub) => world.caller(undefined, { token: authority.sign({ sub, aud: world.url }) })
  const refuses = (caller) => world.expectRefusal('unauthenticated', () => checkStock(caller))
  const ready = async () => (await world.gateway.admin('/readyz')).status
  const lastClient = () => world.agents['retail/inventory'].clients.at(-1).serialNumber

  test('shows its SVID to callers and to agents', async () => {
    expect(await servedSerial(world)).toBe(serialOf(world.svid))
    expect(await seenAs(world, world.caller('retail/kiosk'))).toBe('retail/kiosk')
    expect(lastClient()).toBe(serialOf(world.svid))
    expect(await ready()).toBe(200)
  })

  test('trusts a federated domain for its own IDs only', async () => {
    expect(await seenAs(world, holder(svid(partner, scanner)))).toBe('retail/scanner')
    await refuses(holder(svid(partner, kiosk)))
    await refuses(holder(svid(world.authority, scanner)))
  })

  test("checks JWT-SVIDs against each domain's keys", async () => {
    await expect.poll(() => seenAs(world, bearer(corpJwt, kiosk))).toBe('retail/kiosk')
    expect(await seenAs(world, bearer(partnerJwt, scanner))).toBe('retail/scanner')
    await refuses(bearer(partnerJwt, kiosk))
  })

  test('takes new SVIDs and a new root under load, with no failed request', async () => {
    const kept = world.caller('retail/kiosk')
    const fresh = () => checkStock(world.caller('retail/kiosk'), { headers: { connection: 'close' } })
    const nextRoot = createAuthority({ name: 'corp.test, next' })
    await expectNoFailures([() => checkStock(kept), () => checkStock(kept), fresh], async (moreCalls) => {
      for (const bundle of [
        world.authority.cert,
        nextRoot.cert + world.authority.cert,
        world.authority.cert + nextRoot.cert,
      ]) {
        world.api.update({ bundle })
        world.svid = await rotate(world)
        await moreCalls()
      }
    })
    expect(await seenAs(world, holder(svid(nextRoot, kiosk)))).toBe('retail/kiosk')
    world.agents['retail/inventory'].disconnect()
    await expect.poll(() => seenAs(world, kept)).toBe('retail/kiosk')
    expect(lastClient()).toBe(serialOf(world.svid))
  })

  test('drops a domain that a message leaves out, on open connections and streams too', async () => {
    const certificate = svid(partner, scanner)
    const caller = holder(certificate)
    expect(await seenAs(world, caller)).toBe('retail/scanner')
    const events = world
      .client(undefined, 'retail/inventory', { certificate })
      .stream(message('check-stock', { text: 'hold' }))
    await events.next()

    world.api.update({ federated: {}, jwks: { 'corp.test': [corpJwt.jwk] } })
    await expect(collect(events)).rejects.toMatchObject({ reason: 'unauthenticated' })
    await refuses(caller)
    await expect.poll(() => seenAs(world, bearer(partnerJwt, scanner))).toBe('unauthenticated')
  })

  test('asks again when a stream ends', async () => {
    world.api.endStreams()
    await rotate(world)
  })

  test('keeps serving while the API is away, and catches up when it returns', async () => {
    await expectNoFailures([() => checkStock(world.caller('retail/kiosk'))], async (moreCalls) => {
      world.api.down()
      await moreCalls()
      expect(await ready()).toBe(200)
      await rotate(world, world.api.up)
    })
  })

  test('keeps its SVID through a message that it cannot use', async () => {
    await expect.poll(() => world.api.openStreams()).toHaveLength(2)
    await expectNoFailures([() => checkStock(world.caller('retail/kiosk'))], async (moreCalls) => {
      world.api.update({ svids: [{ ...ownSvid(world.authority), key: ownSvid(world.authority).key }] })
      await moreCalls()
      world.api.sendBytes(Buffer.from([0x0a, 0x7f, 0x01]))
      await moreCalls()
      await rotate(world)
    })
  })

  test('serves nobody once its identity is withdrawn, until it is granted again', async () => {
    const callers = [world.caller('retail/kiosk'), bearer(corpJwt, kiosk)]
    for (const caller of callers) await expect.poll(() => seenAs(world, caller)).toBe('retail/kiosk')

    world.api.update({ denied: true })
    await expect.poll(ready).toBe(503)
    const before = world.requestCount()
    for (const caller of callers)
      expect(await seenAs(world, caller).catch(() => 'no connection')).not.toBe('retail/kiosk')
    await expect(servedSerial(world)).rejects.toThrow()
    expect(world.requestCount()).toBe(before)

    world.api.update({ denied: false })
    await expect.poll(ready).toBe(200)
    await expect.poll(() => seenAs(world, world.caller('retail/kiosk'))).toBe('retail/kiosk')
  })
})

describe('start-up', () => {
  const world = useWorkloadApi((config, env) => {
    config.workloadApi = { spiffeId: gatewayId }
    env.SPIFFE_ENDPOINT_SOCKET = world.api.socket
    world.api.update({ svids: [ownSvid(world.authority, spiffeId('edge/other')), world.svid] })
  })

  test('finds the socket in the environment, and picks the named SVID', async () => {
    expect(await servedSerial(world)).toBe(serialOf(world.svid))
  })

  test('waits for the first SVID', async () => {
    await world.gateway.stop()
    await expect.poll(() => world.api.openStreams()).toEqual([])
    world.api.update({ svids: undefined })
    const started = world.restart()
    await expect.poll(() => world.api.openStreams()).toContain('FetchX509SVID')
    await expect(servedSerial(world)).rejects.toMatchObject({ code: 'ECONNREFUSED' })

    world.api.update({ svids: [world.svid] })
    await started
    expect(await seenAs(world, world.caller('retail/kiosk'))).toBe('retail/kiosk')
  })

  test('gives up the named SVID when a message leaves it out, and takes no other', async () => {
    const ready = async () => (await world.gateway.admin('/readyz')).status
    world.api.update({ svids: [ownSvid(world.authority, spiffeId('edge/other'))] })
    await expect.poll(ready).toBe(503)
    await expect(servedSerial(world)).rejects.toThrow()
    world.api.update({ svids: [world.svid] })
    await expect.poll(ready).toBe(200)
  })

  test('leaves no stream that holds up a shutdown', async () => {
    expect(await world.gateway.stop('SIGTERM')).toBe(0)
  })
})

describe('a mesh listener whose bundles come from the Workload API', () => {
  const world = useWorld({
    mesh: { header: 'nginx', trustDomains: ['corp.test', 'partner.test'] },
    policy: addScanner,
    async config(config) {
      const federated = { 'partner.test': partner.cert }
      world.api = await startWorkloadApi({ svids: [ownSvid(world.authority)], bundle: world.authority.cert, federated })
      delete config.trustDomains
      config.workloadApi = { socket: world.api.socket }
    },
  })
  afterAll(() => world.api.stop())
  const holder = (authority, id) => world.caller(undefined, { certificate: svid(authority, id) })

  test("does not fall back to the proxy's word for a domain that was withdrawn", async () => {
    expect(await seenAs(world, holder(partner, scanner))).toBe('retail/scanner')
    world.api.update({ federated: {} })
    await expect.poll(() => seenAs(world, holder(partner, scanner)), { interval: 200 }).toBe('unauthenticated')
  })

  test('nor for one withdrawn before anyone called', async () => {
    world.api.update({ federated: { 'partner.test': partner.cert } })
    await world.restart()
    const reloads = () => world.gateway.metric('hopward_reloads_total', { what: 'workload API' })
    const before = await reloads()
    world.api.update({ federated: {} })
    await expect.poll(reloads).toBeGreaterThan(before)
    await world.expectRefusal('unauthenticated', () => checkStock(holder(partner, scanner)))
  })

  test('nor once its own identity is withdrawn', async () => {
    const forged = holder(partner, kiosk)
    await world.expectRefusal('unauthenticated', () => checkStock(forged))
    world.api.update({ denied: true })
    await expect.poll(async () => (await world.gateway.admin('/readyz')).status).toBe(503)
    const before = world.requestCount()
    expect(await seenAs(world, forged)).toMatch(/^(unauthenticated|unavailable)$/)
    expect(world.requestCount()).toBe(before)
  })
})
