import { type Branch as BranchOf, chainIdOf, chainTree, shareApproval } from '../../../analysis/chain-tree.js'
import type { AuditRecord } from '../../../audit/audit-record.js'

export type Branch = BranchOf<AuditRecord>

export const outcomeIn = ({ reason, decision }: AuditRecord) => reason ?? decision
/** An approver is a person and no agent, so their record has no `caller`. */
export const approverIn = ({ caller, person }: AuditRecord) => (caller === null ? person?.sub : undefined)
export const callerIn = (record: AuditRecord) => record.caller ?? approverIn(record) ?? 'unidentified'
/** An approver's call is allowed whichever way they decide. */
export function rulingIn(record: AuditRecord) {
  const ruling = approverIn(record) === undefined ? undefined : record.approval?.decisions?.[0]
  return ruling && (ruling.decision === 'approve' ? 'approved' : 'rejected')
}
export const targetIn = ({ target, skill }: AuditRecord) =>
  target === null ? 'no target' : skill ? `${target}/${skill}` : target

/** The chain of a record, as far as the buffer holds it. A call whose parent is gone is a root. */
export function chainOf(chosen: AuditRecord, records: readonly AuditRecord[]): Branch[] {
  const chainId = chainIdOf(chosen, records)
  const members = records.filter(
    (one) =>
      one.id === chosen.id ||
      one.id === chosen.after ||
      shareApproval(chosen, one) ||
      (chainId && one.chainId === chainId),
  )
  return chainTree(members.some(({ id }) => id === chosen.id) ? members : [chosen, ...members])
}
