import { readFile } from 'node:fs/promises'
import { buffer } from 'node:stream/consumers'
import type { Command } from 'commander'
import { salvageText } from '../../core/files/salvage-text.js'
import { printable } from '../../core/text.js'
import type { Whoami } from '../../gateway/server/whoami.js'

interface Options {
  config: string
  token?: string
  tokenFile?: string
  cert?: string
  json?: boolean
}

export function registerWhoami(program: Command): void {
  program
    .command('whoami')
    .description('say which agent and person a token or a certificate maps to, or which check it fails')
    .option('-c, --config <file>', 'the configuration', 'gateway.yaml')
    .option('--token <text>', 'an access token or a JWT-SVID')
    .option('--token-file <file>', 'the same from a file, or - for standard input')
    .option('--cert <file>', 'a client certificate in PEM, with its intermediates')
    .option('--json', 'print JSON')
    .action(async ({ config, token, tokenFile, cert, json }: Options) => {
      const read = (file: string) => (file === '-' ? buffer(process.stdin) : readFile(file))
      // Windows PowerShell saves a command's output as UTF-16.
      const tokenText = (token ?? (tokenFile && salvageText(await read(tokenFile))))
        ?.trim()
        .replace(/^(?:bearer|dpop) +/i, '')
      if (tokenText === undefined && cert === undefined) throw new Error('give --token, --token-file or --cert')
      if (tokenText?.startsWith('{'))
        throw new Error('this is JSON, not a token: give only the value of its access_token')
      const { whoami } = await import('../../gateway/server/whoami.js')
      const answer = await whoami(config, tokenText, cert && new TextDecoder().decode(await read(cert)))
      process.exitCode = 'agent' in answer ? 0 : 1
      if (json) return console.log(JSON.stringify(answer, null, 2))
      const lines =
        'agent' in answer
          ? [answer.agent, `  scopes: ${answer.scopes.join(' ') || 'none'}`, ...answer.notes.map((note) => `  ${note}`)]
          : [`${answer.reason}: ${answer.cause}`]
      console.log(printable([...lines, ...holderLines(answer).map((line) => `  ${line}`)].join('\n')))
    })
}

const KINDS = { person: "a person's", machine: "a machine's", unknown: 'of unknown kind' }

function holderLines({ kind, because, person, people = [], unknownPeople = [], claims = {} }: Whoami): string[] {
  if (!kind) return []
  const lines = [`token: ${KINDS[kind]}, because ${because}`]
  if (person)
    lines.push(`person: ${JSON.stringify(person.sub)} of ${person.iss}`, `people: ${people.join(' ') || 'none'}`)
  if (unknownPeople.length > 0)
    lines.push(
      `a set names another entry for the issuer, or the issuer left out a claim, so only deny and never count them in: ${unknownPeople.join(' ')}`,
    )
  for (const [path, value] of Object.entries(claims))
    lines.push(`claim ${path}: ${value === null ? 'not in the token' : JSON.stringify(value)}`)
  return lines
}
