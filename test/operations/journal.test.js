import { closeSync, openSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync, writeSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test, vi } from 'vitest'
import { newChainId } from '../../dist/chain/ids.js'
import { Journal } from '../../dist/store/journal.js'
import { Segment } from '../../dist/store/journal-file.js'
import { StoreError } from '../../dist/store/store.js'
import { collect } from '../support/messages.js'
import { embeddedFolder, heldBy, newStore, ownedTask } from '../support/stores.js'

const JOURNAL = 'owners.mdb-journal-0'
const idsIn = async (store) => (await collect(store.entries())).map(([{ id }]) => id).sort()
const claimEach = async (store, ...ids) => {
  for (const id of ids) await store.claim(ownedTask(id), { owner: 'ann', createdAt: 1 })
}

/** What a gateway leaves that is killed after these claims. */
async function crashedAfter(...ids) {
  const folder = embeddedFolder()
  const store = folder.open()
  await claimEach(store, ...ids)
  return { folder: folder.copy(), storeId: store.id }
}

function spyOn(method, { prototype } = Segment) {
  const spy = vi.spyOn(prototype, method)
  onTestFinished(() => spy.mockRestore())
  return spy
}

test('nothing is confirmed before it is on the disk, not even to a reader or a second writer', async () => {
  const store = embeddedFolder().open()
  let finishSync
  const sync = spyOn('sync').mockImplementationOnce(() => new Promise((resolve) => (finishSync = resolve)))
  const confirmed = []
  const write = () =>
    [store.claim(ownedTask('one'), heldBy('ann')), store.raise(['finished one'], 1)].map(async (writing) =>
      confirmed.push(await writing),
    )
  const first = write()
  await expect.poll(() => sync.mock.calls).toHaveLength(1)
  const second = [...write(), store.get(ownedTask('one')).then((record) => confirmed.push(record))]
  await sleep(50)
  expect(confirmed).toEqual([])
  finishSync()
  await Promise.all([...first, ...second])
  expect(confirmed.filter((outcome) => outcome === true)).toHaveLength(1)
})

test('after a failed sync, what is confirmed does not depend on the pages that it may have lost', async () => {
  const folder = embeddedFolder()
  const store = folder.open()
  await claimEach(store, 'before')
  spyOn('sync').mockRejectedValueOnce(new Error('EIO'))
  await expect(claimEach(store, 'doubtful')).rejects.toThrow('the store is down: EIO')
  const file = openSync(folder.path(JOURNAL), 'r+')
  writeSync(file, '\0'.repeat(8), readFileSync(folder.path(JOURNAL)).indexOf('doubtful'))
  closeSync(file)
  await claimEach(store, 'doubtful', 'later')
  expect(await idsIn(folder.copy().open())).toEqual(['before', 'doubtful', 'later'])
})

function spoil(path, id) {
  const bytes = readFileSync(path)
  bytes[bytes.indexOf(id)] = 0
  writeFileSync(path, bytes)
}

test('a last write that a crash tore is left out, and is no loss', async () => {
  const { folder } = await crashedAfter('first', 'torn')
  spoil(folder.path(JOURNAL), 'torn')
  const store = folder.open()
  expect([await idsIn(store), folder.logs]).toEqual([['first'], []])
  await claimEach(store, 'next')
  expect(await idsIn(folder.copy().open())).toEqual(['first', 'next'])
})

const CUTS = [
  ['deleted', (path) => rmSync(path)],
  ['cut short', (path) => truncateSync(path, 20)],
]

test.each(CUTS)('a journal that is %s under a running store loses nothing', async (_, damage) => {
  const folder = embeddedFolder()
  const store = folder.open()
  await claimEach(store, 'before')
  damage(folder.path(JOURNAL))
  for (const ids of [
    ['after', 'before'],
    ['after', 'before', 'later'],
  ]) {
    await claimEach(store, ...ids)
    expect(await idsIn(folder.copy().open({ refuseLoss: true }))).toEqual(ids)
  }
})

test.each(CUTS)(
  'a write that fails is taken back, and costs nothing else of a journal that is %s',
  async (_, damage) => {
    const folder = embeddedFolder()
    const store = folder.open()
    await claimEach(store, 'before')
    damage(folder.path(JOURNAL))
    spyOn('append').mockImplementationOnce(() => {
      throw new Error('ENOSPC')
    })
    const failed = await Promise.allSettled([claimEach(store, 'failed'), store.raise(['failed'], 1)])
    expect(failed).toMatchObject([{ status: 'rejected' }, { status: 'rejected' }])
    await folder.close(store)
    const reopened = folder.open()
    expect([await idsIn(reopened), await collect(reopened.flags())]).toEqual([['before'], []])
    expect(await reopened.tasksOf(ownedTask().agent, 'ann', 9)).toEqual([{ id: 'before', createdAt: 1 }])
  },
)

test('a process that has a deleted journal open saves it, whoever wrote it', async () => {
  const folder = embeddedFolder()
  const [gateway, command] = [folder.open(), folder.open()]
  await claimEach(gateway, 'before')
  rmSync(folder.path(JOURNAL))
  await folder.close(command)
  expect(await idsIn(folder.copy().open({ refuseLoss: true }))).toEqual(['before'])
})

test('after a crash, a read needs no write', async () => {
  const store = (await crashedAfter('recent')).folder.open()
  const write = spyOn('locked', Journal)
  expect(await store.get(ownedTask('recent'))).toMatchObject({ owner: 'ann' })
  expect(write).not.toHaveBeenCalled()
})

test.each([
  ...CUTS,
  ['blank', (path) => writeFileSync(path, Buffer.alloc(statSync(path).size))],
  ['damaged before its last write', (path) => spoil(path, 'recent')],
])('a journal that is %s ends the chains from before, and stops the commands until then', async (_, damage) => {
  const { folder, storeId } = await crashedAfter('recent', 'last')
  damage(folder.path(JOURNAL))
  expect(() => folder.open({ refuseLoss: true })).toThrow(/journal-0 is missing or damaged\. If the gateway is running/)

  const store = folder.open()
  expect(folder.logs).toMatchObject([{ level: 'error', cause: expect.stringContaining(JOURNAL) }])
  expect(await store.transact({ flags: [], chain: { storeId, beganAt: 0 } })).toMatchObject({ lost: true })
  await folder.close(store)
  expect(folder.open({ refuseLoss: true }).id).toBe(store.id)
})

test('every command refuses a store that has lost its journal', async () => {
  const place = await newStore()
  await claimEach(await place.open(), 'recent')
  const backup = place.path('backup.jsonl')
  expect((await place.run('store', 'export', '--out', backup)).code).toBe(0)
  rmSync(place.path(`data/${JOURNAL}`))
  for (const command of [
    ['store', 'import', backup],
    ['store', 'export', '--out', place.path('second.jsonl')],
    ['revoke', '--chain', newChainId(Date.now())],
  ])
    expect((await place.run(...command)).stderr).toContain(`${JOURNAL} is missing or damaged`)
})

test('a new process does not append behind what the last one may have failed to sync', async () => {
  const { folder } = await crashedAfter('doubtful')
  await claimEach(folder.open(), 'later')
  const afterPowerLoss = folder.copy()
  const bytes = readFileSync(afterPowerLoss.path(JOURNAL), 'latin1').replace('doubtful', '\0'.repeat(8))
  writeFileSync(afterPowerLoss.path(JOURNAL), bytes, 'latin1')
  expect(await idsIn(afterPowerLoss.open())).toEqual(['doubtful', 'later'])
})

test('calls that go on while the store closes fail as in an outage', async () => {
  for (let round = 0; round < 30; round++) {
    const folder = embeddedFolder()
    const store = folder.open()
    const untilFailure = async (call) => {
      for (;;) await call(ownedTask())
    }
    const failures = [
      (task) => store.claim(task, heldBy('ann')),
      async (task) => store.remove(task, await store.claim(task, heldBy('ann'))),
      ({ id }) => store.values.put(id, { text: id, expiresAt: Date.now() + 60_000 }),
    ].map((call) => untilFailure(call).catch((error) => error))
    await sleep(round % 7)
    await folder.close(store)
    for (const failure of await Promise.all(failures)) expect(failure).toBeInstanceOf(StoreError)
  }
})

test('after a clean stop the LMDB file holds everything by itself', async () => {
  const folder = embeddedFolder()
  const store = folder.open()
  await claimEach(store, 'one', 'two')
  await folder.close(store)
  rmSync(folder.path(JOURNAL))
  const reopened = folder.open()
  expect([reopened.id, await idsIn(reopened), folder.logs]).toEqual([store.id, ['one', 'two'], []])
})

test('a list and a walk give each task once while the journal is being merged', async () => {
  const store = embeddedFolder().open()
  const tasks = Array.from({ length: 3500 }, () => ownedTask())
  await Promise.all(tasks.map((task, createdAt) => store.claim(task, { owner: 'ann', createdAt })))
  const context = { ...ownedTask(), kind: 'context' }
  let isMerged = false
  const merging = store.remove(context, await store.claim(context, heldBy('ann'))).then(() => (isMerged = true))
  const newest = { id: tasks.at(-1).id, createdAt: tasks.length - 1 }
  const walked = []
  for await (const [{ id }] of store.entries('task')) {
    walked.push(id)
    if (isMerged) continue
    expect(await store.countTasks(tasks[0].agent, 'ann')).toBe(tasks.length)
    expect(await store.tasksOf(tasks[0].agent, 'ann', 1)).toEqual([newest])
    await sleep(0)
  }
  await merging
  expect(walked.sort()).toEqual(tasks.map(({ id }) => id).sort())
})
