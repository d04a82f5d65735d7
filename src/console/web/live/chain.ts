import { type Branch as BranchOf, chainTree } from '../../../analysis/chain-tree.js'
import type { AuditRecord } from '../../../audit/audit-record.js'

export type Branch = BranchOf<AuditRecord>

export const outcomeIn = ({ reason, decision }: AuditRecord) => reason ?? decision
export const callerIn = ({ caller }: AuditRecord) => caller ?? 'unidentified'
export const targetIn = ({ target, skill }: AuditRecord) =>
  target === null ? 'no target' : skill ? `${target}/${skill}` : target

/** The chain of a record, as far as the buffer holds it. A call whose parent is gone is a root. */
export function chainOf(chosen: AuditRecord, records: readonly AuditRecord[]): Branch[] {
  const members = records.filter(
    ({ id, chainId }) => id === chosen.id || id === chosen.after || (chainId && chainId === chosen.chainId),
  )
  return chainTree(members.some(({ id }) => id === chosen.id) ? members : [chosen, ...members])
}
