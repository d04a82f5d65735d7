import type { Command } from 'commander'
import { TRUST_DOMAIN, WORKLOADS } from '../demo/agents.js'
import type { PkiEntry } from '../pki/folder.js'

interface CertsOptions {
  dir: string
  trustDomain: string
  host?: string[]
  json?: boolean
}

export function registerCerts(program: Command): void {
  program
    .command('certs')
    .description('make certificates for development: an authority, the gateway’s, and one for each name')
    .argument('[names...]', 'tenant/agent names or SPIFFE IDs (default: the agents of the demo policy)')
    .option('--dir <folder>', 'where the files go', 'certs')
    .option('--trust-domain <name>', 'the SPIFFE trust domain', TRUST_DOMAIN)
    .option('--host <name>', 'a host name or address of the gateway besides loopback; may be repeated', collect)
    .option('--json', 'report as JSON')
    .action(async (names: string[], { dir, trustDomain, host = [], json }: CertsOptions) => {
      const { ensurePki } = await import('../pki/folder.js')
      const entries = ensurePki({ dir, trustDomain, hosts: host, names: names.length > 0 ? names : WORKLOADS })
      console.log(json ? JSON.stringify(entries, null, 2) : report(entries))
    })
}

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value]

function report(entries: PkiEntry[]): string {
  const width = Math.max(...entries.map(({ certFile }) => certFile.length))
  const rows = entries.map((entry) => `${entry.action.padEnd(8)}  ${entry.certFile.padEnd(width)}  ${purpose(entry)}`)
  return [...rows, '', 'Each certificate has its .key beside it. They are for development only.'].join('\n')
}

function purpose({ role, id, hosts }: PkiEntry): string {
  if (role === 'authority') return `the authority and trust bundle of ${id}`
  return role === 'gateway' ? `the gateway at ${hosts.join(', ')}` : id
}
