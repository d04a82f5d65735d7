import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { damageIn } from '../../dist/store/lmdb-file.js'
import { collect } from '../support/messages.js'
import { embeddedFolder, newStore } from '../support/stores.js'

/** Takes and frees pages in the same commits, which often leaves the file shorter than its header says. */
const WRITER = `
import { open } from 'lmdb'
const db = open({ path: process.argv[1], overlappingSync: false }).openDB({ name: 'scratch' })
for (let round = 0; ; round++) {
  db.transactionSync(() => {
    db.putSync(String(Math.random()), 'x'.repeat(Math.random() * 20000))
    const count = Math.random() * 3000
    for (let n = 0; n < count; n++) db.putSync(n, 'x'.repeat(200))
    for (let n = 0; n < count; n++) db.removeSync(n)
  })
  if (round === 0) console.log('writing')
}`

test('a store file is sound while it is being written, and after kill -9', async () => {
  const path = (await newStore()).path('owners.mdb')
  for (let kill = 0; kill < 8; kill++) {
    const writer = spawn(process.execPath, ['--input-type=module', '-e', WRITER, path])
    try {
      await once(writer.stdout, 'data')
      for (let look = 0; look < 50; look++) {
        expect(damageIn(path)).toBeUndefined()
        await sleep(5)
      }
    } finally {
      writer.kill('SIGKILL')
      await once(writer, 'close')
    }
    expect(damageIn(path)).toBeUndefined()
  }
})

/** Claims the same ids as its rival, with records that soon fill the journal, and prints each owner that it is told. */
const CLAIMER = `
import { writeSync } from 'node:fs'
const [module, folder, owner, from] = process.argv.slice(1)
const store = new (await import(module)).EmbeddedStore(folder, () => {})
for (let next = Number(from); ; ) {
  const claims = Array.from({ length: 20 }, async () => {
    const id = String(next++)
    const record = { owner, createdAt: 1, alias: 'x'.repeat(3000) }
    const [standing] = await Promise.all([store.claim({ kind: 'task', agent: 'a/b', id }, record), store.raise([id], 1)])
    return id + ' ' + standing.owner + '\\n'
  })
  writeSync(1, (await Promise.all(claims)).join(''))
}`

test('two processes agree on each owner, and what either was told outlasts kill -9', async () => {
  const folder = embeddedFolder()
  const module = new URL('../../dist/store/embedded.js', import.meta.url).href
  const told = new Map()
  const conflicts = []
  async function claimUntilKilled(owner, from, count) {
    const claimer = spawn(process.execPath, [
      '--input-type=module',
      '-e',
      CLAIMER,
      module,
      folder.path(''),
      owner,
      from,
    ])
    const closed = once(claimer, 'close')
    for await (const line of createInterface(claimer.stdout)) {
      const [id, standing] = line.split(' ')
      if ((told.get(id) ?? standing) !== standing) conflicts.push(id)
      told.set(id, standing)
      if (Number(id) >= from + count) claimer.kill('SIGKILL')
    }
    expect(await closed).toEqual([null, 'SIGKILL'])
  }
  for (let round = 0; round < 8; round++) {
    const from = Math.max(0, told.size - 100)
    await Promise.all([
      claimUntilKilled('ann', from, 2000 + round * 170),
      claimUntilKilled('bob', from, 3300 - round * 170),
    ])
  }

  const store = folder.open()
  const owners = new Map((await collect(store.entries())).map(([{ id }, { owner }]) => [id, owner]))
  const flags = new Set((await collect(store.flags())).map(([flag]) => flag))
  expect([conflicts, [...told].filter(([id, owner]) => owners.get(id) !== owner || !flags.has(id))]).toEqual([[], []])
  expect(new Set(told.values())).toEqual(new Set(['ann', 'bob']))
  expect((await store.countTasks('a/b', 'ann')) + (await store.countTasks('a/b', 'bob'))).toBe(owners.size)
  expect(folder.logs).toEqual([])
})
