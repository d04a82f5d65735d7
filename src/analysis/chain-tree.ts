// Which call of a chain led to which.
import { entry } from '../core/collections.js'
import type { ChainRecord } from './chain-log.js'

export interface Branch<Record> {
  readonly record: Record
  readonly children: Branch<Record>[]
  /** `missing`: the call that led here is not among the records. `guessed`: it may be another like the one above. */
  doubt?: 'missing' | 'guessed' | undefined
}

/** An approver's own call, which opens or decides a request. */
export const isApprovers = ({ approval, facts, after }: ChainRecord) => approval !== undefined && !facts && !after

const gaveTicket = ({ decision, facts }: ChainRecord) => decision === 'allow' && facts !== undefined

export const shareApproval = (a: ChainRecord, b: ChainRecord) =>
  a.approval !== undefined && a.approval.id === b.approval?.id

/** A first call has no chain while it waits, so the records of its approval take the one that it starts later. */
export const chainIdOf = (record: ChainRecord, records: readonly ChainRecord[]) =>
  record.chainId ?? records.find((other) => other.chainId && shareApproval(record, other))?.chainId

/** A chain's records among others, with the waits and rulings that came before its first call was allowed. */
export function recordsOfChain<Record extends ChainRecord>(id: string, records: readonly Record[]): Record[] {
  const approvals = new Set(records.flatMap(({ chainId, approval }) => (chainId === id && approval ? approval.id : [])))
  return records.filter(({ chainId, approval }) => (chainId ? chainId === id : approval && approvals.has(approval.id)))
}

/**
 * Every record appears once, whatever their order and their gateways' clocks. A failure hangs under the allow that it
 * followed, and an approver's call under the call that waited for it.
 */
export function chainTree<Record extends ChainRecord>(records: readonly Record[]): Branch<Record>[] {
  const branches = records
    .toSorted((a, b) => Date.parse(a.time) - Date.parse(b.time))
    .map((record): Branch<Record> => ({ record, children: [] }))
  const allowed = new Map<string, Branch<Record>>()
  const waiting = new Map<string, Branch<Record>>()
  const byPath = new Map<string, Branch<Record>[]>()
  for (const branch of branches) {
    const { record } = branch
    const { id, decision, approval, facts, chain, target, after } = record
    if (decision === 'allow') allowed.set(id, branch)
    if (approval && facts && !after && !waiting.has(approval.id)) waiting.set(approval.id, branch)
    if (gaveTicket(record) && facts?.intent === 'work')
      entry(byPath, JSON.stringify([...chain, target]), () => []).push(branch)
  }

  const placeOf = (record: Record): { under?: Branch<Record> | undefined; doubt?: Branch<Record>['doubt'] } => {
    const { after, approval, parent, chain, decision } = record
    if (decision === 'deny' && after && allowed.has(after)) return { under: allowed.get(after) }
    if (isApprovers(record)) return { under: waiting.get(approval?.id ?? '') }
    if (parent === undefined) return chain.length > 1 ? infer(record, byPath.get(JSON.stringify(chain)) ?? []) : {}
    const under = allowed.get(parent)
    // Paths only grow, so that even a forged log cannot make a circle.
    const fits = under && gaveTicket(under.record) && (!record.facts || under.record.chain.length < chain.length)
    return fits ? { under } : { doubt: 'missing' }
  }
  const roots: Branch<Record>[] = []
  for (const branch of branches) {
    const { under, doubt } = placeOf(branch.record)
    branch.doubt = doubt
    const siblings = under?.children ?? roots
    siblings.push(branch)
  }
  return roots
}

/** Version 0.1 wrote no `parent`. What is left is the path, the skill being served, the caller's word and the time. */
function infer<Record extends ChainRecord>({ facts, parentTask, time }: Record, sends: readonly Branch<Record>[]) {
  const serving = facts?.chain.serving
  const fitting = sends.filter(({ record: { skill } }) => !skill || !serving || serving.includes(skill))
  const under =
    fitting.findLast(({ record }) => parentTask !== undefined && record.task === parentTask) ??
    fitting.findLast(({ record }) => Date.parse(record.time) <= Date.parse(time)) ??
    fitting[0]
  return { under, doubt: !under ? 'missing' : fitting.length > 1 ? 'guessed' : undefined } as const
}
