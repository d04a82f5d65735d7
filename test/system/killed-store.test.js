import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { damageIn } from '../../dist/store/lmdb-file.js'
import { newStore } from '../support/stores.js'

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
