import type { Config } from '../../config/schema.js'
import type { Log } from '../../core/log.js'
import type { Policy } from '../../policy/model.js'
import { clientLabel } from '../../policy/token-agents.js'
import { approvalRules } from '../approval-queue/approvers.js'

/** Says which of this gateway's calls nobody could ever approve. */
export function reportApprovalMismatches({ approvals, upstreams }: Config, policy: Policy, log: Log): void {
  const all = new Map(
    Object.keys(upstreams).flatMap((name) => approvalRules(policy, name).map(({ id, by }) => [id, by])),
  )
  const rules = [...all].flatMap(([id, by]) => (by.some(({ issuer }) => issuer === approvals?.issuer) ? [] : id))
  if (rules.length > 0 && !approvals) {
    log('error', 'rules need approval, but gateway.yaml has no approvals, so their calls are refused', { rules })
  } else if (rules.length > 0) {
    log('error', 'nobody can approve for these rules, since no set in their by is of approvals.issuer', { rules })
  }
  const agents = approvals && policy.byCredential.get(clientLabel(approvals))?.map(({ name }) => name)
  if (agents?.length) log('error', 'approvals.client only approves, so these agents cannot call', { agents })
}
