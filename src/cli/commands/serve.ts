import { setDefaultHighWaterMark } from 'node:stream'
import { setFlagsFromString } from 'node:v8'
import type { Command } from 'commander'
import { loadConfig } from '../../config/load.js'
import { limitHeapGrowth } from '../../core/garbage.js'
import { printable } from '../../core/text.js'
import { checkIssuers, reportMismatches } from '../../gateway/server/mismatches.js'
import { checkStoreFile } from '../../store/open.js'
import { loadPolicy } from '../policy-source.js'

export function registerServe(program: Command): void {
  program
    .command('serve')
    .description('run the gateway')
    .option('-c, --config <file>', 'the configuration', 'gateway.yaml')
    .option('--dry-run', 'only check the configuration, its policy and the store file')
    .action(async ({ config, dryRun }: { config: string; dryRun?: boolean }) => {
      if (dryRun) {
        const loaded = await loadConfig(config)
        const policy = await loadPolicy(loaded.policies)
        checkIssuers(loaded, policy)
        if (!loaded.store.url) checkStoreFile(loaded.dataDir)
        reportMismatches(loaded, policy, (_, message, fields = {}) =>
          console.error(printable(`warning: ${[message, ...Object.values(fields)].filter(Boolean).join(': ')}`)),
        )
        return console.log(`${config} is valid, with policy ${policy.hash}.`)
      }
      const loading = limitHeapGrowth()
      // A burst of calls that wait for the disk teaches V8 to make every later call's objects in the old generation.
      setFlagsFromString('--no-allocation-site-pretenuring')
      // Since Node 22 each socket would queue four times as much, in each direction.
      setDefaultHighWaterMark(false, 16 * 1024)
      // Loaded late, so that the policy commands start without the server's libraries.
      const { startGateway } = await import('../../gateway/server/start.js')
      const gateway = await startGateway(config)
      loading.over()
      // Exits outright, since a collector or an audit sink that is stuck must not keep the process.
      for (const signal of ['SIGINT', 'SIGTERM'])
        process.once(signal, () => gateway.close().then(() => process.exit(0)))
    })
}
