// Picks one chain's records out of audit logs.
import { LRUCache } from 'lru-cache'
import { z } from 'zod'

const text = z.string().optional()
const texts = z.array(z.string()).readonly()
const decimal = z.string().regex(/^\d+(\.\d+)?$/)
const person = z.object({ iss: z.string(), sub: z.string() })
const ruling = z.object({ decision: z.enum(['approve', 'reject']), by: person, why: text })

const decision = z.object({
  time: z.iso.datetime(),
  id: z.string(),
  decision: z.enum(['allow', 'deny']),
  reason: z.string().nullable(),
  status: z.number().optional(),
  rule: z.string().nullish(),
  observed: text,
  detail: text,
  caller: z.string().nullable(),
  chain: texts,
  target: z.string().nullable(),
  skill: text,
  operation: z.string().nullable(),
  task: text,
  parent: text,
  parentTask: text,
  chainId: text,
  subject: text,
  person: person.optional(),
  people: texts.optional(),
  approval: z.object({ id: z.string(), decisions: z.array(ruling).readonly().optional() }).optional(),
  after: text,
  sets: texts.optional(),
  totals: z.record(z.string(), z.object({ amount: decimal, max: z.string() })).optional(),
  facts: z
    .object({
      intent: z.string(),
      chain: z.object({ ticket: z.string(), serving: texts.optional() }),
      marks: texts.optional(),
      spent: z.record(z.string(), decimal).optional(),
    })
    .optional(),
})

const outcome = z.object({
  time: z.iso.datetime(),
  decisionId: z.string(),
  chainId: text,
  result: z.string(),
  task: text,
  state: text,
  code: z.number().optional(),
  reason: text,
  late: z.boolean().optional(),
  durationMs: z.number(),
})

export type ChainRecord = z.output<typeof decision>
export type ChainOutcome = z.output<typeof outcome>
export type Ruling = z.output<typeof ruling>

/** Enough to sort a line. Only those of the chain are checked in full. */
const anyLine = z.object({
  kind: text,
  id: text,
  decisionId: text,
  chainId: text,
  approval: z.object({ id: z.string() }).optional(),
})

const REMEMBERED_APPROVAL_RECORDS = 50_000

/** Memory grows with the chain, and not with the logs. */
export class ChainLog {
  readonly #records = new Map<string, ChainRecord>()
  readonly #outcomes = new Map<string, ChainOutcome>()
  /** A first call has no chain until it is allowed, so only the approval's id ties its wait to the chain. */
  readonly #waits = new LRUCache<string, ChainRecord>({ max: REMEMBERED_APPROVAL_RECORDS })
  readonly #approvals = new Set<string>()
  unreadable = 0
  /** Set if the id turns out to be a decision's: that decision's chain, or null for none. */
  meant: string | null | undefined

  constructor(private readonly id: string) {}

  add(line: string): void {
    try {
      this.#take(JSON.parse(line.trim()))
    } catch {
      this.unreadable++
    }
  }

  get records(): ChainRecord[] {
    return [...this.#records.values()]
  }

  get outcomes(): ChainOutcome[] {
    return [...this.#outcomes.values()]
  }

  #take(json: unknown): void {
    const { kind, id, decisionId, chainId, approval } = anyLine.parse(json)
    if (kind === 'outcome' && (chainId === this.id || this.#records.has(decisionId ?? ''))) {
      const read = outcome.parse(json)
      this.#outcomes.set(JSON.stringify(read), read)
    }
    if (kind !== undefined) return
    if (id === undefined) throw new Error('not a record')
    if (id === this.id) this.meant = chainId ?? null
    if (chainId === this.id || (chainId === undefined && approval && this.#approvals.has(approval.id))) {
      this.#records.set(id, decision.parse(json))
      if (approval) this.#adopt(approval.id)
    } else if (chainId === undefined && approval) this.#waits.set(id, decision.parse(json))
  }

  #adopt(approval: string): void {
    if (this.#approvals.has(approval)) return
    this.#approvals.add(approval)
    for (const wait of this.#waits.values()) if (wait.approval?.id === approval) this.#records.set(wait.id, wait)
  }
}
