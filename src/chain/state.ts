// What the gateway holds of a chain: its ends, its revocation and its budget, as flags and counters in the store.
import { ENDINGS, type Ending } from '../policy/facts.js'
import { cutoffFlag, movedPast } from '../store/cutoffs.js'
import type { Store, Transaction } from '../store/store.js'
import { timeOfWork } from './ids.js'
import type { MemoryFound } from './memory.js'
import { ancestryOf, chainsOf, type Revocable, sendOf, type TaskRef, type Ticket, workOf } from './ticket.js'

/** `id` is a chain's for `revoked`, and otherwise that of some work. */
export const endFlag = (ending: Ending, id: string) => `${ending} ${id}`

/** A send was answered with a message or an error. Its task, if it has one, goes on. */
export const answeredFlag = (send: string) => `answered ${send}`

/** A send that named no task was answered with this one. */
export const joinedFlag = (send: string, taskWork: string) => `joined ${send} ${taskWork}`

/** Some work has sent a follow-up to a task that other work started. */
export const continuedFlag = (sender: string, task: TaskRef) => `continued ${sender} ${task.work[0]}`

/**
 * The flags whose raising revokes a ticket or task. `person` is the key of the one who started all of its chains,
 * since a task takes follow-ups only from its own origin.
 */
export function revocationFlags(work: Revocable, person: string | undefined): string[] {
  const flags = chainsOf(work).map((id) => endFlag('revoked', id))
  if (person !== undefined) flags.push(movedPast(cutoffFlag(person), work.cutoff ?? 0))
  return flags
}

/** What the store knows that bears on a call. */
export interface ChainState {
  /** Of the caller's ticket. */
  readonly ended?: Ending | undefined
  readonly calls?: number
  readonly revokedTask?: boolean
  /** The session has just been taken by someone else. */
  readonly claimedByOther?: boolean
  readonly memory?: MemoryFound
  /** The charge was not made, since something in this state stood in its way. */
  readonly uncharged?: boolean
}

type Writes = NonNullable<Transaction['writes']>

export interface ChainCall {
  readonly ticket: Ticket | undefined
  /** The key of the chain's person. */
  readonly person: string | undefined
  /** The task that the call continues or follows. */
  readonly followed: Revocable | undefined
  /** The size of the budget, if the call spends from it. */
  readonly maxCalls: number | undefined
  /** The call is allowed so far, and its answer will have to be stored. */
  readonly needsRoom: boolean
  /** The marks and sums to read. */
  readonly memory?: Pick<Transaction, 'bearers' | 'sums'> | undefined
  /** Absent for a call that is refused whatever the state. */
  readonly charge:
    | (Omit<Writes, 'unless' | 'despiteLoss'> & {
        /** The endings of its ticket under which the call is still allowed. */
        readonly despite: readonly Ending[]
      })
    | undefined
}

/** For each ending, the flags that end this ticket so. Only a cancel reaches down from the work above it. */
const flagsOf = (ticket: Ticket, person: string | undefined): Record<Ending, string[]> => ({
  finished: [
    ...workOf(ticket).map((id) => endFlag('finished', id)),
    ...(ticket.expiresAt > 0 ? [answeredFlag(sendOf(ticket))] : []),
  ],
  canceled: [...(ancestryOf(ticket)?.work ?? []), ...workOf(ticket)].map((id) => endFlag('canceled', id)),
  lost: [],
  revoked: revocationFlags(ticket, person),
})

export const originOf = ({ store, budget }: Ticket) => ({ storeId: store, beganAt: timeOfWork(budget.id) })

/** Reads a chain's state and, if that lets the call through, charges it. One atomic step, and none if none is needed. */
export async function gatherAndCharge(store: Store, call: ChainCall): Promise<ChainState> {
  const { ticket, person, followed, maxCalls, charge, needsRoom } = call
  const { bearers, sums } = call.memory ?? {}
  const ends = ticket && flagsOf(ticket, person)
  const ofTask = followed ? revocationFlags(followed, person) : []
  const watched = (endings: readonly Ending[]) => [...ofTask, ...endings.flatMap((ending) => ends?.[ending] ?? [])]
  const counter =
    ticket && maxCalls !== undefined
      ? { name: `chain ${ticket.budget.id}`, expiresAt: ticket.budget.endsAt, limit: maxCalls }
      : undefined
  const writes =
    charge &&
    (counter || charge.claim || charge.raise.length > 0 || charge.marking || charge.add?.length || charge.use?.length)
      ? {
          ...charge,
          unless: watched(ENDINGS.filter((ending) => !charge.despite.includes(ending))),
          despiteLoss: charge.despite.includes('lost'),
        }
      : undefined
  const flags = watched(ENDINGS)
  // A shared store may have filled up or been emptied since it was last asked, and the new ticket must name it rightly.
  if (flags.length === 0 && !bearers?.length && !sums?.length && !writes && !(needsRoom && store.isShared)) return {}

  const chain = ticket && originOf(ticket)
  const found = await store.transact({ flags, counter, bearers, sums, writes, chain, needsRoom })
  const { raised, count, claimedByOther, lost } = found
  return {
    ended: ENDINGS.findLast((ending) => (ending === 'lost' ? lost : ends?.[ending].some((flag) => raised.has(flag)))),
    calls: count,
    revokedTask: ofTask.some((flag) => raised.has(flag)),
    claimedByOther,
    memory: found,
    uncharged: writes !== undefined && !found.written,
  }
}

/** Resolves to false if it had been revoked before. */
export const revokeChain = (store: Store, chainId: string) => store.raise([endFlag('revoked', chainId)], Date.now())

/** Revokes the chains that this person, by their key, has started so far. */
export const revokePerson = (store: Store, person: string) => store.advanceCutoff(cutoffFlag(person), Date.now())

/** For a chain that this person starts now. Without the store it counts as older than every revocation of theirs. */
export const currentCutoff = async (store: Store, person: string) =>
  store.error ? 0 : await store.cutoff(cutoffFlag(person))
