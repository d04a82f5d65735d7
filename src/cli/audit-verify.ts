import { createPublicKey } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { type Command, InvalidArgumentError } from 'commander'
import { z } from 'zod'
import { allLines } from '../analysis/audit-reader.js'
import type { Head } from '../audit/hash-chain.js'
import { records } from '../audit/read-run.js'
import { type RunSummary, type Verdict, Verification } from '../audit/verification.js'
import { plural } from '../core/text.js'
import { print, printJson } from './output/formats.js'

export function registerAuditVerify(audit: Command): void {
  audit
    .command('verify')
    .description('find records that were changed, removed, added or moved')
    .argument('<audit...>', 'audit logs, oldest first: plain, .gz, or - for standard input')
    .requiredOption('--jwks <file>', "a copy of the gateway's /.well-known/jwks.json; may repeat", addFile)
    .option('--head <head>', "a head from the gateway's own log, which the files must reach; may repeat", addHead)
    .option('--json', 'print JSON')
    .action(async (paths: string[], options: { jwks: string[]; head?: Head[]; json?: boolean }) => {
      const keys = await Promise.all(options.jwks.map(readKeys))
      const verification = new Verification(keys.flat(), options.head)
      for (const path of paths) {
        let number = 0
        for await (const line of allLines(path)) verification.add(line, `${path}:${++number}`)
      }
      const verdict = verification.finish()
      if (verdict.records + verdict.problemCount === 0)
        throw new Error(`no line of ${paths.join(', ')} is an audit record`)
      process.exitCode = verdict.problemCount > 0 ? 1 : 0
      if (options.json) printJson(verdict)
      else print(describe(verdict, paths.length))
    })
}

const addFile = (file: string, earlier: string[] = []) => [...earlier, file]

function addHead(text: string, earlier: Head[] = []): Head[] {
  const [, run, seq, hash] = /^([0-9a-f]+):(\d+):([\w-]{43})$/.exec(text.trim()) ?? []
  if (!run || !hash) throw new InvalidArgumentError('Expected RUN:SEQ:HASH, the `head` of an "audit checkpoint" line.')
  return [...earlier, { run, seq: Number(seq), hash }]
}

const publicKey = z.object({ kid: z.string(), kty: z.literal('EC'), crv: z.string(), x: z.string(), y: z.string() })
const keySet = z.object({ keys: z.array(publicKey).min(1) })

async function readKeys(file: string) {
  const text = new TextDecoder().decode(await readFile(file))
  try {
    const { keys } = keySet.parse(JSON.parse(text))
    return keys.map(({ kid, ...key }) => ({ kid, key: createPublicKey({ key, format: 'jwk' }) }))
  } catch {
    // The parser's own message could quote a secret, had the private key set been given.
    throw new Error(`${file} is not a gateway's JWKS; save a copy of its /.well-known/jwks.json`)
  }
}

const ENDS: Record<RunSummary['end'], string> = {
  stopped: 'then a clean stop',
  'unclean stop': 'then an unclean stop',
  'failed write': 'then a failed write',
  open: 'with no stop in these files',
}

function describeRun({ logId = 'unknown', run, first, last, continued, unproved, end }: RunSummary): string {
  return [
    `Log ${logId}, run ${run}: ${records(first, last)}, ${ENDS[end]}.`,
    continued && 'Earlier records are not in these files.',
    unproved > 0 && `Not proved: the last ${unproved}.`,
  ]
    .filter(Boolean)
    .join(' ')
}

function headline({ problemCount, records: total, unproved }: Verdict): string {
  if (problemCount > 0) return `Not verified: ${plural(problemCount, 'problem')} in ${plural(total, 'record')}.`
  const proved = `${plural(total - unproved, 'record')} proved`
  return unproved > 0 ? `Partly verified: ${proved}, ${unproved} not proved.` : `Verified: ${proved}.`
}

function describe(verdict: Verdict, files: number): string {
  const { problems, problemCount, repeated, unreadable, unproved } = verdict
  const unsigned = verdict.runs.reduce((sum, run) => sum + run.unsigned, 0)
  return [
    ...problems.map(({ at, what, detail }) => `${at}: ${what}: ${detail}`),
    problemCount > problems.length && `… and ${problemCount - problems.length} more.`,
    files > 1 && problems.some(({ what }) => what === 'moved') && 'Check that the files are given oldest first.',
    ...verdict.runs.map(describeRun),
    repeated > 0 && `Passed over ${plural(repeated, 'exact repeat')}, as rotation leaves them.`,
    unreadable > 0 &&
      `Passed over ${plural(unreadable, 'line')} of broken JSON, the first at ${verdict.firstUnreadable}.`,
    unsigned > 0 &&
      `Not proved, for want of a checkpoint with a known key and a good signature: ${plural(unsigned, 'record')}.`,
    unproved > unsigned && `After the last checkpoint, and so not proved: ${plural(unproved - unsigned, 'record')}.`,
    headline(verdict),
  ]
    .filter(Boolean)
    .join('\n')
}
