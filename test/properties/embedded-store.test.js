// Two stores on one folder take turns at writing, and some records are large enough to fill the journal. The model is two
// maps. A copy of the folder stands for what a crash leaves.
import { setImmediate as nextTurn } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { collect } from '../support/messages.js'
import { embeddedFolder } from '../support/stores.js'

const AGENTS = ['a/one', 'a/two']
const OWNERS = ['ann', 'bob']
const owned = fc.record({
  kind: fc.constantFrom('task', 'task', 'context'),
  agent: fc.constantFrom(AGENTS[0], ...AGENTS),
  id: fc.constantFrom('1', '2', 'a b', 'größe 🫖', '"\\\u2028'),
})
const flag = fc.constantFrom('finished 1', 'finished 2', 'task a/one 1')
const by = fc.nat(1)
const claim = fc.record({
  move: fc.constant('claim'),
  by,
  ids: fc.array(owned, { minLength: 1, maxLength: 4 }),
  owner: fc.constantFrom(...OWNERS),
  createdAt: fc.nat(3),
  bytes: fc.constantFrom(0, 0, 0, 0, 0, 0, 0, 4_200_000),
})
const anyMove = fc.oneof(
  { arbitrary: claim, weight: 3 },
  { arbitrary: fc.record({ move: fc.constantFrom('update', 'remove', 'unlist'), by, id: owned }), weight: 3 },
  fc.record({ move: fc.constantFrom('raise', 'raise', 'renew', 'lower'), by, flag, at: fc.nat(1000) }),
  fc.record({ move: fc.constantFrom('crash', 'reopen'), by }),
)

const keyOf = ({ kind, agent, id }) => JSON.stringify([kind, agent, id])
const brief = ({ alias, ...record }) => ({ ...record, bytes: alias.length })
const byKey = ([a], [b]) => (a < b ? -1 : 1)

const MOVES = {
  async claim(store, { records }, { ids, owner, createdAt, bytes }) {
    const record = { owner, createdAt, alias: 'x'.repeat(bytes) }
    const standing = await Promise.all(ids.map((id) => store.claim(id, record)))
    for (const id of ids)
      if (!records.has(keyOf(id))) records.set(keyOf(id), { id, record, listed: id.kind === 'task' })
    expect(standing.map(brief)).toEqual(ids.map((id) => brief(records.get(keyOf(id)).record)))
  },
  async update(store, { records }, { id }) {
    const used = (record) => ({ ...record, usedAt: (record.usedAt ?? 10) + 1 })
    await store.update(id, used)
    const known = records.get(keyOf(id))
    if (known) known.record = used(known.record)
  },
  async remove(store, { records }, { id }) {
    await store.remove(id, records.get(keyOf(id))?.record ?? { owner: 'ann', createdAt: 0 })
    records.delete(keyOf(id))
  },
  async unlist(store, { records }, { id }) {
    const known = records.get(keyOf(id))
    if (!known?.listed) return
    await store.unlist(id, known.record)
    known.listed = false
  },
  async raise(store, { flags }, { flag, at }) {
    expect(await store.raise([flag], at)).toBe(!flags.has(flag))
    if (!flags.has(flag)) flags.set(flag, at)
  },
  async renew(store, { flags }, { flag, at }) {
    await store.renewFlag(flag, at)
    if (flags.has(flag)) flags.set(flag, at)
  },
  async lower(store, { flags }, { flag }) {
    await store.removeFlag(flag)
    flags.delete(flag)
  },
}

async function expectToHold(store, { records, flags }) {
  const all = [...records.values()]
  const entries = (await collect(store.entries())).map(([id, record]) => [keyOf(id), brief(record)])
  expect(entries.sort(byKey)).toEqual(all.map(({ id, record }) => [keyOf(id), brief(record)]).sort(byKey))
  for (const { id, record } of all) expect(brief(await store.get(id))).toEqual(brief(record))
  expect((await collect(store.flags())).sort(byKey)).toEqual([...flags].sort(byKey))
  const { raised } = await store.transact({ flags: ['finished 1', 'finished 2', 'task a/one 1'] })
  expect(raised).toEqual(new Set(flags.keys()))
  for (const [agent, owner] of AGENTS.flatMap((agent) => OWNERS.map((owner) => [agent, owner]))) {
    const listed = all
      .filter(({ id, record, listed }) => listed && id.agent === agent && record.owner === owner)
      .map(({ id, record }) => ({ id: id.id, createdAt: record.createdAt }))
      .sort((a, b) => b.createdAt - a.createdAt || (a.id < b.id ? 1 : -1))
    expect(await store.countTasks(agent, owner)).toBe(listed.length)
    for (let at = 0; at <= listed.length; at++)
      expect(await store.tasksOf(agent, owner, 2, listed[at - 1])).toEqual(listed.slice(at, at + 2))
  }
}

test('the embedded store gives each of its users what was written, before and after a merge or a crash', async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(anyMove, { minLength: 10, maxLength: 30 }), async (moves) => {
      const folder = embeddedFolder()
      const stores = [folder.open(), folder.open()]
      const model = { records: new Map(), flags: new Map() }
      for (const step of moves) {
        if (step.move === 'crash') {
          const copy = folder.copy()
          await expectToHold(copy.open(), model)
          await copy.remove()
        } else if (step.move === 'reopen') {
          await folder.close(stores[step.by])
          stores[step.by] = folder.open()
        } else await MOVES[step.move](stores[step.by], model, step)
        // A store looks for the other's writes once in each turn.
        await nextTurn()
        await expectToHold(stores[1 - step.by], model)
      }
      await folder.remove()
    }),
    { seed: Number(process.env.STORE_SEED ?? 14), numRuns: Number(process.env.STORE_RUNS ?? 12) },
  )
})
