import { describe, expect, test } from 'vitest'
import { exportStore, importStore } from '../../dist/store/backup.js'
import { chainBearer, contextBearer } from '../../dist/store/bearer-names.js'
import { forgetMarks } from '../../dist/store/mark-sweep.js'
import { collect } from './messages.js'
import { heldBy, newCounter, newStore, ownedTask } from './stores.js'

const UNTIL = Date.now() + 3_600_000
const inParallel = (count, call) => Promise.all(Array.from({ length: count }, (_, index) => call(index)))
const write = (store, writes, reads) =>
  store.transact({ flags: [], ...reads, writes: { unless: [], raise: [], ...writes } })
const marking = (name, more) => ({ bearer: { name, until: UNTIL }, set: [], from: [], to: [], ...more })
const mark = (store, name, more, decision = 'd') => write(store, { marking: marking(name, more), decision })
const marksOf = async (store, ...bearers) =>
  (await store.transact({ flags: [], bearers })).marks.map((marks) => Object.keys(marks).sort().join())
const add = (store, amount, max, decision = 'd', name = 's') =>
  write(store, { add: [{ name, amount, max, expiresAt: UNTIL }], decision }, { sums: [name] })
const sumOf = async (store, name = 's') => (await store.transact({ flags: [], sums: [name] })).sums[0]

/** What every store must do for marks, sums and one-time values. `settings()` gives what goes under `store`. */
export function memoryContract(settings) {
  const open = async () => (await newStore(settings())).open()

  describe('marks and sums', () => {
    test('a mark reaches followers at once and later, through circles, and never goes against the flow', async () => {
      const store = await open()
      await mark(store, 'a', { set: ['early'] }, 'first')
      await mark(store, 'b', { from: ['a'], to: ['a'] })
      await mark(store, 'reader', { from: ['b'], set: ['constructor'] })
      await mark(store, 'ab', { from: ['reader'] })
      await mark(store, 'b', { set: ['late', 'early'], recent: { name: 'origin', until: UNTIL } }, 'second')
      const [both, all] = ['early,late', 'constructor,early,late']
      expect(await marksOf(store, 'a', 'b', 'reader', 'ab', 'origin', 'x')).toEqual([both, both, all, all, both, ''])
      expect((await store.transact({ flags: [], bearers: ['ab', 'origin'] })).marks).toMatchObject([
        { early: { decision: 'first' }, late: { decision: 'second' } },
        { early: { decision: 'second' } },
      ])
    })

    test('of two parallel calls that each forbid the mark of the other, one wins', async () => {
      const store = await open()
      const call = (bearer, own, other) =>
        write(
          store,
          { marking: marking(bearer, { set: [own] }), unlessMarked: [{ bearer, mark: other, since: 0 }] },
          { bearers: [bearer] },
        )
      const pairs = await inParallel(20, (at) => Promise.all([call(`c${at}`, 'x', 'y'), call(`c${at}`, 'y', 'x')]))
      expect(pairs.map((pair) => pair.filter(({ written }) => written).length)).toEqual(Array(20).fill(1))
    })

    test('sums are exact in decimals, past 64 bits and under parallel calls', async () => {
      const store = await open()
      const found = await inParallel(50, (at) => add(store, '0.1', '3', `d${at}`))
      expect(found.filter(({ written }) => written)).toHaveLength(30)
      expect(await sumOf(store)).toEqual({
        amount: '3',
        decision: `d${found.findIndex(({ sums }) => sums[0]?.amount === '2.9')}`,
      })
      const max = '100000000000000000000000'
      expect((await add(store, '99999999999999999999996.999999999999999999999', max)).written).toBe(true)
      expect((await add(store, '0.000000000000000000002', max)).written).toBe(false)
      await add(store, '0.000000000000000000001', max, 'last')
      expect((await add(store, '0', max, 'free')).written).toBe(true)
      expect(await sumOf(store)).toEqual({ amount: max, decision: 'last' })
    })

    test('a step that one condition stops writes nothing, and a one-time value serves one call', async () => {
      const [store, counter] = [await open(), { ...newCounter(), limit: 100 }]
      await store.values.put('once', { text: 'approved', expiresAt: UNTIL })
      await mark(store, 'other', { set: ['m'] })
      const whole = {
        marking: marking('c', { set: ['m'] }),
        add: [{ name: 's', amount: '2', max: '100', expiresAt: UNTIL }],
        use: [{ name: 'once', text: 'approved', leaves: 'used' }],
        unlessMarked: [{ bearer: 'other', mark: 'm', since: UNTIL }],
      }
      const step = (more) => write(store, { ...whole, ...more }, { counter, bearers: ['other'], sums: ['s'] })
      for (const stop of [
        { add: [{ ...whole.add[0], max: '1.99' }] },
        { use: [{ name: 'once', text: 'other' }] },
        { use: [{ name: 'missing', text: '' }] },
        { unlessMarked: [{ bearer: 'other', mark: 'm', since: 0 }] },
      ])
        expect(await step(stop)).toMatchObject({ written: false, count: 0, sums: [undefined], usedUp: 'use' in stop })
      expect(await marksOf(store, 'c')).toEqual([''])
      expect((await inParallel(20, () => step())).filter(({ written }) => written)).toHaveLength(1)
      expect(await step()).toMatchObject({ usedUp: true, count: 1, sums: [{ amount: '2' }] })
      expect(await store.values.get('once')).toEqual({ text: 'used', expiresAt: UNTIL })
      await step({ use: [{ name: 'once', text: 'used' }] })
      expect(await store.values.get('once')).toBeUndefined()
    })

    test('marks go when their time is up and no task or context can bring them back', async () => {
      const [store, task, record] = [await open(), ownedTask(), heldBy('ann', { chainId: 'kept' })]
      const [kept, gone, context] = [chainBearer('kept'), chainBearer('gone'), contextBearer('a/b', 'unanswered')]
      const left = async () => (await collect(store.bearers.entries())).map(({ name }) => name).sort()
      await store.claim(task, record)
      await mark(store, kept, { set: ['m'], to: [gone, context], recent: { name: 'origin', until: UNTIL } })
      await forgetMarks(store, UNTIL - 1, 1000)
      expect(await left()).toHaveLength(4)
      await forgetMarks(store, UNTIL + 1, 1000)
      expect(await left()).toEqual([kept, context])
      expect(await marksOf(store, kept, gone)).toEqual(['m', ''])
      await store.remove(task, record)
      await forgetMarks(store, UNTIL + 2000, 1000)
      expect(await left()).toEqual([])
    })

    test('a conversation that stays in use does not keep the names of the chains that are gone', async () => {
      const [store, busy] = [await open(), { name: 'busy', until: UNTIL + 5000 }]
      await mark(store, 'busy', { bearer: busy })
      await mark(store, 'gone', { from: ['busy'] })
      await mark(store, 'live', { bearer: { ...busy, name: 'live' }, from: ['busy'] })
      await forgetMarks(store, UNTIL + 1, 1000)
      expect(await collect(store.bearers.entries())).toContainEqual({ ...busy, marks: {}, followers: ['live'] })
    })

    test('an import restores marks, who follows them and sums, and lowers nothing', async () => {
      const place = await newStore(settings())
      const [store, restored, file] = [await place.open(), await open(), place.path('export')]
      await mark(store, 'a', { set: ['m'], to: ['b'] }, 'setter')
      for (const name of ['s', 't']) await add(store, '7.5', '100', 'payer', name)
      await add(restored, '9', '100', 'later', 't')
      await exportStore(store, file)
      expect(await importStore(restored, file)).toMatchObject({ conflicts: [] })
      expect(await importStore(restored, file)).toMatchObject({ added: 0 })
      const read = { flags: [], bearers: ['a', 'b'], sums: ['s'] }
      expect(await restored.transact(read)).toEqual(await store.transact(read))
      expect(await sumOf(restored, 't')).toEqual({ amount: '9', decision: 'later' })
      await mark(restored, 'a', { set: ['n'] })
      expect(await marksOf(restored, 'b')).toEqual(['m,n'])
    })
  })
}
