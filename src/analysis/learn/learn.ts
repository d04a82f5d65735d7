// From observed calls to a policy that enforces them. `decide` and `check` judge every draft, as they will the result.
import { entry } from '../../core/collections.js'
import { withoutKey } from '../../core/files/yaml-edit.js'
import type { SourceFile } from '../../core/files/yaml-file.js'
import { formatProblem, type Problem } from '../../core/problem.js'
import { Refusal } from '../../core/refusal.js'
import { compileOrThrow, compilePolicy } from '../../policy/compile.js'
import { decide } from '../../policy/decide.js'
import { callersOf, INTENTS } from '../../policy/facts.js'
import type { Policy } from '../../policy/model.js'
import { checkPolicy } from '../check.js'
import { additionsFor, lacksOfWork } from './additions.js'
import type { Observation } from './observations.js'
import { obstacleFinder } from './obstacles.js'
import { type Added, writeAdditions } from './write-additions.js'

/** Observed calls that the new policy refuses. */
export interface Uncovered {
  readonly path: readonly string[]
  readonly operation: string | null
  readonly why: string
  /** One of their decision ids. */
  readonly example: string
  calls: number
}

export interface Learned {
  readonly files: readonly SourceFile[]
  readonly added: readonly Added[]
  readonly uncovered: readonly Uncovered[]
}

export interface LearnOptions {
  readonly now: number
  /** New rules hold whoever the chain's person is. */
  readonly anyPerson?: boolean | undefined
}

export function learn(
  given: readonly SourceFile[],
  observations: readonly Observation[],
  options: LearnOptions,
): Learned {
  const { now, anyPerson = false } = options
  const enforcing = given.map((file) => withoutKey(file, ['agents', 'mcpServers'], 'unsafeObserve'))
  const base = compileOrThrow(enforcing)
  const draft = (some: readonly Observation[]) => {
    const written = writeAdditions(enforcing, base, additionsFor(some, anyPerson))
    return { ...written, ...checked(written.files, now) }
  }

  const left = new Map<Observation, string>()
  const obstacleTo = obstacleFinder(base, observations, now)
  // Calls that need the same lines stand or fall together, whoever made them.
  const groups = new Map<string, Observation[]>()
  for (const observation of observations) {
    const obstacle = obstacleTo(observation)
    const lacks = lacksOfWork(observation)
    if (obstacle) left.set(observation, obstacle)
    else if (lacks.length > 0) entry(groups, JSON.stringify(lacks), () => []).push(observation)
  }

  let result = draft([...groups.values()].flat())
  if (result.problems.length > 0) {
    result = draft([])
    const known = new Set(result.problems.map(({ message }) => message))
    let taken: Observation[] = []
    // Halves what breaks `check`, until the calls that do stand alone.
    const take = (some: readonly Observation[][]) => {
      const tried = draft(taken.concat(some.flat()))
      const problem = tried.problems.find(({ message }) => !known.has(message))
      if (!problem) [taken, result] = [taken.concat(some.flat()), tried]
      else if (some.length === 1) for (const one of some.flat()) left.set(one, `check would fail: ${problem.message}`)
      else for (const half of [some.slice(0, some.length >> 1), some.slice(some.length >> 1)]) take(half)
    }
    take([...groups.values()])
  }
  const { files, added, policy, problems } = result
  if (!policy || problems.length > 0) {
    const lines = problems.map((problem) => formatProblem(problem))
    throw new Error(['Nothing was written, because without unsafeObserve the policy fails check:', ...lines].join('\n'))
  }
  return { files, added, uncovered: stillRefused(policy, observations, left) }
}

/** What `hopward check` fails on. */
function checked(files: readonly SourceFile[], now: number): { policy: Policy | undefined; problems: Problem[] } {
  const { policy, problems, testProblems } = compilePolicy(files)
  return { policy, problems: [...problems, ...testProblems, ...(policy ? checkPolicy(policy, now).problems : [])] }
}

function stillRefused(policy: Policy, observations: readonly Observation[], left: ReadonlyMap<Observation, string>) {
  const rows = new Map<string, Uncovered>()
  for (const observation of observations) {
    const { facts, operation, example, count } = observation
    const decision = decide(policy, facts)
    if (!(decision instanceof Refusal)) continue
    const path = [...callersOf(facts), facts.skill === undefined ? facts.target : `${facts.target}/${facts.skill}`]
    const why = left.get(observation) ?? whyRefused(observation, decision)
    entry(rows, JSON.stringify([path, operation, why]), () => ({ path, operation, why, example, calls: 0 })).calls +=
      count
  }
  return [...rows.values()].sort((a, b) => b.calls - a.calls)
}

function whyRefused({ facts, refusal }: Observation, decision: Refusal): string {
  const { reason, fields } = refusal ?? decision
  const cause = [reason, fields.rule, fields.detail ?? fields.message].filter(Boolean).join(': ')
  if (refusal) return `the given policy refuses it too (${cause})`
  if (facts.intent === 'work' || fields.link) return cause
  return INTENTS[facts.intent].skills === 'named'
    ? 'the log lacks the call that began this work'
    : 'a card, handshake or list needs some skill or tool, and no call shows which'
}
