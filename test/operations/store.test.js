import { existsSync } from 'node:fs'
import { open } from 'lmdb'
import { describe, expect, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { message } from '../support/messages.js'
import { startReplica } from '../support/replicas.js'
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

  test('that does not exist gives no empty backup', async () => {
    const place = await newStore()
    expect((await place.run('store', 'export', '--out', place.path('out'))).stderr).toContain('there is no store')
    expect(existsSync(place.path('out'))).toBe(false)
  })
})

describe('in a gateway', () => {
  const world = useWorld()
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

  test.each([
    [{ store: { url: 'redis://127.0.0.1:1' } }, 'must share their keys'],
    [{ store: { url: 'redis://store.test:6379' } }, 'plain TCP beyond loopback'],
    [{ store: { url: 'https://store.test' } }, 'expected redis://'],
    [{ store: { url: 'redis://store.test', ca: 'certs/corp.test.pem' } }, 'the URL is plain'],
  ])('%j is refused at start-up', async (settings, cause) => {
    const file = world.write('wrong.yaml', toYaml({ ...world.config, ...settings }))
    const { code, stderr } = await hopward(['serve', '--config', file])
    expect(code).toBeGreaterThan(0)
    expect(stderr).toContain(cause)
  })
})
