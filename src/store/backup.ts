import { randomUUID } from 'node:crypto'
import { createReadStream, createWriteStream } from 'node:fs'
import { link, rm } from 'node:fs/promises'
import { pipeline } from 'node:stream/promises'
import { z } from 'zod'
import { linesOf } from '../core/files/lines.js'
import { AGENT_NAME } from '../core/names.js'
import { firstCallSchema, inputsSchema } from '../policy/inputs-schema.js'
import { isCutoff } from './cutoffs.js'
import { markIn } from './marks.js'
import { ID_KINDS, type OwnedId, PUSH_KINDS, STORE_FORMAT, type Store, unreadableFormat } from './store.js'
import { AMOUNT } from './sums.js'

const BATCH = 500
/** Imported marks wait at least this long for the records that name them. */
const IMPORT_MS = 24 * 3_600_000

const word = z.string().regex(/^[\w-]{1,64}$/)
const time = z.int().min(0)
const header = z.strictObject({ hopwardStore: z.number() })
const footer = z.strictObject({ records: z.number() })
const owner = z.strictObject({
  kind: z.enum(ID_KINDS),
  agent: z.string().regex(AGENT_NAME),
  id: z
    .string()
    .min(1)
    .refine((id) => Buffer.byteLength(id) <= 1024 && !/\p{Cc}/u.test(id)),
  owner: word,
  createdAt: time,
  usedAt: time.optional(),
  skill: z.string().optional(),
  inputs: z.array(inputsSchema).optional(),
  first: firstCallSchema.optional(),
  context: z.string().optional(),
  alias: z.string().optional(),
  chainId: word.optional(),
  person: word.optional(),
  provenance: z.string().optional(),
  cutoff: time.optional(),
  work: word.optional(),
  startedBy: z.array(word).optional(),
  above: z.strictObject({ work: z.array(word), chains: z.array(word) }).optional(),
  joined: z.array(z.strictObject({ work: word, until: time })).optional(),
  webhooks: z.array(z.strictObject({ kind: z.enum(PUSH_KINDS), id: word })).optional(),
  terms: z.string().optional(),
  task: z.string().optional(),
  configId: z.string().optional(),
})
const bearer = z.string().regex(/^[\w -]{1,128}$/)
const decision = z.string().regex(/^[\w-]{0,64}$/)
const entry = z.union([
  owner,
  z.strictObject({
    bearer,
    until: time,
    marks: z.array(z.strictObject({ mark: z.string().min(1), decision, at: time })),
    followers: z.array(bearer),
  }),
  z.strictObject({ sum: z.string().min(1).max(1024), amount: z.string().regex(AMOUNT), decision, expiresAt: time }),
  z.strictObject({ flag: z.string().regex(/^[\w -]{1,256}$/), createdAt: time, expiresAt: time.optional() }),
])
type Entry = z.output<typeof entry>

/** Writes every owner, flag, mark and sum as JSON lines, whole or not at all, and never over another file. Returns the count. */
export async function exportStore(store: Store, path: string): Promise<number> {
  let records = 0
  async function* lines() {
    yield `${JSON.stringify({ hopwardStore: STORE_FORMAT })}\n`
    for await (const [owned, record] of store.entries()) {
      records++
      yield `${JSON.stringify({ ...owned, ...record })}\n`
    }
    // After them, so that every task in the file has the end and the marks that it had when it was read.
    for await (const [flag, createdAt, expiresAt] of store.flags()) {
      records++
      yield `${JSON.stringify({ flag, createdAt, expiresAt })}\n`
    }
    for await (const { name, until, marks, followers } of store.bearers.entries()) {
      records++
      const listed = Object.entries(marks).map(([mark, set]) => ({ mark, ...set }))
      yield `${JSON.stringify({ bearer: name, until, marks: listed, followers })}\n`
    }
    for await (const { name, ...sum } of store.sums.entries()) {
      records++
      yield `${JSON.stringify({ sum: name, ...sum })}\n`
    }
    yield `${JSON.stringify({ records })}\n`
  }
  const draft = `${path}.${randomUUID()}`
  try {
    await pipeline(lines, createWriteStream(draft, { mode: 0o600, flush: true }))
    await link(draft, path)
  } finally {
    await rm(draft, { force: true })
  }
  return records
}

/** Adds the file's records. An owner that the store already has is never changed. */
export async function importStore(
  store: Store,
  path: string,
): Promise<{ added: number; present: number; conflicts: OwnedId[] }> {
  // A first pass, so that a damaged file changes nothing.
  let records = 0
  for await (const _ of readBackup(path)) records++

  let present = 0
  const conflicts: OwnedId[] = []
  const add = async (one: Entry) => {
    if ('sum' in one) {
      const { sum: name, ...sum } = one
      if (sum.expiresAt <= Date.now() || !(await store.sums.merge({ name, ...sum }))) present++
      return
    }
    if ('bearer' in one) {
      const { bearer: name, followers } = one
      const [standing] = (await store.transact({ flags: [], bearers: [name] })).marks
      if (one.marks.every(({ mark }) => markIn(standing, mark))) present++
      const marks = Object.fromEntries(one.marks.map(({ mark, ...set }) => [mark, set]))
      await store.bearers.merge({ name, until: Math.max(one.until, Date.now() + IMPORT_MS), marks, followers })
      return
    }
    if ('flag' in one && isCutoff(one.flag)) {
      if ((await store.cutoff(one.flag)) >= one.createdAt) present++
      else await store.advanceCutoff(one.flag, one.createdAt)
      return
    }
    if ('flag' in one) {
      // With its old time, a sweep that has not yet seen its task would remove it.
      const at = one.expiresAt === undefined ? Math.max(one.createdAt, Date.now()) : one.createdAt
      if (await store.raise([one.flag], at, one.expiresAt)) return
      present++
      if (one.expiresAt === undefined) await store.renewFlag(one.flag, at)
      return
    }
    const { kind, agent, id, ...record } = one
    const owned = { kind, agent, id }
    const known = await store.get(owned)
    if ((known ?? (await store.claim(owned, record))).owner !== record.owner) conflicts.push(owned)
    else if (known) present++
  }
  const pass = async (takes: (one: Entry) => boolean, write: (one: Entry) => Promise<unknown>) => {
    const batch: Entry[] = []
    const flush = async () => {
      await store.transact({ flags: [], needsRoom: true })
      await Promise.all(batch.splice(0).map(write))
    }
    for await (const one of readBackup(path)) if (takes(one) && batch.push(one) === BATCH) await flush()
    await flush()
  }
  const isOrigin = (one: Entry) => 'kind' in one && one.kind === 'session-use'
  // So that a running gateway never sees a task without its end or marks, or a session without the origin that it is used for.
  const goesFirst = (one: Entry) => !('kind' in one) || isOrigin(one)
  await pass(goesFirst, add)
  await pass((one) => !goesFirst(one), add)
  // A sweep may have taken an old origin for an orphan before its session came.
  await pass(isOrigin, async (one) => {
    if (!('kind' in one)) return
    const { kind, agent, id, ...record } = one
    await store.claim({ kind, agent, id }, record)
  })
  return { added: records - present - conflicts.length, present, conflicts }
}

async function* readBackup(path: string): AsyncGenerator<Entry> {
  let number = 0
  let records = 0
  let ended = false
  for await (const line of linesOf(createReadStream(path))) {
    number++
    if (line.trim() === '') continue
    const value = parseLine(line.trim())
    const fail = (why: string) => new Error(`${path}:${number}: ${why}`)
    if (number === 1) {
      const format = header.safeParse(value).data?.hopwardStore
      if (format === undefined) throw fail('this is not a file from `hopward store export`')
      if (unreadableFormat(format)) throw fail(`it has ${unreadableFormat(format)}`)
      continue
    }
    const count = footer.safeParse(value).data?.records
    if (ended || (count !== undefined && count !== records)) throw fail('the closing count does not match the records')
    ended = count !== undefined
    if (ended) continue
    const { data } = entry.safeParse(value)
    if (!data) throw fail('this line is damaged or cut short')
    records++
    yield data
  }
  if (!ended) throw new Error(`${path} is cut short: it has no closing count`)
}

function parseLine(line: string): unknown {
  try {
    return JSON.parse(line)
  } catch {
    return undefined
  }
}
