import { readFileSync } from 'node:fs'
import { Command } from 'commander'
import { registerCerts } from './certs.js'
import { registerCheck } from './check.js'
import { registerDemo } from './demo.js'
import { registerKeys } from './keys.js'
import { registerSecret } from './secret.js'
import { registerServe } from './serve.js'
import { registerWhoami } from './whoami.js'

export function createProgram(): Command {
  const { version, description } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))
  const program = new Command('hopward').description(description).version(version).exitOverride()
  for (const register of [
    registerServe,
    registerDemo,
    registerCerts,
    registerKeys,
    registerSecret,
    registerWhoami,
    registerCheck,
  ])
    register(program)
  return program
}
