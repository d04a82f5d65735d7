import { randomUUID } from 'node:crypto'
import { createReadStream, createWriteStream } from 'node:fs'
import { link, rm } from 'node:fs/promises'
import { createInterface } from 'node:readline'
import { pipeline } from 'node:stream/promises'
import { z } from 'zod'
import { AGENT_NAME } from '../core/names.js'
import { inputsSchema } from '../policy/inputs-schema.js'
import { HANDLE_KINDS, type Handle, type Holding, STORE_FORMAT, type Store } from './store.js'

const BATCH = 500

const header = z.strictObject({ hopwardStore: z.number() })
const footer = z.strictObject({ records: z.number() })
const record = z.strictObject({
  kind: z.enum(HANDLE_KINDS),
  agent: z.string().regex(AGENT_NAME),
  id: z
    .string()
    .min(1)
    .refine((id) => Buffer.byteLength(id) <= 1024 && !/\p{Cc}/u.test(id)),
  owner: z.string().regex(/^[\w-]{1,64}$/),
  createdAt: z.int().min(0),
  skill: z.string().optional(),
  inputs: z.array(inputsSchema).optional(),
  context: z.string().optional(),
  alias: z.string().optional(),
})

/** Writes every owner as JSON lines, whole or not at all, and never over another file. Returns the count. */
export async function exportStore(store: Store, path: string): Promise<number> {
  let records = 0
  async function* lines() {
    yield `${JSON.stringify({ hopwardStore: STORE_FORMAT })}\n`
    for await (const [handle, holding] of store.entries()) {
      records++
      yield `${JSON.stringify({ ...handle, ...holding })}\n`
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

/** Adds the file's owners. One that the store already has is never changed. */
export async function importStore(
  store: Store,
  path: string,
): Promise<{ added: number; present: number; conflicts: Handle[] }> {
  // A first pass, so that a damaged file changes nothing.
  let records = 0
  for await (const _ of readBackup(path)) records++

  let present = 0
  const conflicts: Handle[] = []
  let batch: [Handle, Holding][] = []
  const flush = async () => {
    const claims = batch.map(async ([handle, holding]) => {
      const known = await store.get(handle)
      if ((known ?? (await store.claim(handle, holding))).owner !== holding.owner) conflicts.push(handle)
      else if (known) present++
    })
    batch = []
    await Promise.all(claims)
  }
  for await (const entry of readBackup(path)) if (batch.push(entry) === BATCH) await flush()
  await flush()
  return { added: records - present - conflicts.length, present, conflicts }
}

async function* readBackup(path: string): AsyncGenerator<[Handle, Holding]> {
  let number = 0
  let records = 0
  let ended = false
  for await (const line of createInterface({ input: createReadStream(path), crlfDelay: Number.POSITIVE_INFINITY })) {
    number++
    if (line.trim() === '') continue
    const value = parseLine(line.trim())
    const fail = (why: string) => new Error(`${path}:${number}: ${why}`)
    if (number === 1) {
      const format = header.safeParse(value).data?.hopwardStore
      if (format === undefined) throw fail('this is not a file from `hopward store export`')
      if (format !== STORE_FORMAT)
        throw fail(`it has store format ${format}, and this release reads format ${STORE_FORMAT}`)
      continue
    }
    const count = footer.safeParse(value).data?.records
    if (ended || (count !== undefined && count !== records)) throw fail('the closing count does not match the records')
    ended = count !== undefined
    if (ended) continue
    const { data } = record.safeParse(value)
    if (!data) throw fail('this line is damaged or cut short')
    const { kind, agent, id, ...holding } = data
    records++
    yield [{ kind, agent, id }, holding]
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
