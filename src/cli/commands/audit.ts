import type { Command } from 'commander'

export function registerAudit(program: Command): void {
  program.command('audit').description('check and read audit logs')
}
