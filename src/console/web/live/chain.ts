import type { AuditRecord } from '../../../audit/audit-record.js'

export interface Branch {
  readonly record: AuditRecord
  readonly children: Branch[]
}

export const outcomeIn = ({ reason, decision }: AuditRecord) => reason ?? decision
export const callerIn = ({ caller }: AuditRecord) => caller ?? 'unidentified'
export const targetIn = ({ target, skill }: AuditRecord) =>
  target === null ? 'no target' : skill ? `${target}/${skill}` : target

const ledTo = (call: AuditRecord, next: AuditRecord) =>
  call.decision === 'allow' &&
  call.facts?.intent === 'work' &&
  call.target === next.caller &&
  call.chain.join() === next.chain.slice(0, -1).join()

/** The chain of a record, as far as the buffer holds it. A call whose parent is gone is a root. */
export function chainOf(chosen: AuditRecord, records: readonly AuditRecord[]): Branch[] {
  const members = records.filter(
    ({ id, chainId }) => id === chosen.id || id === chosen.after || (chainId && chainId === chosen.chainId),
  )
  const roots: Branch[] = []
  const earlier: Branch[] = []
  for (const record of members.some(({ id }) => id === chosen.id) ? members : [chosen, ...members]) {
    const candidates = earlier.filter((branch) =>
      record.after ? branch.record.id === record.after : ledTo(branch.record, record),
    )
    const parent =
      candidates.findLast((branch) => record.parentTask && branch.record.task === record.parentTask) ??
      candidates.at(-1)
    const branch = { record, children: [] }
    const siblings = parent?.children ?? roots
    siblings.push(branch)
    earlier.push(branch)
  }
  return roots
}
