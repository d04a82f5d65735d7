import { randomBytes } from 'node:crypto'
import { Argument, type Command } from 'commander'
import { stringify } from 'yaml'
import { digestSecret, SECRET_PREFIX } from '../core/credentials.js'
import { BASIC_USER } from '../policy/schema.js'

export function registerSecret(program: Command): void {
  program
    .command('secret')
    .description('make an API key or a Basic password, and print its policy entry')
    .addArgument(new Argument('<kind>').choices(['api-key', 'basic']))
    .option('--user <name>', 'the user name, for basic')
    .option('--json', 'print JSON')
    .action((kind: string, { user, json }: { user?: string; json?: boolean }) => {
      if (kind === 'basic' && !BASIC_USER.test(user ?? ''))
        throw new Error('basic needs --user NAME, with no colon or space')
      const secret = SECRET_PREFIX + randomBytes(32).toString('base64url')
      const digest = digestSecret(secret)
      const identity = kind === 'basic' ? { basic: { user, password: digest } } : { apiKey: digest }
      if (json) return console.log(JSON.stringify({ secret, identity }, null, 2))
      const use = kind === 'basic' ? `the Basic password of ${user}` : 'its X-API-Key header'
      console.log(`Give this to the caller, as ${use}. It is not stored anywhere:\n\n  ${secret}\n`)
      console.log(
        `Put this in the caller's entry in the policy:\n\n${stringify({ identity }).replace(/^(?=.)/gm, '  ')}`,
      )
    })
}
