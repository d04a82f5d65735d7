import { readFileSync, statSync, writeFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { collect } from './messages.js'
import { heldBy, newCounter, newStore, taskHandle } from './stores.js'

const inParallel = (count, call) => Promise.all(Array.from({ length: count }, (_, index) => call(index)))
const byId = async (store) => (await collect(store.entries())).sort(([a], [b]) => (a.id < b.id ? -1 : 1))
const AWKWARD_IDS = ['a b  c ', '*', '[a-z]?', '"\\', 'größe 🫖', '__proto__', '007', 'x'.repeat(1024)]
const details = { skill: 'place-order', inputs: [{ amount: 10 }], context: 'context-1', alias: 'mine' }

/** What every store must do. `settings()` gives what goes under `store`. */
export function storeContract(settings) {
  const open = async () => (await newStore(settings())).open()

  describe('owners', () => {
    test('the first claim stands, and is read back whole', async () => {
      const [store, task, first] = [await open(), taskHandle(), heldBy('ann', details)]
      expect(store.error).toBeUndefined()
      expect(await store.get(task)).toBeUndefined()
      expect(await store.claim(task, first)).toEqual(first)
      expect(await store.claim(task, heldBy('bob'))).toEqual(first)
      expect(await store.get(task)).toEqual(first)
      expect(await store.tasksOf(task.agent, 'bob', 10)).toEqual([])
    })

    test('parallel claims agree on one owner', async () => {
      const [store, task] = [await open(), taskHandle()]
      const standing = await inParallel(50, (index) => store.claim(task, heldBy(`owner-${index}`)))
      expect(standing).toEqual(Array(50).fill(await store.get(task)))
      expect((await inParallel(50, (index) => store.tasksOf(task.agent, `owner-${index}`, 5))).flat()).toEqual([
        task.id,
      ])
    })

    test('one id is kept apart for each kind and agent', async () => {
      const store = await open()
      const kinds = ['task', 'context', 'session', 'session-use']
      const handles = kinds.flatMap((kind) => ['a/b', 'a/bc'].map((agent) => ({ kind, agent, id: '1' })))
      for (const [at, handle] of handles.entries()) await store.claim(handle, heldBy(`owner-${at}`))
      for (const [at, handle] of handles.entries()) expect((await store.get(handle)).owner).toBe(`owner-${at}`)
    })

    test("a list holds the owner's tasks at that agent, up to its limit", async () => {
      const store = await open()
      for (const id of AWKWARD_IDS) await store.claim(taskHandle(id), heldBy('ann'))
      await store.claim(taskHandle(), heldBy('anne'))
      await store.claim(taskHandle('elsewhere', 'retail/orders-2'), heldBy('ann'))
      await store.claim({ ...taskHandle(), kind: 'context' }, heldBy('ann'))
      expect((await store.tasksOf('retail/orders', 'ann', 100)).sort()).toEqual(AWKWARD_IDS.toSorted())
      expect(await store.tasksOf('retail/orders', 'ann', 3)).toHaveLength(3)
    })

    test('amend replaces a record, and never brings back one that was removed', async () => {
      const [store, task, holding] = [await open(), taskHandle(), heldBy('ann')]
      await store.claim(task, holding)
      await store.amend(task, { ...holding, ...details })
      expect(await store.get(task)).toEqual({ ...holding, ...details })

      await store.remove(task, holding)
      await store.amend(task, holding)
      expect(await store.get(task)).toBeUndefined()
      expect(await store.tasksOf(task.agent, 'ann', 10)).toEqual([])
    })

    test('a late removal leaves a newer owner alone', async () => {
      const [store, task, old, newer] = [await open(), taskHandle(), heldBy('ann', { createdAt: 1 }), heldBy('bob')]
      await store.claim(task, old)
      await store.remove(task, old)
      await store.claim(task, newer)
      await store.remove(task, old)
      expect(await store.get(task)).toEqual(newer)
    })

    test('entries gives every record and no counter', async () => {
      const [store, holding] = [await open(), heldBy('ann', details)]
      const ids = [...AWKWARD_IDS, ...Array.from({ length: 1500 }, (_, index) => `task-${index}`)].sort()
      for (let at = 0; at < ids.length; at += 100)
        await Promise.all(ids.slice(at, at + 100).map((id) => store.claim(taskHandle(id), holding)))
      await store.spend(newCounter(), 1)
      expect(await byId(store)).toEqual(ids.map((id) => [taskHandle(id), holding]))
    })
  })

  describe.each(['spend', 'count'])('%s', (method) => {
    test.each([0, 1, 20])('gives exactly %i to parallel calls', async (limit) => {
      const [store, counter] = [await open(), newCounter()]
      expect((await inParallel(60, () => store[method](counter, limit))).filter(Boolean)).toHaveLength(limit)
    })

    test('counts each name and expiry apart, and leaves out refusals', async () => {
      const [store, counter] = [await open(), newCounter()]
      const results = []
      for (const limit of [1, 1, 1, 2, 2]) results.push(await store[method](counter, limit))
      expect(results).toEqual([true, false, false, true, false])
      expect(await store[method]({ ...counter, name: 'other' }, 1)).toBe(true)
      expect(await store[method]({ ...counter, expiresAt: counter.expiresAt + 1 }, 1)).toBe(true)
    })
  })

  test('owners and what was spent outlast a close', async () => {
    const [place, task, holding, counter] = [await newStore(settings()), taskHandle(), heldBy('ann'), newCounter()]
    const before = await place.open()
    expect(await before.spent(counter)).toBe(0)
    await before.claim(task, holding)
    await inParallel(5, () => before.spend(counter, 3))
    await place.close()
    const after = await place.open()
    expect(await after.get(task)).toEqual(holding)
    expect(await after.spent(counter)).toBe(3)
  })

  describe('backups', () => {
    async function backUp(ids) {
      const place = await newStore(settings())
      const [store, file] = [await place.open(), place.path('owners.jsonl')]
      for (const id of ids) await store.claim(taskHandle(id), heldBy('ann', details))
      expect(await place.run('store', 'export', '--out', file)).toMatchObject({ code: 0 })
      return { place, store, file, target: await newStore(settings()) }
    }

    test('an import restores an export, and may be repeated', async () => {
      const { store, file, target } = await backUp(AWKWARD_IDS)
      expect(statSync(file).mode & 0o077).toBe(0)
      for (const _ of [1, 2]) expect(await target.run('store', 'import', file)).toMatchObject({ code: 0 })
      const restored = await target.open()
      expect(await byId(restored)).toEqual(await byId(store))
      expect(await restored.tasksOf('retail/orders', 'ann', 100)).toHaveLength(AWKWARD_IDS.length)
    })

    test('an import keeps an existing owner, names the conflict, and adds the rest', async () => {
      const { file, target } = await backUp(['disputed', 'free'])
      const store = await target.open()
      await store.claim(taskHandle('disputed'), heldBy('bob'))
      expect(await target.run('store', 'import', file)).toMatchObject({
        code: 1,
        output: expect.stringContaining('disputed'),
      })
      expect((await byId(store)).map(([, { owner }]) => owner)).toEqual(['bob', 'ann'])
    })

    test('a cut, damaged or foreign file is refused before anything is written', async () => {
      const { file, target } = await backUp(['one', 'two'])
      const [header, one, two, count] = readFileSync(file, 'utf8').split('\n')
      for (const [lines, cause] of [
        [[header, one, two], 'cut short'],
        [[header, one, two.slice(0, 30)], 'cut short'],
        [[header, one, count], 'closing count'],
        [[header.replace('1', '99'), one, two, count], 'format 99'],
        [[one, two, count], 'not a file from'],
      ]) {
        writeFileSync(file, lines.join('\n'))
        const { code, stderr } = await target.run('store', 'import', file)
        expect(code).toBeGreaterThan(0)
        expect(stderr).toContain(cause)
      }
      expect(await byId(await target.open())).toEqual([])
    })

    test('an export never replaces a file', async () => {
      const { place, file } = await backUp(['one'])
      writeFileSync(file, 'older')
      expect((await place.run('store', 'export', '--out', file)).stderr).toContain('already exists')
      expect(readFileSync(file, 'utf8')).toBe('older')
    })
  })
}
