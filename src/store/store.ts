import { join } from 'node:path'
import type { Inputs } from '../policy/inputs.js'

/** Raised with every change to the records or their keys, together with a migration. */
export const STORE_FORMAT = 1

/** An MCP session has two records: who opened it, and for which first caller it is used. */
export const HANDLE_KINDS = ['task', 'context', 'session', 'session-use'] as const

/** An id that an agent gave out. Ids of different agents never meet. */
export interface Handle {
  readonly kind: (typeof HANDLE_KINDS)[number]
  readonly agent: string
  readonly id: string
}

export const handleKey = ({ kind, agent, id }: Handle) => `${kind} ${agent} ${id}`

export function parseHandleKey(key: string): Handle {
  const [kind, agent, ...id] = key.split(' ')
  return { kind, agent, id: id.join(' ') } as Handle
}

export const embeddedPath = (dataDir: string) => join(dataDir, 'owners.mdb')

export class StoreError extends Error {
  constructor(cause: string) {
    super(`the store is down: ${cause}`)
  }
}

export interface Holding {
  /** A digest of the caller, its token's subject and the chain's first caller. */
  readonly owner: string
  readonly createdAt: number
  /** The skill that a task is pinned to; absent when it needs all. */
  readonly skill?: string | undefined
  /** Every set of inputs that a task has been sent, since the gateway cannot know which the agent took up. */
  readonly inputs?: readonly Inputs[] | undefined
  /** A task's context, by the agent's name for it. */
  readonly context?: string | undefined
  /** The owner's own name for a context. */
  readonly alias?: string | undefined
}

/** A count that is forgotten at `expiresAt`. The two fields together name it. */
export interface Counter {
  readonly name: string
  readonly expiresAt: number
}

/** What the gateway must remember. Every method rejects with a `StoreError` when the store cannot answer. */
export interface Store {
  /** Why it is known to be down. It recovers by itself. */
  readonly error: string | undefined
  get(handle: Handle): Promise<Holding | undefined>
  /** Stores durably unless the handle already has an owner, and returns the record that stands. */
  claim(handle: Handle, holding: Holding): Promise<Holding>
  /** Replaces the record of a handle that is already this owner's. */
  amend(handle: Handle, holding: Holding): Promise<void>
  /** Only if this is still the record that stands. */
  remove(handle: Handle, holding: Holding): Promise<void>
  /** Every record, in no order; one that is written meanwhile may be missed or given twice. */
  entries(): AsyncIterable<[Handle, Holding]>
  /** Up to `limit` ids of the owner's tasks. */
  tasksOf(agent: string, owner: string, limit: number): Promise<string[]>
  /** Adds one unless the count has reached `limit`. Exact under parallel calls. */
  spend(counter: Counter, limit: number): Promise<boolean>
  /** Like `spend`, for counts that a restart may forget. */
  count(counter: Counter, limit: number): Promise<boolean>
  spent(counter: Counter): Promise<number>
  close(): Promise<void>
}
