import { existsSync, rmSync } from 'node:fs'
import { open } from 'lmdb'
import { describe, expect, onTestFinished, test } from 'vitest'
import { loadConfig } from '../../dist/config/load.js'
import { openStore } from '../../dist/store/open.js'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { collect, message } from '../support/messages.js'
import { shareKeys, startReplica } from '../support/replicas.js'
import { storeContract } from '../support/store-contract.js'
import { heldBy, newStore, ownedTask } from '../support/stores.js'
import { toYaml, useWorld } from '../support/world.js'

describe('the embedded store', () => {
  storeContract(() => ({}))

  test('refuses a format that it does not know, and leaves the file as it is', async () => {
    const place = await newStore()
    await (await place.open()).claim(ownedTask('kept'), heldBy('ann'))
    await place.close()
    async function swapFormat(format) {
      const file = open({ path: place.path('data/owners.mdb'), encoding: 'json' })
      const meta = file.openDB({ name: 'meta' })
      const old = meta.get('format')
      await meta.put('format', format)
      await file.close()
      return old
    }
    const known = await swapFormat(99)
    const { code, stderr } = await place.run('serve')
    expect(code).toBeGreaterThan(0)
    expect(stderr).toMatch(/owners\.mdb has store format 99/)

    expect(await swapFormat(known)).toBe(99)
    expect(await (await place.open()).get(ownedTask('kept'))).toMatchObject({ owner: 'ann' })
  })

  test("of a sidecar does not take another's at the same path for a lost one", async () => {
    const config = await loadConfig((await newStore()).path('gateway.yaml'))
    const openAs = async (publicUrl, storeId) => {
      rmSync(config.dataDir, { recursive: true, force: true })
      const store = await openStore({ ...config, publicUrl }, () => {})
      const { lost } = await store.transact({ flags: [], chain: { storeId, beganAt: 0 } })
      await store.close()
      return { id: store.id, lost }
    }
    const { id } = await openAs('https://orders.test')
    expect((await openAs('https://payments.test', id)).lost).toBe(false)
    expect((await openAs('https://orders.test', id)).lost).toBe(true)
  })

  test('that does not exist gives no empty backup', async () => {
    const place = await newStore()
    expect((await place.run('store', 'export', '--out', place.path('out'))).stderr).toContain('there is no store')
    expect(existsSync(place.path('out'))).toBe(false)
  })
})

describe('in a gateway', () => {
  const world = useWorld({ config: shareKeys })
  const inventory = (at, name = 'retail/storefront') => at.client(name, 'retail/inventory')

  test('a backup of a running gateway restores its owners into another', async () => {
    const { id } = await inventory(world).send(message('check-stock'))
    const other = await startReplica(world)
    await other.expectRefusal('task_not_found', () => inventory(other).getTask(id))

    const file = world.path('owners.jsonl')
    expect((await hopward(['store', 'export', '-c', world.path('gateway.yaml'), '--out', file])).code).toBe(0)
    expect((await hopward(['store', 'import', '-c', other.configFile, file])).code).toBe(0)
    expect((await inventory(other).getTask(id)).id).toBe(id)
    await other.expectRefusal('task_not_found', () => inventory(other, 'acme/buyer').getTask(id))
  })

  test("past its retention a task is nobody's", async () => {
    const brief = await startReplica(world, (config) => Object.assign(config, { store: { retention: '1s' } }))
    const { id } = await inventory(brief).send(message('check-stock'))
    await expect.poll(async () => (await inventory(brief).listTasks()).tasks).toEqual([])
    for (const name of ['retail/storefront', 'acme/buyer'])
      await brief.expectRefusal('task_not_found', () => inventory(brief, name).getTask(id))
  })

  test('the retention counts from the last use, and a list is no use', async () => {
    const kept = await startReplica(world, (config) => Object.assign(config, { store: { retention: '1h' } }))
    const send = (fields) => inventory(kept).send(message('check-stock', fields))
    const [read, referred, idle, named] = [await send(), await send(), await send(), await send({ contextId: 'mine' })]
    const privateId = world.received('retail/inventory').contextId
    const store = await openStore(await loadConfig(kept.configFile), () => {})
    onTestFinished(() => store.close())
    for (const [owned] of await collect(store.entries()))
      await store.update(owned, (record) => ({ ...record, usedAt: Date.now() - 1_800_000 }))

    await inventory(kept).listTasks()
    await inventory(kept).getTask(read.id)
    await send({ contextId: 'mine', referenceTaskIds: [referred.id] })
    const isFresh = async (kind, id) =>
      (await store.get({ kind, agent: 'retail/inventory', id })).usedAt > Date.now() - 600_000
    for (const [kind, id] of [
      ['task', read.id],
      ['context', read.contextId],
      ['task', referred.id],
      ['context', privateId],
    ])
      await expect.poll(() => isFresh(kind, id)).toBe(true)
    for (const { id } of [idle, named]) expect(await isFresh('task', id)).toBe(false)
  })

  test('when its file is deleted the chains that began before end, also those of other stores', async () => {
    const startOrder = async (at) => (await walk(at, ['retail/storefront', 'retail/orders/place-order'])).ticket
    const sidecar = await startReplica(world)
    const reserve = (ticket) => sidecar.caller('retail/orders', { ticket }).send('retail/inventory', message('reserve'))
    const tickets = [await startOrder(sidecar), await startOrder(world)]
    for (const ticket of tickets) expect((await reserve(ticket)).status).toBe(200)

    await sidecar.gateway.stop()
    rmSync(world.path(`${sidecar.config.dataDir}/owners.mdb`))
    await sidecar.restart()
    expect(sidecar.gateway.logs).toContainEqual(
      expect.objectContaining({ cause: expect.stringMatching(/was deleted/) }),
    )
    await sidecar.restart()
    for (const ticket of tickets) {
      const { record } = await sidecar.expectRefusal('chain_ended', () => reserve(ticket))
      expect(record.detail).toContain('the store has lost data')
    }
    for (const at of [sidecar, world]) expect((await reserve(await startOrder(at))).status).toBe(200)
  })

  test.each([
    [{ keys: undefined, store: { url: 'redis://127.0.0.1:1' } }, 'must share their keys'],
    [{ store: { url: 'redis://store.test:6379' } }, 'plain TCP beyond loopback'],
    [{ store: { url: 'redis://127.0.0.1:1', cluster: true, nodes: ['store.test:1'] } }, 'plain TCP beyond loopback'],
    [{ store: { url: 'rediss://store.test', cluster: true, sentinel: { name: 'main' } } }, 'not both'],
    [{ store: { url: 'https://store.test' } }, 'expected redis://'],
    [{ store: { url: 'redis://store.test', ca: 'certs/corp.test.pem' } }, 'the URL is plain'],
  ])('%j is refused at start-up', async (settings, cause) => {
    const file = world.write('wrong.yaml', toYaml({ ...world.config, ...settings }))
    const { code, stderr } = await hopward(['serve', '--config', file])
    expect(code).toBeGreaterThan(0)
    expect(stderr).toContain(cause)
  })
})
