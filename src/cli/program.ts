import { readFileSync } from 'node:fs'
import { Command } from 'commander'
import { registerCard } from './card.js'
import { registerCerts } from './certs.js'
import { registerCheck } from './check.js'
import { registerDemo } from './demo.js'
import { registerDiff } from './diff.js'
import { registerExplain } from './explain.js'
import { registerInit } from './init.js'
import { registerKeys } from './keys.js'
import { registerReach, registerWhoCan } from './reach.js'
import { registerReplay } from './replay.js'
import { registerReport } from './report.js'
import { registerSchema } from './schema.js'
import { registerSecret } from './secret.js'
import { registerServe } from './serve.js'
import { registerStore } from './store.js'
import { registerWhoami } from './whoami.js'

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
