import { Argument, type Command } from 'commander'
import { stringify } from 'yaml'
import { digestSecret, newSecret } from '../../core/credentials.js'
import { BASIC_USER } from '../../policy/schema.js'

const IN_POLICY = "the caller's entry in the policy"

export function registerSecret(program: Command): void {
  program
    .command('secret')
    .description('make an API key, a Basic password or a console token, and print the entry for its hash')
    .addArgument(new Argument('<kind>').choices(['api-key', 'basic', 'console']))
    .option('--user <name>', 'the user name, for basic')
    .option('--json', 'print JSON')
    .action((kind: 'api-key' | 'basic' | 'console', { user, json }: { user?: string; json?: boolean }) => {
      if (kind === 'basic' && !BASIC_USER.test(user ?? ''))
        throw new Error('basic needs --user NAME, with no colon or space')
      const secret = newSecret()
      const digest = digestSecret(secret)
      const { use, place, entry } = {
        console: {
          use: 'a viewer, to sign in to the console',
          place: 'gateway.yaml',
          entry: { console: { token: digest } },
        },
        basic: {
          use: `the caller, as the Basic password of ${user}`,
          place: IN_POLICY,
          entry: { identity: { basic: { user, password: digest } } },
        },
        'api-key': {
          use: 'the caller, as its X-API-Key header',
          place: IN_POLICY,
          entry: { identity: { apiKey: digest } },
        },
      }[kind]
      if (json) return console.log(JSON.stringify({ secret, ...entry }, null, 2))
      console.log(`Give this to ${use}. It is not stored anywhere:\n\n  ${secret}\n`)
      console.log(`Put this in ${place}:\n\n${stringify(entry).replace(/^(?=.)/gm, '  ')}`)
    })
}
