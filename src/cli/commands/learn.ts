import { existsSync, mkdirSync, readdirSync, realpathSync, statSync, writeFileSync } from 'node:fs'
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from 'node:path'
import type { Command } from 'commander'
import { type Learned, learn } from '../../analysis/learn/learn.js'
import { MAX_KINDS, Observations } from '../../analysis/learn/observations.js'
import type { Added } from '../../analysis/learn/write-additions.js'
import { plural } from '../../core/text.js'
import { compileOrThrow } from '../../policy/compile.js'
import { isSkippedFolder } from '../../policy/file-names.js'
import { readPolicyFiles } from '../../policy/read.js'
import { type GivenKeys, keysOption, loadKeys } from '../keys-option.js'
import { print, printJson, table } from '../output/formats.js'
import { policiesOption } from '../policy-source.js'
import { readLogs } from '../read-logs.js'

interface Options {
  readonly policies: string
  readonly out: string
  readonly keys?: string[]
  readonly anyPerson?: boolean
  readonly json?: boolean
}

export function registerLearn(program: Command): void {
  program
    .command('learn')
    .description('write a copy of a policy that grants the calls that unsafeObserve let through, and enforces')
    .argument('<audit...>', 'audit logs: plain, .gz, or - for standard input')
    .addOption(policiesOption())
    .requiredOption('--out <folder>', 'a new or empty folder for the copy')
    .addOption(keysOption())
    .option('--any-person', 'do not hold new rules to the people who were observed')
    .option('--json', 'print JSON')
    .action(async (paths: string[], options: Options) => {
      const given = await readPolicyFiles(options.policies)
      const keys = await loadKeys(options.keys)
      const observations = new Observations(compileOrThrow(given), options.anyPerson, keys)
      const { totals } = observations
      checkOut(options)
      await readLogs(
        paths,
        (line) => observations.add(line),
        () => `${totals.records} records read`,
      )
      if (totals.records === 0) {
        const logs = paths.join(', ')
        if (totals.unreadable > 0) throw new Error(`no line of ${logs} is an audit record`)
        throw new Error(`there is no record in ${logs}: send traffic through the gateway, and give its audit log`)
      }

      const learned = learn(given, observations.all, { now: Date.now(), anyPerson: options.anyPerson })
      const copyOf = (name: string) => join(options.out, basename(name))
      mkdirSync(options.out, { recursive: true })
      for (const { name, bytes } of learned.files) writeFileSync(copyOf(name), bytes, { flag: 'wx' })
      process.exitCode = learned.uncovered.length + totals.pastLimit + totals.needKeys > 0 ? 1 : 0

      const added = learned.added.map((one) => ({ ...one, file: copyOf(one.file) }))
      if (options.json)
        printJson({ ...totals, refused: Object.fromEntries(observations.refused), added, uncovered: learned.uncovered })
      else print(report({ ...learned, added }, observations, keys, options))
    })
}

/** Before a long log is read. */
function checkOut({ out, policies }: Options): void {
  if (existsSync(out) && (!statSync(out).isDirectory() || readdirSync(out).length > 0)) {
    throw new Error(`learn overwrites nothing, and ${out} is not an empty folder: choose another with --out`)
  }
  const inside = relative(realpathSync(policies), realPathToBe(resolve(out)))
  // A skipped folder's name may be `..`.
  if (!isAbsolute(inside) && !inside.split(sep).some(isSkippedFolder)) {
    throw new Error(`${out} is inside ${policies}, which would then fail to load: choose another folder with --out`)
  }
}

const realPathToBe = (path: string): string =>
  existsSync(path) ? realpathSync(path) : join(realPathToBe(dirname(path)), basename(path))

function row({ what, caller, target, skill, serving, rule = '', sets = [], people, calls }: Added): string[] {
  const called = `${target}/${skill}`
  if (what === 'entry') return [String(calls), 'listed', called]
  if (what === 'mayCall') return [String(calls), 'mayCall', `${caller}/${serving} → ${called}`]
  const whom = people ? `, for ${sets.join(' and ')} (${people.length})` : ''
  return [String(calls), rule, `${caller} → ${called}${whom}`]
}

function whyNothing({ observed }: Observations['totals'], uncovered: number): string {
  if (observed === 0)
    return 'Nothing was added. Only calls to a target with unsafeObserve that lack a rule are learned.'
  return uncovered > 0 ? 'Nothing was added.' : 'Nothing was added: the policy already allows these calls.'
}

function report(
  { added, uncovered }: Learned,
  observations: Observations,
  keys: GivenKeys,
  { policies, out }: Options,
): string {
  const { totals } = observations
  const reasons = [...observations.refused].map(([reason, calls]) => `${calls} ${reason}`)
  const refused = uncovered.map(({ calls, path, operation, why }) => [
    String(calls),
    path.join(' → '),
    operation ?? '',
    why,
  ])
  const blocks = [
    `${plural(totals.records, 'record')} read, and ${totals.observed} passed only by unsafeObserve.`,
    added.length > 0
      ? table(['calls', 'added', 'what'], added.map(row))
      : whyNothing(totals, uncovered.length + totals.pastLimit + totals.needKeys),
    added.some(({ people }) => people) &&
      'Rules with people hold only for those who were observed. Name your own sets in them, or learn again with --any-person.',
    refused.length > 0 &&
      `These are not covered, and the new policy refuses them:\n${table(['calls', 'path', 'operation', 'why'], refused)}`,
    reasons.length > 0 &&
      `The gateway refused some calls, and nothing is learned from those: ${reasons.join(', ')}.\nIf one should have passed, mend what its record's detail says, and run that flow again.`,
    totals.needKeys > 0 &&
      `Nothing is learned from ${plural(totals.needKeys, 'call')}, since the log does not say whether a text is on this policy's lists. ${keys.advice}`,
    totals.pastLimit > 0 &&
      `${plural(totals.pastLimit, 'call')} came after ${MAX_KINDS} kinds of call, and may not be covered. Use a shorter log, or --any-person.`,
    totals.unreadable > 0 && `${plural(totals.unreadable, 'line')} could not be read as audit records.`,
    `Wrote the policy to ${out}, without unsafeObserve. Review it with:\n\n  hopward diff ${policies} ${out}`,
  ]
  return blocks.filter(Boolean).join('\n\n')
}
