import { describe, expect, onTestFinished, test } from 'vitest'
import { dpopKey, tokenHash } from '../oauth/dpop-key.js'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { rawMcp, SESSION_ERA } from '../support/mcp-raw.js'
import { STOCK, useMcpWorld, WITH_SESSIONS } from '../support/mcp-world.js'
import { collect, hold, message, stateOf } from '../support/messages.js'
import { addPeople, PORTAL, reach, revokePerson, someone } from '../support/people-world.js'
import { shareKeys, startReplica } from '../support/replicas.js'
import { useValkey } from '../support/valkey.js'

const valkey = useValkey()
const world = useMcpWorld(WITH_SESSIONS, async (config) => {
  await shareKeys(config, world)
  config.store = { url: valkey.url }
})
const inventory = (at, name = 'retail/storefront') => at.client(name, 'retail/inventory')
const checkStock = (caller) => caller.send('retail/inventory', message('check-stock'))
const reserve = (at, ticket) => at.caller('retail/orders', { ticket }).send('retail/inventory', message('reserve'))
const startOrder = (at) => walk(at, ['retail/storefront', 'retail/orders/place-order'])
const untilStore = (at, up) => expect.poll(() => at.gateway.metric('hopward_store_up')).toBe(up)

/** Gives the headers of one call with a DPoP-bound token. */
async function dpopHeaders() {
  const key = await dpopKey()
  const token = await key.tokenFrom(world.issuers.corp, 'acme-buyer')
  const dpop = await key.proof({ htu: `${world.url}/agents/retail/inventory/`, ath: tokenHash(token) })
  return { authorization: `DPoP ${token}`, dpop }
}

describe('two replicas', () => {
  /** Starts a second replica with the policy in force, and counts the reasons of parallel calls to both. */
  async function spread(count, call) {
    const both = [world, await startReplica(world)]
    const replies = await Promise.all(Array.from({ length: count }, (_, at) => call(both[at % 2])))
    const counts = {}
    for (const { reason = 'allowed' } of replies) counts[reason] = (counts[reason] ?? 0) + 1
    return counts
  }

  test("guard each other's tasks, skills and contexts", async () => {
    const other = await startReplica(world)
    const { id } = await inventory(world).send(message('reserve', { text: 'need input', contextId: 'mine' }))
    const { contextId } = world.received('retail/inventory')
    const stranger = inventory(other, 'retail/batch')
    await other.expectRefusal('task_not_found', () => stranger.getTask(id))
    await other.expectRefusal('task_not_found', () => stranger.cancelTask(id))
    await other.expectRefusal('task_not_found', () => stranger.send(message('reserve', { taskId: id })))
    expect((await stranger.listTasks()).tasks).toEqual([])

    expect((await inventory(other).listTasks()).tasks).toMatchObject([{ id }])
    await inventory(other).send(message(undefined, { taskId: id }))
    expect(world.received('retail/inventory').message.metadata.skillId).toBe('reserve')
    await inventory(other).send(message('reserve', { contextId: 'mine' }))
    expect(world.received('retail/inventory').contextId).toBe(contextId)
  })

  test("guard each other's MCP sessions", async () => {
    const other = await startReplica(world)
    const { session } = await world.ready('retail/storefront')
    const list = (name) => rawMcp(other.caller(name), `/mcp/${STOCK}`, SESSION_ERA, session).post('tools/list')
    expect((await list('retail/storefront')).status).toBe(200)
    const before = world.requestCount()
    expect((await list('retail/kiosk')).status).toBe(404)
    expect(world.requestCount()).toBe(before)
  })

  test("share a chain's budget", async () => {
    await world.withPolicy(({ limits }) => Object.assign(limits, { maxCallsPerChain: 7 }))
    const { ticket } = await startOrder(world)
    expect(await spread(30, (at) => reserve(at, ticket))).toEqual({ allowed: 7, chain_budget: 23 })
  })

  test('accept a DPoP proof once between them', async () => {
    const headers = await dpopHeaders()
    const send = (at) => checkStock(at.caller(undefined, { headers }))
    expect(await spread(10, send)).toEqual({ allowed: 1, unauthenticated: 9 })
  })

  test('share a rate limit', async () => {
    const rateLimits = { kiosk: { from: ['retail/kiosk'], requests: 5, every: '7d' } }
    await world.withPolicy((policy) => Object.assign(policy, { rateLimits }))
    expect(await spread(20, (at) => checkStock(at.caller('retail/kiosk')))).toEqual({ allowed: 5, rate_limited: 15 })
  })

  test("share a person's rate limit", async () => {
    await world.withPolicy((policy) => {
      addPeople(policy)
      policy.rateLimits = { each: { from: PORTAL, per: 'person', requests: 5, every: '7d' } }
    })
    const who = someone()
    expect(await spread(20, (at) => checkStock(at.caller(PORTAL, who)))).toEqual({ allowed: 5, rate_limited: 15 })
    expect((await checkStock(world.caller(PORTAL, someone()))).reason).toBeUndefined()
  })

  test("end a revoked person's chains and streams, though their clocks differ", async () => {
    await world.withPolicy(addPeople)
    const ahead = await startReplica(world, undefined, { HOPWARD_TEST_CLOCK_AHEAD: 60_000 })
    const behind = await startReplica(world, undefined, { HOPWARD_TEST_CLOCK_AHEAD: -20_000 })
    const [leaver, other] = [someone(), someone()]
    const [revoked, others] = [await reach(ahead, leaver), await reach(ahead, other)]
    const { events } = await hold(ahead.client(PORTAL, 'retail/inventory', leaver))
    const ending = collect(events).catch((error) => error)
    expect((await revokePerson(world, leaver)).code).toBe(0)

    expect(await ending).toMatchObject({ reason: 'revoked' })
    const later = await reach(behind, leaver)
    for (const at of [ahead, behind]) {
      await at.expectRefusal('revoked', () => reserve(at, revoked.ticket))
      for (const { ticket } of [others, later]) expect((await reserve(at, ticket)).reason).toBeUndefined()
    }
  })

  test('a stream from one that stops is taken up on the other', async () => {
    const leaving = await startReplica(world)
    const { events, id } = await hold(inventory(leaving))
    expect(await leaving.gateway.stop('SIGTERM')).toBe(0)
    await expect(collect(events)).rejects.toThrow(/Subscribe again/)
    const again = inventory(world).subscribe(id)
    await again.next()
    world.agents['retail/inventory'].release(id)
    expect(stateOf((await collect(again)).at(-1))).toBe('COMPLETED')
  })
})

test('owners move from the embedded store to the shared one', async () => {
  const alone = await startReplica(world, (config) => delete config.store)
  const { id } = await inventory(alone).send(message('check-stock'))
  await world.expectRefusal('task_not_found', () => inventory(world).getTask(id))
  const file = world.path('owners.jsonl')
  expect((await hopward(['store', 'export', '-c', alone.configFile, '--out', file])).code).toBe(0)
  expect((await hopward(['store', 'import', '-c', world.path('gateway.yaml'), file])).code).toBe(0)
  expect((await inventory(world).getTask(id)).id).toBe(id)
  await world.expectRefusal('task_not_found', () => inventory(world, 'acme/buyer').getTask(id))
})

test('retention empties the shared store of old owners', async () => {
  const brief = await startReplica(world, ({ store }) => Object.assign(store, { prefix: 'brief:', retention: '1s' }))
  const { id } = await inventory(brief).send(message('check-stock'))
  // The task's end stays until no ticket of its can be live.
  const kept = async () =>
    (await valkey.admin.keys('brief:*')).filter((key) => !/^brief:(flag|writer) /.test(key)).sort()
  await expect.poll(kept).toEqual(['brief:format', 'brief:homes', 'brief:id', 'brief:probe'])
  await brief.expectRefusal('task_not_found', () => inventory(brief).getTask(id))
})

test('failed authentication asks nothing of the store', async () => {
  const rateLimits = { all: { from: ['*'], requests: 1000 } }
  await world.withPolicy((policy) => Object.assign(policy, { rateLimits }))
  const headers = await dpopHeaders()
  headers.authorization = `${headers.authorization.slice(0, -8)}AAAAAAAA`
  const monitor = await valkey.admin.monitor()
  onTestFinished(() => monitor.disconnect())
  const commands = []
  monitor.on('monitor', (_time, words) => commands.push(words.join(' ')))

  for (const options of [{}, { token: 'wrong' }, { headers }])
    await world.expectRefusal('unauthenticated', () => checkStock(world.caller(undefined, options)))
  await valkey.admin.echo('done')
  await expect.poll(() => commands).toContain('echo done')
  // Timers send these: the health probe, and the review of webhooks that follows a reload.
  const background = /^info$|hopward:(format|homes|probe|writer)|^scan \d+ MATCH hopward:holding direct-push /
  expect(commands.filter((command) => !background.test(command))).toEqual(['echo done'])
})

describe('when the store', () => {
  test.each([
    ['is killed', () => valkey.kill(), () => valkey.start()],
    ['hangs', () => valkey.freeze(), () => valkey.start()],
  ])('%s, nothing is allowed by guess, and it comes back with nothing forgotten', async (_, fail, mend) => {
    await world.withPolicy(({ limits }) => Object.assign(limits, { maxCallsPerChain: 1 }))
    const { id } = await inventory(world).send(message('check-stock'))
    const { ticket } = await startOrder(world)
    expect((await reserve(world, ticket)).status).toBe(200)
    const headers = await dpopHeaders()

    await fail()
    try {
      await untilStore(world, 0)
      for (const call of [
        () => inventory(world).send(message('check-stock')),
        () => hold(inventory(world)),
        () => inventory(world).getTask(id),
        () => inventory(world, 'acme/buyer').getTask(id),
        () => inventory(world).listTasks(),
        () => reserve(world, ticket),
        () => checkStock(world.caller(undefined, { headers })),
        () => world.mcp('retail/storefront'),
      ])
        await world.expectRefusal('unavailable', call)
      expect((await world.caller('retail/kiosk').card('retail/inventory')).status).toBe(200)
      expect((await world.gateway.admin('/readyz')).status).toBe(200)
    } finally {
      await mend()
      await untilStore(world, 1)
    }
    expect((await inventory(world).getTask(id)).id).toBe(id)
    await world.expectRefusal('chain_budget', () => reserve(world, ticket))
  })

  test('dies while the agent works, the caller gets its task once that has an owner', async () => {
    const arrived = new Promise((resolve) => world.agents['retail/raw'].answerNext(resolve))
    const call = world.caller('retail/kiosk').send('retail/raw', message('run'))
    const { result } = await arrived
    await valkey.kill()
    result({ task: { id: 'late', contextId: 'late', status: { state: 'TASK_STATE_WORKING' } } })
    await untilStore(world, 0)
    await valkey.start()
    expect((await call).status).toBe(200)
    expect(await valkey.admin.exists('hopward:holding task retail/raw late')).toBe(1)
  })

  test('is down, a gateway still starts, and a backup fails', async () => {
    await valkey.kill()
    const late = await startReplica(world)
    await late.expectRefusal('unavailable', () => checkStock(late.caller('retail/kiosk')))
    const { code, stderr } = await hopward([
      'store',
      'export',
      '-c',
      late.configFile,
      '--out',
      world.path('none.jsonl'),
    ])
    expect(code).toBeGreaterThan(0)
    expect(stderr).toContain('the store is down')

    await valkey.start()
    await untilStore(late, 1)
    expect((await checkStock(late.caller('retail/kiosk'))).status).toBe(200)
  })
})
