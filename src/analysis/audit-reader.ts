import { createReadStream } from 'node:fs'
import { pipeline, type Readable } from 'node:stream'
import { createGunzip } from 'node:zlib'
import { z } from 'zod'
import { linesOf } from '../core/files/lines.js'
import { ENDINGS, INTENTS, type Intent } from '../policy/facts.js'
import { firstCallSchema, inputsSchema } from '../policy/inputs-schema.js'

const texts = z.array(z.string())
const count = z.int().min(0)

const decimal = z.string().regex(/^\d+(\.\d+)?$/)
const byName = <Value extends z.ZodType>(value: Value) => z.record(z.string(), value).optional()

const person = z.object({
  issuer: z.string(),
  aliases: texts.optional(),
  subject: z.string(),
  in: texts,
  unsure: texts.optional(),
  catalog: z.string(),
  out: texts.optional(),
})

const auditedFacts = z.object({
  intent: z.enum(Object.keys(INTENTS) as Intent[]),
  scopes: texts,
  chain: z.discriminatedUnion('ticket', [
    z.object({ ticket: z.literal('invalid') }),
    z.object({ ticket: z.literal('none'), hops: count }),
    z.object({
      ticket: z.enum(['live', 'expired']),
      hops: count,
      upstream: texts,
      serving: texts,
      calls: count,
      links: z.array(z.string().nullable()).optional(),
      ended: z.enum(ENDINGS).optional(),
    }),
  ]),
  person: person.optional(),
  inputs: inputsSchema.optional(),
  webhook: z.string().optional(),
  foreignTask: z.boolean().optional(),
  sessionTaken: z.boolean().optional(),
  unrelatedTask: z.boolean().optional(),
  revokedTask: z.boolean().optional(),
  unlistedSkills: texts.optional(),
  marks: texts.optional(),
  recentMarks: byName(z.number()),
  spent: byName(decimal),
  first: firstCallSchema.optional(),
  bareFollowUp: z.boolean().optional(),
  foreignStore: z.boolean().optional(),
  engines: byName(z.boolean()),
  approvals: z.array(z.object({ decision: z.enum(['approve', 'reject']), by: person })).optional(),
})

const lack = z.object({
  what: z.enum(['allow', 'mayCall', 'entry']),
  caller: z.string(),
  target: z.string(),
  skill: z.string().optional(),
  serving: texts.optional(),
  link: count.optional(),
})

const record = z.object({
  time: z.iso.datetime(),
  id: z.string(),
  decision: z.enum(['allow', 'deny']),
  reason: z.string().nullable(),
  observed: z.string().optional(),
  lacks: z.array(lack).optional(),
  detail: z.string().optional(),
  caller: z.string().nullable(),
  target: z.string().nullable(),
  skill: z.string().optional(),
  operation: z.string().nullable(),
  chainId: z.string().optional(),
  rule: z.string().nullish(),
  task: z.string().optional(),
  subject: z.string().optional(),
  sets: texts.optional(),
  totals: byName(z.object({ amount: decimal, max: z.string(), key: z.string() })),
  earlier: z.object({ marks: z.record(z.string(), z.string()), totals: z.record(z.string(), z.string()) }).optional(),
  policy: z.string(),
  facts: auditedFacts.optional(),
})

export type ReadRecord = z.output<typeof record>

/** Undefined for a line that is not an audit record, such as one cut short by a full disk. */
export function parseRecord(line: string): ReadRecord | undefined {
  try {
    const value = JSON.parse(line.trim())
    // Half of a log's lines have a kind, and a failed parse is slow.
    return value.kind === undefined ? record.parse(value) : undefined
  } catch {
    return undefined
  }
}

const otherKind = z.object({ kind: z.enum(['outcome', 'checkpoint']) })

/** Whether a line that is no decision is a sound record all the same. */
export function isOtherKind(line: string): boolean {
  try {
    return otherKind.safeParse(JSON.parse(line.trim())).success
  } catch {
    return false
  }
}

/** Far more than the records of one write, or the 4 MiB that are written again after a truncation. */
const REMEMBERED_IDS = 100_000

/** Finds the records that log rotation has made the gateway write twice. Memory is bounded whatever the log's size. */
export class Repeats {
  #newer = new Set<string>()
  #older = new Set<string>()

  /** Notes the record, and says whether it has come before. */
  has({ id }: ReadRecord): boolean {
    if (this.#newer.has(id) || this.#older.has(id)) return true
    if (this.#newer.add(id).size === REMEMBERED_IDS) [this.#older, this.#newer] = [this.#newer, new Set()]
    return false
  }
}

function isCheckpoint(line: string): boolean {
  try {
    return line.includes('"checkpoint"') && JSON.parse(line.trim()).kind === 'checkpoint'
  } catch {
    return false
  }
}

/** The lines that tell of calls: all but the empty ones and the checkpoints. */
export async function* auditLines(path: string, onBytes?: (count: number) => void): AsyncGenerator<string> {
  for await (const line of allLines(path, onBytes)) if (line.trim() !== '' && !isCheckpoint(line)) yield line
}

/** The lines of a file, a `.gz` file or standard input (`-`), one at a time. */
export async function* allLines(path: string, onBytes?: (count: number) => void): AsyncGenerator<string> {
  const source: Readable = path === '-' ? process.stdin : createReadStream(path)
  const input = path.endsWith('.gz') ? pipeline(source, createGunzip(), () => {}) : source
  const lines = linesOf(input)
  source.on('data', (chunk: Buffer) => onBytes?.(chunk.length))
  try {
    yield* lines
  } catch (error) {
    throw new Error(`cannot read ${path}`, { cause: error })
  } finally {
    source.destroy()
  }
}
