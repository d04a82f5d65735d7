import type { Command } from 'commander'
import { registerAuditChain } from './audit-chain.js'

export function registerAudit(program: Command): void {
  const audit = program.command('audit').description('check and read audit logs')
  registerAuditChain(audit)
}
