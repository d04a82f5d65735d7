import { once } from 'node:events'
import { cpSync, rmSync } from 'node:fs'
import { describe, expect, onTestFinished, test } from 'vitest'
import { loadConfig } from '../../dist/config/load.js'
import { openStore } from '../../dist/store/open.js'
import { createClient } from '../../dist/store/redis-client.js'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { rawMcp, SESSION_ERA } from '../support/mcp-raw.js'
import { STOCK, useMcpWorld, WITH_SESSIONS } from '../support/mcp-world.js'
import { hold, message, stateOf } from '../support/messages.js'
import { shareKeys, startReplica } from '../support/replicas.js'
import { stall } from '../support/stall.js'
import { newServer, REDIS, useValkey, VALKEY } from '../support/valkey.js'

const inventory = (at) => at.client('retail/storefront', 'retail/inventory')
const checkStock = (at) => at.caller('retail/storefront').send('retail/inventory', message('check-stock'))
const reserve = (at, ticket) => at.caller('retail/orders', { ticket }).send('retail/inventory', message('reserve'))
const startOrder = (at) => walk(at, ['retail/storefront', 'retail/orders/place-order'])
const logged = (at, text) => at.gateway.logs.filter((log) => JSON.stringify(log).includes(text))
async function readiness(at) {
  const reply = await at.gateway.admin('/readyz')
  return [reply.status, await reply.text()]
}
const LOST = 'the store has lost data'

describe.each([
  ['Valkey', VALKEY],
  ['Redis', REDIS],
])('%s', (name, program) => {
  const server = useValkey({ program })
  const world = useMcpWorld(WITH_SESSIONS, async (config) => {
    await shareKeys(config, world)
    config.store = { url: server.url }
  })
  const set = (...words) => server.admin.config('SET', ...words)
  const untilUp = (at, up = 1) => expect.poll(() => at.gateway.metric('hopward_store_up')).toBe(up)
  const run = (...args) => hopward([...args, '-c', world.path('gateway.yaml')])

  test('is the program that it is said to be', async () => {
    expect((await server.admin.info('server')).includes('valkey_version')).toBe(name === 'Valkey')
  })

  test('a server that quotes the login back does not put the password in the log or in /readyz', async () => {
    const quoting = await newServer({ program, extra: ['rename-command AUTH ""', 'rename-command HELLO ""'] })
    onTestFinished(() => quoting.remove())
    await quoting.start()
    quoting.admin.on('error', () => {})
    const store = { url: quoting.url, password: 'open-sesame' }
    const refused = await startReplica(world, (config) => Object.assign(config, { store }))
    const [status, body] = await readiness(refused)
    expect([status, body]).toEqual([503, expect.stringMatching(/^not serving\nthe store is down: .*unknown command/)])
    expect(body + JSON.stringify(refused.gateway.logs)).not.toContain(store.password)
  })

  describe('when full', () => {
    test('refuses new work before the agent, and lets reads, stops and answers through', async () => {
      const rateLimits = { all: { from: ['*'], requests: 1000 } }
      await world.withPolicy((policy) => Object.assign(policy, { rateLimits }))
      const { id, events } = await hold(inventory(world))
      onTestFinished(() => void events.return())
      const { ticket } = await startOrder(world)
      const { chainId } = world.received('retail/orders').message.metadata.hopward
      const tools = await world.ready('retail/inventory', {
        ticket: await world.ticketFor('acme/buyer', 'check-stock'),
      })
      const arrived = new Promise((resolve) => world.agents['retail/raw'].answerNext(resolve))
      const slow = world.caller('retail/kiosk').send('retail/raw', message('run'))
      const { result } = await arrived
      expect((await run('store', 'export', '--out', world.path('before.jsonl'))).code).toBe(0)

      await set('maxmemory', 1)
      onTestFinished(() => set('maxmemory', 0))
      for (const call of [() => checkStock(world), () => reserve(world, ticket), () => world.mcp('retail/storefront')])
        expect((await world.expectRefusal('unavailable', call)).record.detail).toContain('the store is full')
      expect((await checkStock(world)).headers['retry-after']).toBe('30')
      expect(logged(world, 'the store is full')).toMatchObject([{ error: expect.stringContaining('maxmemory') }])
      expect((await run('store', 'import', world.path('before.jsonl'))).stderr).toContain('the store is full')

      result({ task: { id: 'slow', contextId: 'slow', status: { state: 'TASK_STATE_WORKING' } } })
      expect((await slow).status).toBe(200)
      expect((await inventory(world).getTask(id)).id).toBe(id)
      expect((await inventory(world).listTasks()).tasks).toContainEqual(expect.objectContaining({ id }))
      expect((await tools.post('tools/call', { name: 'read-stock', arguments: {} })).message.result).toBeDefined()
      expect(stateOf(await inventory(world).cancelTask(id))).toBe('CANCELED')
      expect((await run('revoke', '--chain', chainId)).code).toBe(0)
      const late = await startReplica(world)
      expect(await readiness(late)).toEqual([200, expect.stringMatching(/^ready\nthe store is full: .*maxmemory/)])
      expect(await late.gateway.metric('hopward_store_full')).toBe(1)
      expect((await inventory(late).getTask(id)).id).toBe(id)

      await set('maxmemory', 0)
      expect((await checkStock(world)).status).toBe(200)
      await world.expectRefusal('revoked', () => reserve(world, ticket))
      await expect.poll(() => logged(world, 'the store has room again')).toHaveLength(1)
      expect(await readiness(world)).toEqual([200, 'ready\n'])
      expect(await world.gateway.metric('hopward_store_full')).toBe(0)
    })

    test('the retention frees room, and work goes on', async () => {
      const record = JSON.stringify({ owner: 'ann', createdAt: 1, alias: 'x'.repeat(100_000) })
      for (let at = 0; at < 60; at++) await server.admin.set(`old:holding context retail/orders ${at}`, record)
      await set('maxmemory', /used_memory:(\d+)/.exec(await server.admin.info('memory'))[1] - 2_000_000)
      onTestFinished(() => set('maxmemory', 0))
      await world.expectRefusal('unavailable', () => checkStock(world))
      await startReplica(world, ({ store }) => Object.assign(store, { prefix: 'old:', retention: '1d' }))
      await expect.poll(async () => (await checkStock(world)).status).toBe(200)
    })
  })

  test('a session keeps its keys while it is used, and no longer than its server has it', async () => {
    const brief = await startReplica(world, ({ store }) => Object.assign(store, { prefix: 'brief:', retention: '1h' }))
    const ticket = (await walk(brief, ['acme/buyer', 'retail/inventory/check-stock'])).ticket
    const keysOf = ({ session }) => server.admin.keys(`brief:holding session* ${session}`)
    const [deleted, dropped] = [1, 2].map(() =>
      rawMcp(brief.caller('retail/inventory', { ticket }), `/mcp/${STOCK}`, SESSION_ERA),
    )
    for (const raw of [deleted, dropped]) await raw.initialize()
    const keys = await keysOf(deleted)
    expect(keys).toHaveLength(2)

    const uses = async () => (await server.admin.mget(keys)).map((text) => JSON.parse(text).usedAt > 0)
    await deleted.post('tools/list')
    expect(await uses()).toEqual([false, false])
    for (const key of keys) {
      const record = JSON.parse(await server.admin.get(key))
      await server.admin.set(key, JSON.stringify({ ...record, createdAt: Date.now() - 1_800_000 }))
    }
    await deleted.post('tools/list')
    await expect.poll(uses).toEqual([true, true])

    expect((await deleted.request({ method: 'DELETE' })).status).toBe(200)
    expect(await keysOf(deleted)).toEqual([])
    await fetch(world.stock.upstream.url, { method: 'DELETE', headers: { 'mcp-session-id': dropped.session } })
    expect(await keysOf(dropped)).toHaveLength(2)
    expect((await dropped.post('tools/list')).status).toBe(404)
    expect(await keysOf(dropped)).toEqual([])
  })

  describe('when it has lost data', () => {
    async function restart(meanwhile) {
      await server.kill()
      await untilUp(world, 0)
      expect(await readiness(world)).toEqual([200, expect.stringMatching(/^ready\nthe store is down: ./)])
      meanwhile()
      await server.start()
    }
    async function evict() {
      const before = logged(world, LOST).length
      await set('maxmemory-policy', 'volatile-lru', 'maxmemory', 1)
      await set('maxmemory', 0, 'maxmemory-policy', 'noeviction')
      // Only the probe sees an eviction, once a second.
      await expect.poll(() => logged(world, LOST).length, { timeout: 20_000 }).toBeGreaterThan(before)
    }
    /** Gives a way back to this moment, as a replica that has fallen behind would be. */
    async function snapshot() {
      const [live, saved] = [server.data, world.path('saved')]
      cpSync(live, saved, { recursive: true })
      return () => restart(() => cpSync(saved, live, { recursive: true }))
    }

    test.each([
      ['flushed', () => () => server.admin.flushall()],
      ['restarted empty', () => () => restart(() => rmSync(server.data, { recursive: true }))],
      ['gone back to an earlier state', snapshot],
      ['evicted keys', () => evict],
    ])('%s, its chains end on every replica, and new ones work', async (_, prepare) => {
      const other = await startReplica(world)
      const { ticket } = await startOrder(world)
      const lose = await prepare()
      expect((await reserve(world, ticket)).status).toBe(200)
      const before = logged(world, LOST).length
      await lose()
      for (const at of [world, other]) {
        await untilUp(at)
        const { record } = await at.expectRefusal('chain_ended', () => reserve(at, ticket))
        expect(record.detail).toContain('the store has lost data')
        expect((await reserve(world, (await startOrder(at)).ticket)).status).toBe(200)
      }
      expect(logged(world, LOST).length).toBeGreaterThan(before)
      expect(logged(other, LOST)).not.toEqual([])
      expect(await other.gateway.metric('hopward_store_losses_total')).toBeGreaterThan(0)
      expect(logged(other, 'another store')).toEqual([])
    })

    test('a chain that starts right after a flush works', async () => {
      await server.admin.flushall()
      expect((await reserve(world, (await startOrder(world)).ticket)).status).toBe(200)
    })

    test('while no gateway was running, the first old ticket shows it', async () => {
      const alone = await startReplica(world, ({ store }) => Object.assign(store, { prefix: 'alone:' }))
      const { ticket } = await startOrder(alone)
      await alone.gateway.stop()
      await server.admin.del(await server.admin.keys('alone:*'))
      await alone.restart()
      await alone.expectRefusal('chain_ended', () => reserve(alone, ticket))
      await expect.poll(() => logged(alone, LOST)).toHaveLength(1)
      expect((await reserve(alone, (await startOrder(alone)).ticket)).status).toBe(200)
    })

    test("sidecars that reach a store each by one address do not take each other's for lost", async () => {
      const config = await loadConfig(world.path('gateway.yaml'))
      const idFor = async (publicUrl, storeId) => {
        await server.admin.del('side:id', 'side:homes')
        const store = await openStore({ ...config, publicUrl, store: { ...config.store, prefix: 'side:' } }, () => {})
        const { lost } = await store.transact({ flags: [], chain: { storeId, beganAt: 0 } })
        await store.close()
        return { id: store.id, lost }
      }
      const { id } = await idFor('https://orders.test')
      expect((await idFor('https://payments.test', id)).lost).toBe(false)
      expect((await idFor('https://orders.test', id)).lost).toBe(true)
    })
  })
})

describe('the time limits on a store', () => {
  const server = useValkey()
  async function connect() {
    const { redis } = createClient(server.url, { prefix: '' })
    onTestFinished(() => redis.disconnect())
    await once(redis, 'ready')
    return redis
  }

  test('do not count a stall of the gateway', async () => {
    const redis = await connect()
    const { stream } = redis
    expect(await stall(3200, () => redis.blpop('nothing', 0.2))).toBeNull()
    expect(stream.destroyed).toBe(false)
  })

  test('fail a command that a frozen server leaves unanswered, and then drop the connection', async () => {
    const redis = await connect()
    onTestFinished(() => server.start())
    server.freeze()
    await expect(redis.ping()).rejects.toThrow('timed out')
    expect((await once(redis, 'error'))[0].message).toBe('it has sent nothing for 3 s')
  })
})
