import { compareText, unique } from '../core/collections.js'
import type { Problem } from '../core/problem.js'
import { Refusal } from '../core/refusal.js'
import { outcomeOf, runTests, type TestResult } from '../policy/described-call.js'
import type { Policy, Rule } from '../policy/model.js'
import { NOT_KNOWN } from '../policy/work-checks.js'
import { mainRule } from './deciding-rules.js'
import { withoutBans } from './graph.js'
import type { Lint } from './lint.js'
import { findLints } from './lints.js'
import { breachOf, describeBreach } from './never.js'
import type { Breach } from './path.js'
import { partsOf } from './path.js'
import { Reach } from './reach.js'

export interface Findings {
  readonly nevers: readonly { readonly rule: Rule; readonly breach: Breach | undefined }[]
  readonly tests: readonly TestResult[]
  /** Broken `never` rules and failed tests. */
  readonly problems: readonly Problem[]
  readonly lints: readonly Lint[]
}

const MANY_SETS = '. One person can be in many sets: to take some out of a grant, use a deny'

export const byPlace = (a: Problem, b: Problem) => compareText(a.file, b.file) || a.line - b.line

export function checkPolicy(policy: Policy, now: number): Findings {
  const grants = new Reach(withoutBans(policy), now)
  const nevers = policy.rules
    .filter(({ kind }) => kind === 'never')
    .map((rule) => ({ rule, breach: breachOf(policy, rule, now, grants) }))
  const tests = runTests(policy, now)
  const problems = [
    ...nevers.flatMap(({ rule, breach }) =>
      breach
        ? {
            ...rule.place,
            message: `the grants break ${rule.id}: ${describeBreach(breach)}`,
            fix: `${remedyFor(breach)}${orEnforce(breach)}${rule.people.length > 0 ? MANY_SETS : ''}`,
          }
        : [],
    ),
    ...tests.filter(({ passed }) => !passed).map(testFailure),
  ]
  return { nevers, tests, problems, lints: findLints(policy, grants, tests, now).sort(byPlace) }
}

const callsOf = (breach: Breach) => [...breach.marked.map(({ path }) => path), breach].flatMap(partsOf)

function remedyFor(breach: Breach): string {
  if (breach.marked.length === 0) return 'narrow an allow rule or a mayCall on this path'
  const narrow = 'narrow an allow rule or a mayCall on one of these paths'
  return callsOf(breach).some(({ restart }) => restart)
    ? `${narrow}, as no mark passes a restart`
    : `${narrow}, or refuse the last call by a deny with the same \`after\` and \`within\` and no \`until\``
}

function orEnforce(breach: Breach): string {
  const names = callsOf(breach).flatMap(({ before, node: { party } }) => (before && party.observed ? party.name : []))
  return names.length > 0 ? `, or remove unsafeObserve from ${unique(names).join(', ')}` : ''
}

function testFailure({ test, decision }: TestResult): Problem {
  const cause =
    decision instanceof Refusal
      ? (decision.fields.rule ?? decision.fields.detail ?? decision.message)
      : mainRule(decision)?.id
  const people = test.people?.length ? ` --people ${test.people.map(({ name }) => name).join()}` : ''
  const ended = test.ended ? ` --ended ${test.ended}` : ''
  const detail = decision instanceof Refusal && decision.fields.rule ? decision.fields.detail : undefined
  const lacksFirst = detail?.endsWith(NOT_KNOWN)
  return {
    ...test.place,
    message: `test ${test.name ?? test.path.join(' → ')}: expected ${test.expect}, got ${outcomeOf(decision)} (${cause})${detail ? `: ${detail}` : ''}`,
    fix: lacksFirst
      ? "give the test the first call's inputs, under `first`"
      : `change the rules or the test; \`hopward explain${people}${ended}\` with this path shows each check`,
  }
}
