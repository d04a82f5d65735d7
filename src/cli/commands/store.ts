import { existsSync } from 'node:fs'
import type { Command } from 'commander'
import { plural, quote } from '../../core/text.js'
import { exportStore, importStore } from '../../store/backup.js'
import { print } from '../output/formats.js'
import { withStore } from '../with-store.js'

const SHOWN_CONFLICTS = 20

export function registerStore(program: Command): void {
  const store = program.command('store').description('back up, restore or move the owners of tasks and sessions')
  store
    .command('export')
    .description('write every owner to a file; the gateway may be running')
    .option('-c, --config <file>', 'the configuration', 'gateway.yaml')
    .requiredOption('--out <file>', 'where to write')
    .action(async ({ config, out }: { config: string; out: string }) => {
      if (existsSync(out)) throw new Error(`${out} already exists`)
      await withStore(config, { mustExist: true, keepFormat: true }, async (opened, name) => {
        print(`Wrote ${plural(await exportStore(opened, out), 'record')} to ${out}, from ${name}.`)
      })
    })
  store
    .command('import')
    .description('add the owners from such a file; existing ones are kept')
    .argument('<file>')
    .option('-c, --config <file>', 'the configuration', 'gateway.yaml')
    .action(async (file: string, { config }: { config: string }) => {
      const conflicts = await withStore(config, {}, async (opened, name) => {
        const { added, present, conflicts } = await importStore(opened, file)
        print(
          `Imported ${plural(added, 'record')} into ${name}${present > 0 ? `, which already had ${present} more` : ''}.`,
        )
        return conflicts
      })
      if (conflicts.length === 0) return
      process.exitCode = 1
      print(`${plural(conflicts.length, 'conflict')}: the store has another owner, and keeps it.`)
      for (const { kind, agent, id } of conflicts.slice(0, SHOWN_CONFLICTS)) print(`  ${kind} ${quote(id)} of ${agent}`)
    })
}
