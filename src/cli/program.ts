import { readFileSync } from 'node:fs'
import { Command } from 'commander'
import { registerCard } from './commands/card.js'
import { registerCerts } from './commands/certs.js'
import { registerCheck } from './commands/check.js'
import { registerDemo } from './commands/demo.js'
import { registerDiff } from './commands/diff.js'
import { registerExplain } from './commands/explain.js'
import { registerInit } from './commands/init.js'
import { registerKeys } from './commands/keys.js'
import { registerReach, registerWhoCan } from './commands/reach.js'
import { registerReplay } from './commands/replay.js'
import { registerReport } from './commands/report.js'
import { registerRevoke } from './commands/revoke.js'
import { registerSchema } from './commands/schema.js'
import { registerSecret } from './commands/secret.js'
import { registerServe } from './commands/serve.js'
import { registerStore } from './commands/store.js'
import { registerWhoami } from './commands/whoami.js'

export function createProgram(): Command {
  const { version, description } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))
  const program = new Command('hopward').description(description).version(version).exitOverride()
  for (const register of [
    registerInit,
    registerServe,
    registerDemo,
    registerCerts,
    registerKeys,
    registerStore,
    registerRevoke,
    registerSecret,
    registerWhoami,
    registerCheck,
    registerSchema,
    registerDiff,
    registerReplay,
    registerExplain,
    registerWhoCan,
    registerReach,
    registerCard,
    registerReport,
  ])
    register(program)
  return program
}
