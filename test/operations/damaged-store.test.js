import { readFileSync, statSync, writeFileSync } from 'node:fs'
import { gunzipSync } from 'node:zlib'
import { open } from 'lmdb'
import { expect, test } from 'vitest'
import { damageIn } from '../../dist/store/lmdb-file.js'
import { heldBy, newStore, ownedTask } from '../support/stores.js'

const FILE = 'data/owners.mdb'
const pageSizeOf = (bytes) => bytes.readUInt32LE(48)
const lastPageOf = (bytes) => {
  const [older, newer] = [0, pageSizeOf(bytes)].map((at) => bytes.subarray(at))
  return Number((older.readBigUInt64LE(152) > newer.readBigUInt64LE(152) ? older : newer).readBigUInt64LE(144))
}

async function filledStore() {
  const place = await newStore()
  const store = await place.open()
  await Promise.all(Array.from({ length: 300 }, (_, n) => store.claim(ownedTask(`task-${n}`), heldBy('ann'))))
  await place.close()
  return { place, sound: readFileSync(place.path(FILE)) }
}

test('a store file is refused wherever it was cut, and when its header or a root is overwritten', async () => {
  const { place, sound } = await filledStore()
  const page = pageSizeOf(sound)
  const everyHalfPage = Array.from({ length: (2 * sound.length) / page }, (_, n) => (n * page) / 2)
  const damaged = [
    ...[1, 100, page + 100, sound.length - 1, ...everyHalfPage].map((length) => sound.subarray(0, length)),
    ...[0, 'garbage'].flatMap((filler) => [
      Buffer.from(sound).fill(filler, 0, page),
      Buffer.from(sound).fill(filler, page, 2 * page),
      Buffer.from(sound).fill(filler, 2 * page),
    ]),
  ]
  for (const bytes of damaged) {
    writeFileSync(place.path(FILE), bytes)
    await expect(place.open(), `${bytes.length} bytes`).rejects.toThrow(/owners\.mdb is damaged/)
    expect(readFileSync(place.path(FILE)).equals(bytes)).toBe(true)
  }
  writeFileSync(place.path(FILE), sound)
  expect(await (await place.open()).get(ownedTask('task-299'))).toMatchObject({ owner: 'ann' })
})

test('every command that opens a truncated store names the remedy', async () => {
  const { place, sound } = await filledStore()
  const backup = place.path('owners.jsonl')
  expect((await place.run('store', 'export', '--out', backup)).code).toBe(0)
  writeFileSync(place.path(FILE), sound.subarray(0, sound.length / 2))
  for (const command of [
    ['serve'],
    ['serve', '--dry-run'],
    ['store', 'export', '--out', place.path('other.jsonl')],
    ['store', 'import', backup],
    ['revoke', '--chain', '019b7a3c-52e1-7c4d-9a40-6f1e2d8b7c55'],
  ]) {
    const { code, stderr } = await place.run(...command)
    expect(code).toBeGreaterThan(0)
    expect(stderr).toMatch(/owners\.mdb is damaged: it has been cut short.*Move it away.*hopward store import/)
  }
})

test('a sound file whose last pages were never written is taken, until it loses one that is in use', async () => {
  const { place } = await filledStore()
  const path = place.path(FILE)
  const root = open({ path, overlappingSync: false })
  const scratch = root.openDB({ name: 'scratch' })
  const isShort = () => statSync(path).size <= lastPageOf(readFileSync(path)) * pageSizeOf(readFileSync(path))
  for (let round = 1; round <= 20 && !isShort(); round++) {
    root.transactionSync(() => {
      scratch.putSync(`kept ${round}`, 'x'.repeat(10_000))
      for (let n = 0; n < 500 * round; n++) scratch.putSync(n, 'x'.repeat(200))
      for (let n = 0; n < 500 * round; n++) scratch.removeSync(n)
    })
  }
  await root.close()
  expect(isShort()).toBe(true)
  expect(damageIn(path)).toBeUndefined()
  writeFileSync(path, readFileSync(path).subarray(0, 8 * pageSizeOf(readFileSync(path))))
  expect(damageIn(path)).toMatch(/cut short/)
})

test('a file of format 1 is sound', async () => {
  const place = await newStore()
  writeFileSync(
    place.path('old.mdb'),
    gunzipSync(readFileSync(new URL('../fixtures/format-1/owners.mdb.gz', import.meta.url))),
  )
  expect(damageIn(place.path('old.mdb'))).toBeUndefined()
})
