import type { Command } from 'commander'
import { createKeyFile } from '../delegation/key-file.js'

export function registerKeys(program: Command): void {
  const keys = program.command('keys').description("manage the gateway's key set")
  keys
    .command('new')
    .description('make a key set for replicas and sidecars to share')
    .requiredOption('--out <file>', 'where to write it')
    .action(async ({ out }: { out: string }) => {
      if (!(await createKeyFile(out))) throw new Error(`${out} already exists, and replacing it would end every chain`)
      console.log(`Wrote ${out}. Whoever can read it can forge tickets and identities.`)
    })
}
