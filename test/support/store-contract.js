import { readFileSync, statSync, writeFileSync } from 'node:fs'
import { describe, expect, onTestFinished, test } from 'vitest'
import { exportStore, importStore } from '../../dist/store/backup.js'
import { cutoffFlag, movedPast } from '../../dist/store/cutoffs.js'
import { sweepOldOwners } from '../../dist/store/retention.js'
import { newestFirst, spend } from '../../dist/store/store.js'
import { memoryContract } from './memory-contract.js'
import { collect } from './messages.js'
import { heldBy, newCounter, newStore, ownedTask } from './stores.js'

const inParallel = (count, call) => Promise.all(Array.from({ length: count }, (_, index) => call(index)))
const byId = async (store) => (await collect(store.entries())).sort(([a], [b]) => (a.id < b.id ? -1 : 1))
const spent = async (store, counter) => (await store.transact({ flags: [], counter: { ...counter, limit: 0 } })).count
const AWKWARD_IDS = ['a b  c ', '*', '[a-z]?', '"\\', 'größe 🫖', '__proto__', '007', 'x'.repeat(1024)]
const EXPIRY = Date.now() + 3_600_000
const details = { skill: 'place-order', inputs: [{ amount: 10 }], context: 'context-1', alias: 'mine' }

/** What every store must do. `settings()` gives what goes under `store`. */
export function storeContract(settings) {
  const open = async () => (await newStore(settings())).open()

  memoryContract(settings)

  describe('expiring values', () => {
    const lasting = (text) => ({ text, expiresAt: EXPIRY })

    test('a value is read back whole, replaced and removed, and survives a restart', async () => {
      const place = await newStore(settings())
      const first = await place.open()
      const texts = ['', ' 1 2 ', 'größe 🫖\n', 'x'.repeat(3 * 2 ** 20)]
      const textOf = (at) => lasting(texts[at] ?? 'short')
      for (const [at, name] of AWKWARD_IDS.entries()) await first.values.put(name, textOf(at))
      await first.close()
      const { values } = await place.open()
      for (const [at, name] of AWKWARD_IDS.entries()) expect(await values.get(name)).toEqual(textOf(at))
      await values.put('*', lasting('new'))
      await values.remove('007')
      expect([await values.get('*'), await values.get('007')]).toEqual([lasting('new'), undefined])
    })

    test('compare-and-set changes only what it expected, and one of many wins', async () => {
      const { values } = await open()
      expect(await values.compareAndSet('a', '', lasting('no'))).toBe(false)
      for (const from of [undefined, 'start']) {
        const won = await inParallel(30, (index) => values.compareAndSet('a', from, lasting(`${index}`)))
        expect(won.filter(Boolean)).toHaveLength(1)
        expect(await values.get('a')).toEqual(lasting(`${won.indexOf(true)}`))
        await values.put('a', lasting('start'))
      }
      expect(await values.compareAndSet('a', 'other', undefined)).toBe(false)
      expect(await values.compareAndSet('a', 'start', undefined)).toBe(true)
      expect(await values.get('a')).toBeUndefined()
    })

    test('a full group loses its own values that expire soonest, and never the one being written', async () => {
      const { values } = await open()
      const put = (name, later, group = 'g') =>
        values.put(name, { text: name, expiresAt: EXPIRY + later }, { group, limit: 3 })
      const left = async (names) =>
        (await Promise.all([...names].map((name) => values.get(name)))).map((one) => one?.text ?? '-').join('')
      await put('x', -9, 'g2')
      for (const [later, name] of [...'abca'].entries()) await put(name, later)
      expect(await left('abcx')).toBe('abcx')
      await put('d', -1)
      expect(await left('abcdx')).toBe('a-cdx')
      const names = [...'efghijklmnop']
      await Promise.all(
        names.map((name) => values.compareAndSet(name, undefined, lasting(name), { group: 'g', limit: 3 })),
      )
      expect((await left(['a', 'c', 'd', ...names, 'x'])).replaceAll('-', '')).toMatch(/^ac.x$/)
    })

    test('an expired value is missing, to a read and to a comparison', async () => {
      const { values } = await open()
      await values.put('a', { text: 'old', expiresAt: Date.now() - 1 })
      expect(await values.get('a')).toBeUndefined()
      expect(await values.compareAndSet('a', 'old', lasting('no'))).toBe(false)
      expect(await values.compareAndSet('a', undefined, lasting('new'))).toBe(true)
    })
  })

  describe('owners', () => {
    test('the first claim stands, and is read back whole', async () => {
      const [store, task, first] = [await open(), ownedTask(), heldBy('ann', details)]
      expect(store.error).toBeUndefined()
      expect(await store.get(task)).toBeUndefined()
      expect(await store.claim(task, first)).toEqual(first)
      expect(await store.claim(task, heldBy('bob'))).toEqual(first)
      expect(await store.get(task)).toEqual(first)
      expect(await store.tasksOf(task.agent, 'bob', 10)).toEqual([])
    })

    test('parallel claims agree on one owner', async () => {
      const [store, task] = [await open(), ownedTask()]
      const standing = await inParallel(50, (index) => store.claim(task, heldBy(`owner-${index}`)))
      expect(standing).toEqual(Array(50).fill(await store.get(task)))
      expect((await inParallel(50, (index) => store.tasksOf(task.agent, `owner-${index}`, 5))).flat()).toMatchObject([
        { id: task.id },
      ])
    })

    test('one id is kept apart for each kind and agent', async () => {
      const store = await open()
      const kinds = ['task', 'context', 'session', 'session-use']
      const ids = kinds.flatMap((kind) => ['a/b', 'a/bc'].map((agent) => ({ kind, agent, id: '1' })))
      for (const [at, owned] of ids.entries()) await store.claim(owned, heldBy(`owner-${at}`))
      for (const [at, owned] of ids.entries()) expect((await store.get(owned)).owner).toBe(`owner-${at}`)
    })

    test("a list holds the owner's tasks at that agent, up to its limit", async () => {
      const store = await open()
      for (const id of AWKWARD_IDS) await store.claim(ownedTask(id), heldBy('ann'))
      await store.claim(ownedTask(), heldBy('anne'))
      await store.claim(ownedTask('elsewhere', 'retail/orders-2'), heldBy('ann'))
      await store.claim({ ...ownedTask(), kind: 'context' }, heldBy('ann'))
      expect((await store.tasksOf('retail/orders', 'ann', 100)).map(({ id }) => id).sort()).toEqual(
        AWKWARD_IDS.toSorted(),
      )
      expect(await store.tasksOf('retail/orders', 'ann', 3)).toHaveLength(3)
    })

    test('a list is paged newest first, and a task can leave it and keep its owner', async () => {
      const store = await open()
      const tasks = AWKWARD_IDS.map((id, at) => ({ id, createdAt: at % 3 })).sort(newestFirst)
      for (const { id, createdAt } of tasks) await store.claim(ownedTask(id), heldBy('ann', { createdAt }))
      for (const other of ['an', 'anne']) await store.claim(ownedTask(), heldBy(other))
      const page = (after) => store.tasksOf('retail/orders', 'ann', 2, after)
      for (let at = 0; at <= tasks.length; at++) expect(await page(tasks[at - 1])).toEqual(tasks.slice(at, at + 2))

      const purged = ownedTask(tasks[1].id)
      await store.unlist(purged, await store.get(purged))
      expect(await page()).toEqual([tasks[0], tasks[2]])
      expect(await page(tasks[1])).toEqual(tasks.slice(2, 4))
      expect(await store.countTasks('retail/orders', 'ann')).toBe(tasks.length - 1)
      expect((await store.get(purged)).owner).toBe('ann')
    })

    test('an update changes a record, and never brings back one that was removed', async () => {
      const [store, task, record] = [await open(), ownedTask(), heldBy('ann')]
      await store.claim(task, record)
      await store.update(task, (old) => ({ ...old, ...details }))
      expect(await store.get(task)).toEqual({ ...record, ...details })

      await store.remove(task, record)
      await store.update(task, () => record)
      expect(await store.get(task)).toBeUndefined()
      expect(await store.tasksOf(task.agent, 'ann', 10)).toEqual([])
    })

    test('parallel updates lose nothing, and keep every digit', async () => {
      const [store, task] = [await open(), ownedTask()]
      await store.claim(task, heldBy('ann', { inputs: [] }))
      const added = (index) => ({ amount: 0.1234567890123456 + index })
      await inParallel(20, (index) =>
        store.update(task, (record) => ({ ...record, inputs: [...record.inputs, added(index)] })),
      )
      const { inputs } = await store.get(task)
      expect(inputs.sort((a, b) => a.amount - b.amount)).toEqual(await inParallel(20, added))
    })

    test('a removal leaves a record that has been used meanwhile', async () => {
      const [store, task, record] = [await open(), ownedTask(), heldBy('ann', { createdAt: 1 })]
      await store.claim(task, record)
      await store.update(task, (old) => ({ ...old, usedAt: 2 }))
      await store.remove(task, record)
      expect(await store.get(task)).toEqual({ ...record, usedAt: 2 })
      await store.remove(task, { ...record, usedAt: 2 })
      expect([await store.get(task), await store.countTasks(task.agent, 'ann')]).toEqual([undefined, 0])
    })

    test('the retention keeps what was used lately, and the flags that go with it', async () => {
      const store = await open()
      const old = (name, fields) =>
        heldBy('ann', { createdAt: 1, work: `${name}-work`, chainId: `${name}-chain`, ...fields })
      const above = { work: ['parent-work'], chains: [] }
      await store.claim(ownedTask('used'), old('used', { usedAt: Date.now(), above }))
      await store.claim(ownedTask('idle'), old('idle'))
      const kept = ['canceled parent-work', 'continued other used-work', 'finished used-work', 'revoked used-chain']
      await store.raise([...kept, 'finished idle-work', 'revoked idle-chain'], 1)
      const stop = new AbortController()
      onTestFinished(() => stop.abort())
      sweepOldOwners(store, { retention: 60_000, longestLifetime: () => 0 }, stop.signal, () => {})
      await expect.poll(async () => (await collect(store.flags())).map(([flag]) => flag).sort()).toEqual(kept)
      expect((await byId(store)).map(([{ id }]) => id)).toEqual(['used'])
    })

    /** One sweep. `meanwhile` runs once it has read every record, and before it has changed any. */
    async function sweepOnce(store, meanwhile) {
      const stop = new AbortController()
      onTestFinished(() => stop.abort())
      await store.raise(['finished long-ago'], 1)
      const entries = store.entries.bind(store)
      store.entries = async function* () {
        yield* await collect(entries())
        await meanwhile?.()
      }
      sweepOldOwners(store, { retention: 60_000, longestLifetime: () => 0 }, stop.signal, () => {})
      await expect.poll(() => flagsIn(store)).not.toContain('finished long-ago')
    }
    const flagsIn = async (store) => (await collect(store.flags())).map(([flag]) => flag)
    const use = (store, owned) => store.update(owned, (record) => ({ ...record, usedAt: Date.now() }))

    test('a cutoff moves on whatever the clock says, blocks only what saw it earlier, and is never swept', async () => {
      const [store, flag, counter] = [await open(), cutoffFlag('person'), newCounter()]
      const charge = async (seen) => {
        const flags = [movedPast(flag, seen)]
        const writes = { unless: flags, raise: [] }
        return (await store.transact({ flags, counter: { ...counter, limit: 10 }, writes })).raised.size
      }
      expect([await store.cutoff(flag), await charge(0)]).toEqual([0, 0])
      await store.advanceCutoff(flag, 500)
      await inParallel(5, () => store.advanceCutoff(flag, 100))
      await sweepOnce(store)
      expect([await store.cutoff(flag), await charge(504), await charge(505)]).toEqual([505, 1, 0])
      expect(await spent(store, counter)).toBe(2)
    })

    test('the retention never leaves a session without the origin that it is used for', async () => {
      const store = await open()
      const idOf = (kind, id) => ({ ...ownedTask(id), kind })
      for (const kind of ['session', 'session-use'])
        for (const id of ['used', 'idle']) await store.claim(idOf(kind, id), heldBy('ann', { createdAt: 1 }))
      await store.claim(idOf('session-use', 'left over'), heldBy('ann', { createdAt: 1 }))
      await sweepOnce(store, () => use(store, idOf('session', 'used')))
      expect((await byId(store)).map(([{ kind, id }]) => `${kind} ${id}`).sort()).toEqual([
        'session used',
        'session-use used',
      ])
    })

    test('a task that is first used during a sweep keeps its revocation', async () => {
      const [store, task] = [await open(), ownedTask()]
      await store.claim(task, heldBy('ann', { createdAt: 1, chainId: 'chain' }))
      await store.raise(['revoked chain'], 2)
      await sweepOnce(store, () => use(store, task))
      expect(await store.get(task)).toBeDefined()
      expect(await flagsIn(store)).toEqual(['revoked chain'])
    })

    test.each([false, true])(
      'a task imported during a sweep keeps its revocation (known before: %s)',
      async (known) => {
        const [from, place, task] = [await open(), await newStore(settings()), ownedTask()]
        await from.claim(task, heldBy('ann', { createdAt: 1, usedAt: Date.now(), chainId: 'chain' }))
        await from.raise(['revoked chain'], 2)
        await exportStore(from, place.path('export'))
        const store = await place.open()
        if (known) await store.raise(['revoked chain'], 2)
        await sweepOnce(store, () => importStore(store, place.path('export')))
        expect(await store.get(task)).toBeDefined()
        expect(await flagsIn(store)).toEqual(['revoked chain'])
      },
    )

    test('a session that is imported during a sweep keeps its origin', async () => {
      const [from, place] = [await open(), await newStore(settings())]
      const [session, origin] = ['session', 'session-use'].map((kind) => ({ ...ownedTask('old'), kind }))
      for (const owned of [session, origin]) await from.claim(owned, heldBy('ann', { createdAt: 1 }))
      await exportStore(from, place.path('export'))
      const store = await place.open()
      const claim = store.claim.bind(store)
      store.claim = async (owned, record) => {
        if (owned.kind === 'session') await sweepOnce(store)
        return claim(owned, record)
      }
      await importStore(store, place.path('export'))
      expect(await store.get(origin)).toMatchObject({ owner: (await store.get(session)).owner })
    })

    test('a late removal leaves a newer owner alone', async () => {
      const [store, task, old, newer] = [await open(), ownedTask(), heldBy('ann', { createdAt: 1 }), heldBy('bob')]
      await store.claim(task, old)
      await store.remove(task, old)
      await store.claim(task, newer)
      await store.remove(task, old)
      expect(await store.get(task)).toEqual(newer)
    })

    test('a walk misses no record or flag while those that it has given are removed', async () => {
      const store = await open()
      const ids = await inParallel(450, async (index) => {
        const id = `id-${index}`
        await Promise.all([store.claim(ownedTask(id), heldBy('ann')), store.raise([id], 1)])
        return id
      })
      // The embedded store merges its journal for this.
      await store.removeFlag(ids[0]).then(() => store.raise([ids[0]], 1))
      const [records, flags] = [new Set(), new Set()]
      for await (const [owned, record] of store.entries())
        if (records.add(owned.id).size % 50 === 0) await store.remove(owned, record)
      for await (const [flag] of store.flags()) if (flags.add(flag).size % 50 === 0) await store.removeFlag(flag)
      expect([records, flags]).toEqual([new Set(ids), new Set(ids)])
    })

    test('entries gives every record and no counter', async () => {
      const [store, record] = [await open(), heldBy('ann', details)]
      const ids = [...AWKWARD_IDS, ...Array.from({ length: 1500 }, (_, index) => `task-${index}`)].sort()
      for (let at = 0; at < ids.length; at += 100)
        await Promise.all(ids.slice(at, at + 100).map((id) => store.claim(ownedTask(id), record)))
      await spend(store, newCounter(), 1)
      expect(await byId(store)).toEqual(ids.map((id) => [ownedTask(id), record]))
    })
  })

  describe.each([
    ['spend', spend],
    ['count', (store, ...rest) => store.count(...rest)],
  ])('%s', (_, add) => {
    test.each([0, 1, 20])('gives exactly %i to parallel calls', async (limit) => {
      const [store, counter] = [await open(), newCounter()]
      expect((await inParallel(60, () => add(store, counter, limit))).filter(Boolean)).toHaveLength(limit)
    })

    test('counts each name and expiry apart, and leaves out refusals', async () => {
      const [store, counter] = [await open(), newCounter()]
      const results = []
      for (const limit of [1, 1, 1, 2, 2]) results.push(await add(store, counter, limit))
      expect(results).toEqual([true, false, false, true, false])
      expect(await add(store, { ...counter, name: 'other' }, 1)).toBe(true)
      expect(await add(store, { ...counter, expiresAt: counter.expiresAt + 1 }, 1)).toBe(true)
    })
  })

  describe('transactions', () => {
    const use = { ...ownedTask('session'), kind: 'session-use' }
    const claimOf = (owner) => ({ id: use, record: heldBy(owner), owners: [owner, `old-${owner}`] })

    test('a flag is raised once, and keeps its first time', async () => {
      const store = await open()
      expect([await store.raise(['a'], 1), await store.raise(['a', 'b'], 2), await store.raise(['b'], 3)]).toEqual([
        true,
        true,
        false,
      ])
      expect((await collect(store.flags())).sort()).toEqual([
        ['a', 1],
        ['b', 2],
      ])
      await store.removeFlag('a')
      expect((await store.transact({ flags: ['a', 'b', 'c'] })).raised).toEqual(new Set(['b']))
    })

    test.each([
      ['nothing is in the way', {}, true],
      ['a flag is raised that does not stop it', { raised: 'harmless' }, true],
      ['the id is its own from before', { owner: 'old-ann' }, true],
      ['a flag stops it', { raised: 'ended' }, false],
      ['the counter is at its limit', { limit: 0 }, false],
      ["the id is someone else's", { owner: 'bob' }, false],
    ])('all is written or nothing, when %s', async (_, { raised, owner, limit = 1 }, written) => {
      const [store, counter] = [await open(), newCounter()]
      if (raised) await store.raise([raised], 1)
      if (owner) await store.claim(use, heldBy(owner))
      const writes = { unless: ['ended'], raise: ['new'], claim: claimOf('ann') }
      expect(await store.transact({ flags: ['harmless', 'ended'], counter: { ...counter, limit }, writes })).toEqual({
        raised: new Set(raised ? [raised] : []),
        count: 0,
        claimedByOther: owner === 'bob',
        lost: false,
        marks: [],
        sums: [],
        usedUp: false,
        written,
      })
      expect(await spent(store, counter)).toBe(Number(written))
      expect(await store.raise(['new'], 1)).toBe(!written)
      expect((await store.get(use))?.owner).toBe(owner ?? (written ? 'ann' : undefined))
    })

    test('of parallel claims, only the one that wins is charged', async () => {
      const [store, counter] = [await open(), newCounter()]
      const found = await inParallel(20, (index) =>
        store.transact({
          flags: [],
          counter: { ...counter, limit: 99 },
          writes: { unless: [], raise: [], claim: claimOf(`owner-${index}`) },
        }),
      )
      expect(found.filter(({ claimedByOther }) => !claimedByOther)).toHaveLength(1)
      expect(await spent(store, counter)).toBe(1)
    })
  })

  test('owners and what was spent outlast a close', async () => {
    const [place, task, record, counter] = [await newStore(settings()), ownedTask(), heldBy('ann'), newCounter()]
    const before = await place.open()
    expect(await spent(before, counter)).toBe(0)
    await before.claim(task, record)
    await inParallel(5, () => spend(before, counter, 3))
    await place.close()
    const after = await place.open()
    expect(await after.get(task)).toEqual(record)
    expect(await spent(after, counter)).toBe(3)
  })

  describe('backups', () => {
    async function backUp(ids) {
      const place = await newStore(settings())
      const [store, file] = [await place.open(), place.path('owners.jsonl')]
      for (const id of ids) await store.claim(ownedTask(id), heldBy('ann', { ...details, usedAt: 7 }))
      await store.raise(['answered a'], 1, EXPIRY)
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
      expect(await collect(restored.flags())).toEqual([['answered a', 1, EXPIRY]])
    })

    test("an import restores a person's revocation, and never moves one back or on", async () => {
      const [place, target] = [await newStore(settings()), await newStore(settings())]
      const [store, restored, file] = [await place.open(), await target.open(), place.path('owners.jsonl')]
      const flags = ['missing', 'older', 'newer'].map(cutoffFlag)
      const [task, record] = [ownedTask(), heldBy('owner', { person: 'missing', cutoff: EXPIRY })]
      for (const flag of flags) await store.advanceCutoff(flag, EXPIRY)
      await store.claim(task, record)
      await exportStore(store, file)
      await restored.advanceCutoff(flags[1], 1)
      await restored.advanceCutoff(flags[2], EXPIRY + 5)
      for (const _ of [1, 2]) await importStore(restored, file)
      expect(await Promise.all(flags.map((flag) => restored.cutoff(flag)))).toEqual([EXPIRY, EXPIRY, EXPIRY + 5])
      expect(await restored.get(task)).toEqual(record)
    })

    test('an import that is cut off leaves no session free for another origin', async () => {
      const [from, place] = [await open(), await newStore(settings())]
      const ids = Array.from({ length: 300 }, (_, index) => `session-${index}`)
      for (const kind of ['session', 'session-use'])
        await Promise.all(ids.map((id) => from.claim({ ...ownedTask(id), kind }, heldBy('ann'))))
      await exportStore(from, place.path('export'))
      const store = await place.open()
      const transact = store.transact.bind(store)
      const idsOf = async (kind) => (await byId(store)).flatMap(([owned]) => (owned.kind === kind ? owned.id : []))
      // It asks for room before each batch, and stops there if the store is full.
      store.transact = async (transaction) => {
        expect(await idsOf('session-use')).toEqual(expect.arrayContaining(await idsOf('session')))
        return transact(transaction)
      }
      expect(await importStore(store, place.path('export'))).toMatchObject({ added: 600 })
    })

    test('an import keeps an existing owner, names the conflict, and adds the rest', async () => {
      const { file, target } = await backUp(['disputed', 'free'])
      const store = await target.open()
      await store.claim(ownedTask('disputed'), heldBy('bob'))
      expect(await target.run('store', 'import', file)).toMatchObject({
        code: 1,
        output: expect.stringContaining('disputed'),
      })
      expect((await byId(store)).map(([, { owner }]) => owner)).toEqual(['bob', 'ann'])
    })

    test('a cut, damaged or foreign file is refused before anything is written', async () => {
      const { file, target } = await backUp(['one', 'two'])
      const [header, one, two, , count] = readFileSync(file, 'utf8').split('\n')
      for (const [lines, cause] of [
        [[header, one, two], 'cut short'],
        [[header, one, two.slice(0, 30)], 'cut short'],
        [[header, one, count], 'closing count'],
        [[header.replace(/\d+/, '99'), one, two, count], 'format 99'],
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
