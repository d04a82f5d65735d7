import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { loadConfig } from '../../dist/config/load.js'
import { openStore } from '../../dist/store/open.js'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { message } from '../support/messages.js'
import { shareKeys, startReplica } from '../support/replicas.js'
import { useCluster, useSentinel } from '../support/replicated-stores.js'
import { heldBy, newStore, ownedTask } from '../support/stores.js'
import { REDIS, VALKEY } from '../support/valkey.js'
import { useWorld } from '../support/world.js'

const BUDGET = 60
const authority = createAuthority({ name: 'store.test' })
const tls = { ca: authority.cert, ...issue(authority, { ips: ['127.0.0.1'] }) }
const secured = { program: VALKEY, tls, password: 'sesame' }
const TLS_FILES = { ca: 'store-ca.pem', cert: 'store-cert.pem', key: 'store-key.pem' }

const startOrder = (at) => walk(at, ['retail/storefront', 'retail/orders/place-order'])
const reserve = (at, ticket) => at.caller('retail/orders', { ticket }).send('retail/inventory', message('reserve'))
const inventory = (at) => at.client('retail/storefront', 'retail/inventory')
const checkStock = (at) => at.caller('retail/storefront').send('retail/inventory', message('check-stock'))

describe.each([
  ['Valkey under Sentinel, with TLS and passwords', useSentinel, secured, /it is a Sentinel: set `sentinel/],
  ['a Valkey Cluster, with TLS and a password', useCluster, secured, /Cluster: set `cluster: true`/],
  ['Redis under Sentinel', useSentinel, { program: REDIS }, /it is a Sentinel: set `sentinel/],
  ['a Redis Cluster', useCluster, { program: REDIS }, /Cluster: set `cluster: true`/],
])('%s', (_, useGroup, options, remedy) => {
  const group = useGroup(options)
  const world = useWorld({
    policy: ({ limits }) => void Object.assign(limits, { maxCallsPerChain: BUDGET }),
    async config(config, world) {
      await shareKeys(config, world)
      for (const [setting, file] of Object.entries(TLS_FILES)) world.write(file, tls[setting])
      config.store = { ...group.settings(), ...(options.tls && TLS_FILES) }
    },
  })
  const run = async (...args) => expect(await hopward(args)).toMatchObject({ code: 0 })

  test('a plain url for it is not ready, runs nothing, and the log gives the remedy', async () => {
    const password = group.settings().sentinel?.password ?? options.password
    const wrong = await startReplica(world, (config) =>
      Object.assign(config, { store: { url: group.entry.url, password } }),
    )
    await wrong.expectRefusal('unavailable', () => checkStock(wrong))
    expect((await wrong.gateway.admin('/readyz')).status).toBe(503)
    expect(JSON.stringify(wrong.gateway.logs)).toMatch(remedy)
  })

  if (useGroup === useSentinel)
    test('a replica, or a name that no Sentinel knows, counts as down', async () => {
      const { password, sentinel } = group.settings()
      for (const [settings, cause] of [
        [{ url: group.replica.url, password }, /read-only replica: give `url`/],
        [{ url: group.entry.url, sentinel: { ...sentinel, name: 'other' } }, /no Sentinel knows a primary named other/],
      ])
        expect((await (await newStore(settings)).open()).error).toMatch(cause)
    })

  test('expiring values are compared, set and bounded', async () => {
    const store = await openStore(await loadConfig(world.path('gateway.yaml')), () => {})
    onTestFinished(() => store.close())
    await expect.poll(() => store.error).toBeUndefined()
    const [value, quota] = [
      { text: 'kept', expiresAt: Date.now() + 600_000 },
      { group: 'one', limit: 1 },
    ]
    await store.values.put('first', value, quota)
    expect(await store.values.compareAndSet('first', undefined, value, quota)).toBe(false)
    expect(await store.values.compareAndSet('second', undefined, value, quota)).toBe(true)
    expect([await store.values.get('first'), await store.values.get('second')]).toEqual([undefined, value])
  })

  test('a write does not count until the replica has it', async () => {
    const store = await openStore(await loadConfig(world.path('gateway.yaml')), () => {})
    onTestFinished(() => store.close())
    const claim = () => store.claim(ownedTask('confirmed'), heldBy('ann'))
    await expect.poll(() => store.error).toBeUndefined()
    group.replica.freeze()
    await expect(claim().finally(group.replica.start)).rejects.toThrow(/no replica has confirmed/)
    await vi.waitFor(claim, { timeout: 10_000 })
  })

  test('a failover under load loses no owner, overspends no budget, and fails no send that an agent has answered', async () => {
    const { ticket } = await startOrder(world)
    const arrived = new Promise((resolve) => world.agents['retail/raw'].answerNext(resolve))
    const slow = world.caller('retail/kiosk').send('retail/raw', message('run'))
    const { result } = await arrived
    const before = world.requestCount()

    const replies = { first: [], delegated: [] }
    const allowed = (kind) => replies[kind].filter(({ status }) => status === 200)
    let running = true
    const load = [1, 2, 3, 4, 5, 6].map(async (worker) => {
      while (running) {
        const [kind, reply] =
          worker % 2 ? ['first', await checkStock(world)] : ['delegated', await reserve(world, ticket)]
        replies[kind].push(reply)
        if (reply.status !== 200) await sleep(50)
      }
    })
    try {
      await vi.waitUntil(() => allowed('delegated').length >= BUDGET / 4, { timeout: 20_000, interval: 5 })
      await group.primary.kill()
      result({ task: { id: 'slow', contextId: 'slow', status: { state: 'TASK_STATE_WORKING' } } })
      expect(await slow).toMatchObject({ status: 200, text: expect.stringContaining('slow') })
      await vi.waitUntil(() => replies.delegated.some(({ reason }) => reason === 'chain_budget'), { timeout: 20_000 })
    } finally {
      running = false
      await Promise.all(load)
    }

    const reasons = new Set(Object.values(replies).flatMap((all) => all.flatMap(({ reason }) => reason ?? [])))
    expect([...reasons].filter((reason) => reason !== 'unavailable')).toEqual(['chain_budget'])
    expect(world.requestCount() - before).toBe(allowed('first').length + allowed('delegated').length)
    // Each worker may have had a call charged whose answer died with the primary.
    expect(BUDGET - allowed('delegated').length).toBeOneOf([0, 1, 2, 3])
    const client = inventory(world)
    for (const { text } of allowed('first')) {
      const { id } = JSON.parse(text).result.task
      expect((await client.getTask(id)).id).toBe(id)
    }
    expect(JSON.stringify(world.gateway.logs)).not.toContain('has lost data')
  }, 90_000)

  test('revoke, export, import and retention work on the new primary', async () => {
    const { id } = await inventory(world).send(message('check-stock'))
    const { ticket } = await startOrder(world)
    const { chainId } = world.received('retail/orders').message.metadata.hopward
    await run('revoke', '-c', world.path('gateway.yaml'), '--chain', chainId)
    await world.expectRefusal('revoked', () => reserve(world, ticket))

    await run('store', 'export', '-c', world.path('gateway.yaml'), '--out', world.path('owners.jsonl'))
    const copy = await startReplica(world, ({ store }) => Object.assign(store, { prefix: 'copy:' }))
    await run('store', 'import', '-c', copy.configFile, world.path('owners.jsonl'))
    expect((await inventory(copy).getTask(id)).id).toBe(id)
    await copy.expectRefusal('revoked', () => reserve(copy, ticket))

    await startReplica(world, ({ store }) => Object.assign(store, { prefix: 'copy:', retention: '1s' }))
    await expect.poll(() => group.replica.admin.keys('copy:*holding *'), { timeout: 10_000 }).toEqual([])
  })

  test('when it is emptied, its chains end and new ones work', async () => {
    const { ticket } = await startOrder(world)
    await group.replica.admin.flushall()
    await world.expectRefusal('chain_ended', () => reserve(world, ticket))
    expect((await reserve(world, (await startOrder(world)).ticket)).status).toBe(200)
  })
})
