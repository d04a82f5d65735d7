// One chain as the terminal, the console and the offline file show it. Plain data, with no call's inputs.
import { isChainId } from '../core/chain-id.js'
import { entry, unique } from '../core/collections.js'
import { exceeds, plus } from '../core/decimal.js'
import type { ChainOutcome, ChainRecord, Ruling } from './chain-log.js'
import { type Branch, chainTree, isApprovers } from './chain-tree.js'

type Shown = 'id' | 'time' | 'caller' | 'target' | 'skill' | 'operation' | 'decision' | 'reason' | 'status' | 'rule'

export interface ChainCall extends Pick<ChainRecord, Shown | 'observed' | 'detail' | 'task' | 'approval'> {
  /** A `failure` ended the allowed call above it. An `approver` opened or decided the request of the call above it. */
  readonly kind: 'call' | 'failure' | 'approver'
  readonly doubt: Branch<unknown>['doubt']
  /** The marks that it set, and what it added to each total. A refused call does neither. */
  readonly sets: readonly string[]
  readonly adds: readonly { readonly total: string; readonly amount: string }[]
  /** Absent for a call that has none, such as a read. Empty while none is on record. */
  readonly outcomes: readonly Omit<ChainOutcome, 'decisionId' | 'chainId'>[] | undefined
  readonly calls: readonly ChainCall[]
}

export interface ChainView {
  readonly id: string
  /** Of the first and the last record. */
  readonly from: string
  readonly to: string
  /** The first caller, and its token's subject. */
  readonly origin: string | undefined
  readonly subject: string | undefined
  readonly person: (NonNullable<ChainRecord['person']> & { readonly sets: readonly string[] }) | undefined
  readonly allowed: number
  readonly refused: number
  /** The records themselves show that some are missing. False does not prove that none is. */
  readonly partial: boolean
  readonly calls: readonly ChainCall[]
  /** `setBy` is empty for a mark that none of these calls set, such as one from a task that the chain joined. */
  readonly marks: readonly { readonly mark: string; readonly setBy: readonly string[] }[]
  /** `reached` is the most that one of these calls brought it to, which may include other chains' calls. */
  readonly totals: readonly { total: string; added: string; reached: string; max: string }[]
  readonly approvals: readonly { id: string; call: string; decisions: readonly Ruling[]; used: boolean }[]
  /** When a revocation first stopped one of these calls. The revocation itself has no record. */
  readonly revokedAt: string | undefined
  readonly revoke: string | undefined
}

export const calledIn = ({ target, skill }: Pick<ChainRecord, 'target' | 'skill'>) =>
  target === null ? 'no target' : skill ? `${target}/${skill}` : target

/** Only for an id of a chain's exact form, so that no text from a log or an address gets into a shell. */
export const revokeCommand = (id: string) => (isChainId(id) ? `hopward revoke --chain ${id}` : undefined)

const isCall = (record: ChainRecord) => !record.after && !isApprovers(record)

/** Undefined without a record. */
export function chainView(
  id: string,
  unsorted: readonly ChainRecord[],
  outcomes: readonly ChainOutcome[],
): ChainView | undefined {
  const byTime = (a: { time: string }, b: { time: string }) => Date.parse(a.time) - Date.parse(b.time)
  const records = unsorted.toSorted(byTime)
  const [first] = records
  if (!first) return undefined
  const ends = new Map<string, ChainOutcome[]>()
  for (const outcome of outcomes.toSorted(byTime)) entry(ends, outcome.decisionId, () => []).push(outcome)

  const roots = chainTree(records)
  const calls = records.filter(isCall)
  const allowed = calls.filter(({ decision }) => decision === 'allow')
  const start = allowed.find(({ facts }) => facts?.intent === 'work' && facts.chain.ticket === 'none')
  const known = new Set(records.map((record) => record.id))
  const asked = calls.find(({ person }) => person)
  return {
    id,
    from: first.time,
    to: [...records, ...outcomes].sort(byTime).at(-1)?.time ?? first.time,
    origin: (start ?? records.find(({ facts }) => facts))?.chain[0],
    subject: start?.subject,
    person: asked?.person && { iss: asked.person.iss, sub: asked.person.sub, sets: asked.people ?? [] },
    allowed: allowed.length,
    refused: calls.length - allowed.length,
    partial:
      roots.some(({ doubt, record }) => doubt === 'missing' || !isCall(record)) ||
      [...ends.keys()].some((decision) => !known.has(decision)),
    calls: roots.map((root) => callOf(root, ends)),
    marks: marksOf(calls, allowed),
    totals: totalsOf(allowed),
    approvals: approvalsOf(records),
    revokedAt: [...records, ...outcomes].sort(byTime).find(({ reason }) => reason === 'revoked')?.time,
    revoke: revokeCommand(id),
  }
}

function callOf({ record, doubt, children }: Branch<ChainRecord>, ends: Map<string, ChainOutcome[]>): ChainCall {
  const { id, time, caller, target, skill, operation, decision, reason, status, rule, observed, detail } = record
  const isAllowed = decision === 'allow'
  const outcomes = ends.get(id)?.map(({ time, result, task, state, code, reason, late, durationMs }) => {
    return { time, result, task, state, code, reason, late, durationMs }
  })
  return {
    kind: record.after ? 'failure' : isApprovers(record) ? 'approver' : 'call',
    ...{ id, time, caller, target, skill, operation, decision, reason, status, rule, observed, detail, doubt },
    ...(isApprovers(record) && { caller: record.person?.sub ?? caller }),
    task: record.task ?? outcomes?.find(({ task }) => task)?.task,
    approval: record.approval,
    sets: (isAllowed && record.sets) || [],
    adds: Object.entries((isAllowed && record.totals) || {}).map(([total, { amount }]) => ({ total, amount })),
    outcomes: outcomes ?? (isAllowed && record.facts?.intent === 'work' ? [] : undefined),
    calls: children.map((child) => callOf(child, ends)),
  }
}

const marksOf = (calls: readonly ChainRecord[], allowed: readonly ChainRecord[]) =>
  unique([...allowed.flatMap(({ sets }) => sets ?? []), ...calls.flatMap(({ facts }) => facts?.marks ?? [])]).map(
    (mark) => ({ mark, setBy: unique(allowed.filter(({ sets }) => sets?.includes(mark)).map(calledIn)) }),
  )

function totalsOf(allowed: readonly ChainRecord[]): ChainView['totals'] {
  const sums = new Map<string, ChainView['totals'][number]>()
  for (const { totals = {}, facts } of allowed) {
    const spent = new Map(Object.entries(facts?.spent ?? {}))
    for (const [total, { amount, max }] of Object.entries(totals)) {
      const sum = entry(sums, total, () => ({ total, added: '0', reached: '0', max }))
      const reached = plus(spent.get(total) ?? '0', amount)
      Object.assign(sum, { added: plus(sum.added, amount), max }, exceeds(reached, sum.reached) && { reached })
    }
  }
  return [...sums.values()]
}

function approvalsOf(records: readonly ChainRecord[]): ChainView['approvals'] {
  const requests = new Map<string, ChainRecord[]>()
  for (const record of records) if (record.approval) entry(requests, record.approval.id, () => []).push(record)
  return [...requests].map(([id, about]) => {
    // A ruling is told by the approver's record, and again by the call that it settled.
    const rulings = about.flatMap(({ approval }) => approval?.decisions ?? [])
    return {
      id,
      call: unique(about.filter(({ target }) => target !== null).map(calledIn)).join(', '),
      decisions: [
        ...new Map(rulings.map((one) => [JSON.stringify([one.decision, one.by.iss, one.by.sub]), one])).values(),
      ],
      used: about.some((record) => isCall(record) && record.decision === 'allow'),
    }
  })
}
