import { readFileSync } from 'node:fs'
import { Command, CommanderError } from 'commander'
import { errorMessage, printable } from '../core/text.js'

const COULD_NOT_RUN = 2

type Register = (program: Command) => void

/** In the order that help lists them. */
const COMMANDS: Record<string, () => Promise<Register>> = {
  init: async () => (await import('./commands/init.js')).registerInit,
  serve: async () => (await import('./commands/serve.js')).registerServe,
  demo: async () => (await import('./commands/demo.js')).registerDemo,
  certs: async () => (await import('./commands/certs.js')).registerCerts,
  keys: async () => (await import('./commands/keys.js')).registerKeys,
  store: async () => (await import('./commands/store.js')).registerStore,
  revoke: async () => (await import('./commands/revoke.js')).registerRevoke,
  secret: async () => (await import('./commands/secret.js')).registerSecret,
  whoami: async () => (await import('./commands/whoami.js')).registerWhoami,
  check: async () => (await import('./commands/check.js')).registerCheck,
  schema: async () => (await import('./commands/schema.js')).registerSchema,
  diff: async () => (await import('./commands/diff.js')).registerDiff,
  audit: async () => (await import('./commands/audit.js')).registerAudit,
  replay: async () => (await import('./commands/replay.js')).registerReplay,
  learn: async () => (await import('./commands/learn.js')).registerLearn,
  explain: async () => (await import('./commands/explain.js')).registerExplain,
  'who-can': async () => (await import('./commands/reach.js')).registerWhoCan,
  reach: async () => (await import('./commands/reach.js')).registerReach,
  card: async () => (await import('./commands/card.js')).registerCard,
  report: async () => (await import('./commands/report.js')).registerReport,
}

/** Loads only the command that `args` names. Help, and the suggestion for a misspelt name, need them all. */
export async function createProgram([name = '']: readonly string[]): Promise<Command> {
  const { version, description } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))
  const program = new Command('hopward').description(description).version(version).exitOverride()
  program.hook('preAction', async (_, command) => {
    if (command.getOptionValueSource('policies') !== 'default') return
    const { checkDefaultPolicies } = await import('./policy-source.js')
    checkDefaultPolicies(command)
  })
  const named = Object.hasOwn(COMMANDS, name) && COMMANDS[name]
  const loaders = named ? [named] : Object.values(COMMANDS)
  for (const register of await Promise.all(loaders.map((load) => load()))) register(program)
  return program
}

/** Runs one command line, and sets the exit code. */
export async function run(args: readonly string[]): Promise<void> {
  try {
    await (await createProgram(args)).parseAsync(args, { from: 'user' })
  } catch (error) {
    // Commander has printed its own message, and also ends --help and --version this way.
    if (!(error instanceof CommanderError)) console.error(printable(errorMessage(error)))
    process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : COULD_NOT_RUN
  }
}
