import { join } from 'node:path'
import { derivedId } from '../core/derived-id.js'
import { Outage } from '../core/refusal.js'
import type { FirstCall, Inputs } from '../policy/facts.js'
import type { ChainOrigin, StoreIdentity } from './identity.js'
import type { Bearers, Marking, Marks, MarkTest } from './marks.js'
import type { Addition, Sum, Sums } from './sums.js'
import type { Values } from './values.js'

/** Raised with every change to the records or their keys, together with a migration. */
export const STORE_FORMAT = 2

/** Format 2 only adds to format 1. Its number keeps out older releases, which would ignore ends and revocations. */
export const unreadableFormat = (format: unknown) =>
  [1, STORE_FORMAT].includes(Number(format))
    ? undefined
    : `store format ${format}, and this release reads formats 1 and ${STORE_FORMAT}`

/** A webhook's registration. The agent posts to the gateway for a relayed one, and dials a direct one itself. */
export const PUSH_KINDS = ['relayed-push', 'direct-push'] as const
export type PushKind = (typeof PUSH_KINDS)[number]

/** An MCP session has two records: who opened it, and for which origin it is used. */
export const ID_KINDS = ['task', 'context', 'session', 'session-use', ...PUSH_KINDS] as const

/** An id that an agent gave out. Ids of different agents never meet. */
export interface OwnedId {
  readonly kind: (typeof ID_KINDS)[number]
  readonly agent: string
  readonly id: string
}

export const idKey = ({ kind, agent, id }: OwnedId) => `${kind} ${agent} ${id}`

export function parseIdKey(key: string): OwnedId {
  const [kind, agent, ...id] = key.split(' ')
  return { kind, agent, id: id.join(' ') } as OwnedId
}

/** A task of format 1 gets a chain of its own, so that it can end and be revoked like any other. */
export const chainOfOldTask = ({ agent, id }: OwnedId) => derivedId(`chain ${agent} ${id}`)

export const embeddedPath = (dataDir: string) => join(dataDir, 'owners.mdb')

/** How often the retention tries to make room in a full store. */
export const PAUSE_WHEN_FULL_MS = 30_000

export class StoreError extends Outage {
  constructor(cause: string, state: 'down' | 'full' = 'down') {
    super(`the store is ${state}: ${cause}`, state === 'full' ? PAUSE_WHEN_FULL_MS / 1000 : undefined)
  }
}

export interface OwnerRecord {
  /** A key of an `Owner`. It never changes. */
  readonly owner: string
  readonly createdAt: number
  /** Its last use, to within the store's `useInterval`. Absent until that is later than its creation. */
  readonly usedAt?: number | undefined
  /** The skill that a task is pinned to; absent when it needs all. */
  readonly skill?: string | undefined
  /** Every set of inputs that a task has been sent, since the gateway cannot know which the agent took up. */
  readonly inputs?: readonly Inputs[] | undefined
  /** What a task's chain keeps of its first call. */
  readonly first?: FirstCall | undefined
  /** A task's context, by the agent's name for it. */
  readonly context?: string | undefined
  /** The owner's own name for a context. */
  readonly alias?: string | undefined
  /** The chain that made a task or context. Absent in format 1, like the fields below. */
  readonly chainId?: string | undefined
  /** For an MCP task, the key of its chain's person. A session's stream may tell of it without a ticket. */
  readonly person?: string | undefined
  /** For an MCP task made in mid-chain, its `Provenance`, sealed. Such a stream is judged by it. */
  readonly provenance?: string | undefined
  /** The `cutoff` of the ticket that made a task. */
  readonly cutoff?: number | undefined
  /** The id under which tickets know the task. */
  readonly work?: string | undefined
  /** The work that the task's caller was doing. */
  readonly startedBy?: readonly string[] | undefined
  readonly above?: Ancestry | undefined
  /** Sends that named no task and were answered with this one, each until its ticket expires. */
  readonly joined?: readonly { readonly work: string; readonly until: number }[] | undefined
  /** A task's registrations. */
  readonly webhooks?: readonly { readonly kind: PushKind; readonly id: string }[] | undefined
  /** A registration's `Terms`, sealed. */
  readonly terms?: string | undefined
  /** A registration's task, once that is known. */
  readonly task?: string | undefined
  /** The agent's id for a registration, once that is known. */
  readonly configId?: string | undefined
}

/** A place in an owner's list of tasks. */
export interface ListedTask {
  readonly id: string
  readonly createdAt: number
}

/** Both stores order the ids of one moment by their bytes. */
export const newestFirst = (a: ListedTask, b: ListedTask) =>
  b.createdAt - a.createdAt || Buffer.compare(Buffer.from(b.id), Buffer.from(a.id))

/** The work whose cancel, and the chains whose revocation, reach down to something. */
export interface Ancestry {
  readonly work: readonly string[]
  readonly chains: readonly string[]
}

/** A count that is forgotten at `expiresAt`. The two fields together name it. */
export interface Counter {
  readonly name: string
  readonly expiresAt: number
}

export type Flag = [name: string, raisedAt: number, expiresAt?: number]

/** One of the store's `values`, which is used up if it still has this text. */
export interface OneTimeValue {
  readonly name: string
  readonly text: string
  /** The text that it has from then until it expires. Without one it is removed. */
  readonly leaves?: string | undefined
}

/** Reads, and writes that depend on them, as one step. A flag is a name that, once raised, stays raised. */
export interface Transaction {
  /** A cutoff is asked for by `movedPast`. */
  readonly flags: readonly string[]
  readonly counter?: (Counter & { readonly limit: number }) | undefined
  /** The bearers whose marks it reads. */
  readonly bearers?: readonly string[] | undefined
  /** The sums that it reads. */
  readonly sums?: readonly string[] | undefined
  /** The chain that it is for, whose state the store may have lost. */
  readonly chain?: ChainOrigin | undefined
  /** It admits work that will need records, and so fails on a full store. Nothing else does. */
  readonly needsRoom?: boolean | undefined
  /** Made all together with one more on the counter, or not at all: not if the counter has reached its limit. */
  readonly writes?:
    | {
        /** Nor if one of these, which are among `flags`, is raised. */
        readonly unless: readonly string[]
        /** Nor, without this, if the chain's state was lost. */
        readonly despiteLoss?: boolean
        readonly raise: readonly string[]
        /** Nor if this id has an owner other than `owners`. It is not a task's. */
        readonly claim?: { readonly id: OwnedId; readonly record: OwnerRecord; readonly owners: readonly string[] }
        /** Nor if one of these holds. Their bearers are among `bearers`. */
        readonly unlessMarked?: readonly MarkTest[] | undefined
        /** Nor if one of these, each to another of `sums`, would pass its `max`. */
        readonly add?: readonly Addition[] | undefined
        /** Nor if one of these is gone or has changed. */
        readonly use?: readonly OneTimeValue[] | undefined
        readonly marking?: Marking | undefined
        /** The id that marks and sums remember. */
        readonly decision?: string | undefined
      }
    | undefined
}

/** What a transaction found, before its own writes. */
export interface Found {
  readonly raised: ReadonlySet<string>
  readonly count: number
  readonly claimedByOther: boolean
  readonly lost: boolean
  /** One for each of `bearers`. */
  readonly marks: readonly Marks[]
  /** One for each of `sums`. Undefined for one that is still zero. */
  readonly sums: readonly (Sum | undefined)[]
  /** A value to use is gone or has changed. */
  readonly usedUp: boolean
  /** Its writes were made. */
  readonly written: boolean
}

export const LONGEST_USE_INTERVAL_MS = 3_600_000

/** What the gateway must remember. Every method rejects with a `StoreError` when the store cannot answer. */
export interface Store {
  /** Why it is known to be down. It recovers by itself. */
  readonly error: string | undefined
  /** Why it takes no new work, though it answers. */
  readonly full: string | undefined
  /** It is a server, which can change behind the gateway's back and come back after a failover. */
  readonly isShared: boolean
  /** The same for all gateways that share this store, and for no other store. It changes when data is lost. */
  readonly id: string
  readonly identity: Pick<StoreIdentity, 'losses' | 'hasLost'>
  /** How old a record's last use may get before a new one is stored. The retention shortens it. */
  useInterval: number
  readonly format: number
  readonly values: Values
  readonly bearers: Bearers
  readonly sums: Sums
  get(owned: OwnedId): Promise<OwnerRecord | undefined>
  /** Stores durably unless the id already has an owner, and returns the record that stands. */
  claim(owned: OwnedId, record: OwnerRecord): Promise<OwnerRecord>
  /** Changes a record that exists, losing no parallel change. `change` may run several times. */
  update(owned: OwnedId, change: (record: OwnerRecord) => OwnerRecord): Promise<void>
  /** Only if this is still the record that stands, and has not been used since. */
  remove(owned: OwnedId, record: OwnerRecord): Promise<void>
  /** Every record, or those of one kind, in no order; one that is written meanwhile may be missed or given twice. */
  entries(kind?: OwnedId['kind']): AsyncIterable<[OwnedId, OwnerRecord]>
  /** Up to `limit` of the owner's listed tasks in the order of `newestFirst`, from the one that follows `after`. */
  tasksOf(agent: string, owner: string, limit: number, after?: ListedTask): Promise<ListedTask[]>
  countTasks(agent: string, owner: string): Promise<number>
  /** Takes a task off its owner's list. Its record stays. */
  unlist(owned: OwnedId, record: OwnerRecord): Promise<void>
  /** Atomic and durable, in one round trip. */
  transact(transaction: Transaction): Promise<Found>
  /** Durable, and forgotten some time after `expiresAt`. Resolves to whether any of them was not yet raised. */
  raise(flags: readonly string[], at: number, expiresAt?: number): Promise<boolean>
  /** Every flag and when it was raised, like `entries`. */
  flags(): AsyncIterable<Flag>
  /** Gives a raised flag a later time. */
  renewFlag(flag: string, at: number): Promise<void>
  /** A cutoff's time, or 0 if it was never raised. */
  cutoff(flag: string): Promise<number>
  /** Durably moves a cutoff to `at`, or just past its own time if that is later. */
  advanceCutoff(flag: string, at: number): Promise<void>
  removeFlag(flag: string): Promise<void>
  /** Adds one unless the count has reached `limit`, for counts that a restart may forget. */
  count(counter: Counter, limit: number): Promise<boolean>
  close(): Promise<void>
}

/** Durably adds one unless the count has reached `limit`. Exact under parallel calls. */
export async function spend(store: Store, counter: Counter, limit: number): Promise<boolean> {
  const found = await store.transact({ flags: [], counter: { ...counter, limit }, writes: { unless: [], raise: [] } })
  return found.count < limit
}

export interface OpenOptions {
  /** Leaves a store of an older format as it is, for the release that may still be using it. */
  readonly keepFormat?: boolean
  /** A command's log is not read, so it refuses an embedded store that has lost its journal. */
  readonly refuseLoss?: boolean
  /** The gateway's. It tells apart the stores of sidecars that each reach their own by the same address. */
  readonly publicUrl?: string
}
