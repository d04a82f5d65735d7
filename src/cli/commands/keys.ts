import { type Command, InvalidArgumentError, Option } from 'commander'
import { createKeyFile, rotateKeyFile } from '../../chain/key-file.js'
import { duration } from '../../core/files/fields.js'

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
  keys
    .command('rotate')
    .description('add a key that takes over once every gateway has had time to load it')
    .requiredOption('--file <file>', 'the key set')
    .addOption(durationOption('--after <duration>', 'when the new key starts to sign', '10m'))
    .addOption(durationOption('--keep <duration>', 'how long a replaced key still opens tickets', '7d'))
    .action(async ({ file, after, keep }: { file: string; after: number; keep: number }) => {
      const { added, dropped } = await rotateKeyFile(file, after, keep)
      console.log(`Added key ${added.kid}. It signs from ${added.activeFrom}: give every gateway the file before then.`)
      for (const { kid } of dropped) console.log(`Dropped key ${kid}.`)
    })
}

function durationOption(flags: string, description: string, usual: string): Option {
  return new Option(flags, description).default(duration.parse(usual), usual).argParser((written) => {
    const { data, error } = duration.safeParse(written)
    if (error) throw new InvalidArgumentError(error.issues[0]?.message ?? '')
    return data
  })
}
