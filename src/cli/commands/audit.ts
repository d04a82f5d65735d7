import type { Command } from 'commander'
import { registerAuditChain } from '../audit-chain.js'
import { registerAuditVerify } from '../audit-verify.js'

export function registerAudit(program: Command): void {
  const audit = program.command('audit').description('check and read audit logs')
  registerAuditVerify(audit)
  registerAuditChain(audit)
}
