import { writeFile } from 'node:fs/promises'
import type { Command } from 'commander'
import { ChainLog } from '../analysis/chain-log.js'
import { chainView } from '../analysis/chain-view.js'
import { PARTIAL } from '../analysis/chain-words.js'
import { chainPage } from '../console/page.js'
import { oneLine, plural, quote } from '../core/text.js'
import { formatChain } from './output/chain.js'
import { print, printJson } from './output/formats.js'
import { readLogs } from './read-logs.js'

export function registerAuditChain(audit: Command): void {
  audit
    .command('chain')
    .description("show one chain as a tree, from one or more gateways' logs")
    .argument('<id>', 'the chainId of one of its records')
    .argument('<audit...>', 'audit logs, in any order: plain, .gz, or - for standard input')
    .option('--json', 'print JSON')
    .option('--out <file>', 'write the view as one offline file; it must end in .html')
    .action(async (written: string, paths: string[], { json, out }: { json?: boolean; out?: string }) => {
      // A slip of the hand must not overwrite a log.
      if (out !== undefined && !/\.html?$/i.test(out)) throw new Error('--out must end in .html')
      const id = written.trim().toLowerCase()
      const log = new ChainLog(id)
      await readLogs(
        paths,
        (line) => log.add(line),
        () => `${plural(log.records.length, 'record')} found`,
      )
      const { unreadable } = log
      const damage = unreadable > 0 ? `${plural(unreadable, 'line')} could not be read as audit records.` : ''
      const view = chainView(id, log.records, log.outcomes)
      if (!view) throw new Error(`${whyNone(id, log)}. ${damage}`.trim())

      if (out !== undefined) await writeFile(out, chainPage({ view, logs: paths, unreadable, generatedAt: Date.now() }))
      if (json) return printJson({ ...view, unreadable })
      const wrote = `Wrote ${out}: ${plural(view.allowed + view.refused, 'call')}. ${view.partial ? PARTIAL : ''}`
      print([out === undefined ? formatChain(view) : wrote.trim(), damage].filter(Boolean).join('\n\n'))
    })
}

function whyNone(id: string, { meant }: ChainLog): string {
  if (meant === undefined) return `These logs hold no call of chain ${quote(id)}`
  return `${quote(id)} is a decision's id. ${meant === null ? 'It belongs to no chain' : `Its chain is ${oneLine(meant)}`}`
}
