import { compareText } from '../core/collections.js'
import { type SourceFile, YamlFile } from '../core/files/yaml-file.js'
import { splitName, tenantOf } from '../core/names.js'
import { type Problem, ProblemsError } from '../core/problem.js'
import { quote, sha256 } from '../core/text.js'
import { compileEntitlements } from './compile-entitlements.js'
import { afterReader, longestWindow, marksSetIn } from './compile-marks.js'
import { compileParties } from './compile-parties.js'
import { compileSets, type FindSets, indexPeople, setFinder } from './compile-people.js'
import { compileRequirements } from './compile-requirements.js'
import { compileRules, indexRules } from './compile-rules.js'
import { compileTotals } from './compile-totals.js'
import { ENDING_FIX, mistakeInEnding, mistakeInPeople } from './described-call.js'
import { mistakeInHistory } from './history.js'
import { entryFor } from './lookup.js'
import { GROUP, type Merged, mergeFiles, ownName } from './merge.js'
import type { Limits, Policy, PolicyTest } from './model.js'
import { Names } from './patterns.js'
import { compileRateLimits } from './rate-limits.js'
import { skillFinder } from './skill-index.js'
import { checkTenantFiles } from './tenant-files.js'

const DEFAULT_LIMITS: Limits = { maxHops: 3, maxVisits: 1, maxCallsPerChain: 100, chainLifetime: 15 * 60_000 }

export interface Compiled {
  /** Present when there are no `problems`. */
  readonly policy: Policy | undefined
  readonly problems: readonly Problem[]
  /** Tests that name what is not there. They fail `check`, but must not hold up an emergency change. */
  readonly testProblems: readonly Problem[]
}

export function compilePolicy(sources: readonly SourceFile[]): Compiled {
  const files = sources.filter(({ fault }) => !fault).map((source) => new YamlFile(source))
  const faults = sources.flatMap(({ name, fault }) =>
    fault ? [{ file: name, line: 1, column: 1, source: '', ...fault }] : [],
  )
  // Names in a file that cannot be parsed are unknown, and every use of them would be reported.
  if (files.some((file) => file.data === undefined)) {
    return { policy: undefined, problems: [...faults, ...takeProblems(files)], testProblems: [] }
  }

  const merged = mergeFiles(files)
  const names = new Names(merged)
  names.checkGroups()
  const limits = { ...DEFAULT_LIMITS, ...merged.limits }
  const rateLimits = compileRateLimits(merged, names)
  const entitlements = compileEntitlements(merged, names)
  const { parties, byCredential } = compileParties(merged, names, { limits, rateLimits, entitlements })
  const sets = compileSets(merged)
  const findSets = setFinder(merged, sets)
  const findSkills = skillFinder(parties)
  const marks = marksSetIn(parties)
  const readAfter = afterReader(merged, marks)
  const rules = compileRules(merged, names, findSets, readAfter)
  const requirements = compileRequirements(merged, names, { findSets, findSkills, readAfter })
  const totals = compileTotals(merged, names, findSkills)
  checkTenantFiles(merged, names, limits, rules)
  const problems = [...faults, ...takeProblems(files)]
  const tests = compileTests(merged, names, findSets, { parties, marks, totals, requirements })
  const testProblems = takeProblems(files)
  if (problems.length > 0) return { policy: undefined, problems, testProblems }

  // A tenant file's name is part of what it means.
  const content = files.map((file) => (merged.owners.has(file) ? [merged.owners.get(file), file.data] : file.data))
  const policy: Policy = {
    // Of the content, not the bytes: comments and line endings do not make a new policy.
    hash: Buffer.from(sha256(JSON.stringify(content)), 'base64url').toString('hex', 0, 8),
    tenants: [...merged.tenants],
    limits,
    parties,
    byCredential,
    rules,
    allow: indexRules(rules, 'allow'),
    deny: indexRules(rules, 'deny'),
    never: indexRules(rules, 'never'),
    requirements,
    totals,
    marks,
    markWindow: longestWindow([...rules, ...requirements]),
    rateLimits,
    entitlements,
    groups: new Map([...merged.groups].map(([name, { value }]) => [name, value])),
    people: indexPeople(sets, rules),
    tests,
  }
  return { policy, problems, testProblems }
}

export function compileOrThrow(sources: readonly SourceFile[]): Policy {
  const { policy, problems } = compilePolicy(sources)
  if (!policy) throw new ProblemsError(problems)
  return policy
}

const takeProblems = (files: readonly YamlFile[]) =>
  files.flatMap((file) => file.problems.splice(0)).sort((a, b) => compareText(a.file, b.file) || a.line - b.line)

function compileTests(
  merged: Merged,
  names: Names,
  findSets: FindSets,
  policy: Parameters<typeof mistakeInHistory>[0],
): PolicyTest[] {
  const { parties } = policy
  return merged.tests.flatMap(({ value, file, path }) => {
    const before = file.problems.length
    for (const [at, step] of value.path.entries()) {
      const { agent, skill } = splitName(step)
      const party = parties.get(agent)
      const isUnlisted = at > 0 && party && skill && entryFor(party, skill)?.unlisted
      const mistake = isUnlisted ? undefined : names.mistakeIn(at === 0 ? 'caller' : 'target', step)
      const report = (message: string, fix?: string) => file.report([...path, 'path', at], message, fix)
      if (step.includes('*') || step.startsWith(GROUP)) report(`a test names one call, and ${quote(step)} is a pattern`)
      else if (mistake) report(...mistake)
      else if (at < value.path.length - 1 && merged.mcpServers.has(agent)) {
        report('a tool makes no calls, so it can only end a path')
      }
    }
    const owner = merged.owners.get(file)
    if (owner !== undefined && !value.path.some((step) => tenantOf(step) === owner)) {
      file.report(
        path,
        `this file is tenant ${owner}'s, and this test names nothing in that tenant`,
        'move it to a root file',
      )
    }
    const ending = mistakeInEnding(value)
    if (ending) file.report([...path, 'ended'], ending, ENDING_FIX)
    const people = value.people && findSets({ value: value.people, file, path: [...path, 'people'] })
    const nobody = mistakeInPeople({ parties }, { ...value, people })
    if (nobody) file.report([...path, people?.length ? 'people' : 'subject'], nobody)
    const own = (name: string) => (merged.totals.has(ownName(name, owner)) ? ownName(name, owner) : name)
    const spent = Object.fromEntries(Object.entries(value.spent).map(([name, amount]) => [own(name), amount]))
    const [key, unknown] = mistakeInHistory(policy, value.path, { ...value, spent }) ?? []
    if (key && unknown) file.report([...path, key], unknown)
    return file.problems.length > before ? [] : [{ ...value, people, spent, place: file.place(path) }]
  })
}
