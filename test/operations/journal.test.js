import { closeSync, openSync, readFileSync, rmSync, truncateSync, writeFileSync, writeSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test, vi } from 'vitest'
import { JOURNAL_BYTES, Segment } from '../../dist/store/journal-file.js'
import { collect } from '../support/messages.js'
import { embeddedFolder, heldBy, ownedTask } from '../support/stores.js'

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

function spyOnSync() {
  const spy = vi.spyOn(Segment.prototype, 'sync')
  onTestFinished(() => spy.mockRestore())
  return spy
}

test('nothing is confirmed before it is on the disk, not even to a second writer of the same', async () => {
  const store = embeddedFolder().open()
  let finishSync
  const sync = spyOnSync().mockImplementationOnce(() => new Promise((resolve) => (finishSync = resolve)))
  const confirmed = []
  const write = () =>
    [store.claim(ownedTask('one'), heldBy('ann')), store.raise(['finished one'], 1)].map(async (writing) =>
      confirmed.push(await writing),
    )
  const first = write()
  await expect.poll(() => sync.mock.calls).toHaveLength(1)
  const second = write()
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
  spyOnSync().mockRejectedValueOnce(new Error('EIO'))
  await expect(claimEach(store, 'doubtful')).rejects.toThrow('the store is down: EIO')
  const file = openSync(folder.path(JOURNAL), 'r+')
  writeSync(file, '\0'.repeat(8), readFileSync(folder.path(JOURNAL)).indexOf('doubtful'))
  closeSync(file)
  await claimEach(store, 'doubtful', 'later')
  expect(await idsIn(folder.copy().open())).toEqual(['before', 'doubtful', 'later'])
})

test('a write that a crash tore is left out with all behind it, also once its place is taken', async () => {
  const { folder } = await crashedAfter('first', 'torn', 'behind')
  const bytes = readFileSync(folder.path(JOURNAL))
  bytes[bytes.indexOf('torn')] = 0
  writeFileSync(folder.path(JOURNAL), bytes)
  const store = folder.open()
  expect(await idsIn(store)).toEqual(['first'])
  await claimEach(store, 'next')
  expect(await idsIn(folder.copy().open())).toEqual(['first', 'next'])
})

test.each([
  ['deleted', (path) => rmSync(path)],
  ['cut short', (path) => truncateSync(path, JOURNAL_BYTES - 1)],
])('a journal that is %s ends the chains from before, and stops an export until then', async (_, damage) => {
  const { folder, storeId } = await crashedAfter('recent')
  damage(folder.path(JOURNAL))
  expect(() => folder.open({ keepFormat: true })).toThrow(/journal-0 is missing or cut short\. Put it back, or start/)

  const store = folder.open()
  expect(folder.logs).toMatchObject([{ level: 'error', cause: expect.stringContaining(JOURNAL) }])
  expect(await store.transact({ flags: [], chain: { storeId, beganAt: 0 } })).toMatchObject({ lost: true })
  await folder.close(store)
  expect(folder.open({ keepFormat: true }).id).toBe(store.id)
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
