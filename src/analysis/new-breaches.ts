import { formatPlace } from '../core/problem.js'
import type { Policy, Rule } from '../policy/model.js'
import { withoutBans } from './graph.js'
import { breachOf, describeBreach } from './never.js'
import type { Breach } from './path.js'
import { stepsOf } from './path.js'
import { Reach } from './reach.js'

/** For each rule that is broken already, since every search covers the whole policy. */
const MAX_SEARCHES = 60

export interface NewBreach {
  readonly rule: string
  readonly at: string
  readonly why: string | undefined
  /** Absent if the rule is broken already, in too many ways to compare. */
  readonly path: readonly string[] | undefined
  readonly message: string
}

type Finder = (rule: Rule) => Breach | undefined

function finder(policy: Policy, now: number): Finder {
  let grants: Reach | undefined
  return (rule) => {
    grants ??= new Reach(withoutBans(policy), now)
    return breachOf(policy, rule, now, grants)
  }
}

/** The `never` rules of `proposed` that its grants break in a way that those of `policy` do not. */
export function newBreaches(policy: Policy, proposed: Policy, now: number): NewBreach[] {
  if (proposed === policy) return []
  const [before, after] = [finder(policy, now), finder(proposed, now)]
  return proposed.rules
    .filter(({ kind }) => kind === 'never')
    .flatMap((rule) => {
      const shortest = after(rule)
      const breach = shortest && before(rule) ? furtherBreach(proposed, rule, before, after) : shortest
      if (!breach) return []
      const [at, path] = [formatPlace(rule.place), breach === 'unknown' ? undefined : breach]
      const message = path
        ? `This would break ${rule.id} (${at}): ${describeBreach(path)}`
        : `${rule.id} (${at}) is broken already, and this may break it further`
      return { rule: rule.id, at, why: rule.why, path: path && stepsOf(path).map(({ name }) => name), message }
    })
}

/** An old breach may be the shortest and hide a new one, so the rule is taken one agent and one skill at a time. */
function furtherBreach(policy: Policy, rule: Rule, before: Finder, after: Finder): Breach | 'unknown' | undefined {
  const parties = [...policy.parties.values()]
  const matching = (all: readonly { name: string; patterns: readonly string[] }[], side: readonly string[]) =>
    all.filter(({ patterns }) => patterns.some((pattern) => side.includes(pattern))).map(({ name }) => name)
  const skills = parties.flatMap((party) => [...party.skills.values()])
  const forbidden = matching(skills, rule.to)
  let searches = 0
  for (const agent of matching(parties, rule.from)) {
    const left = new Set(forbidden)
    while (left.size > 0) {
      if (++searches > MAX_SEARCHES) return 'unknown'
      const path = after({ ...rule, from: [agent], to: [...left] })
      if (!path) break
      for (const { name } of path.node.skills) {
        if (!left.delete(name)) continue
        searches++
        if (!before({ ...rule, from: [agent], to: [name] })) return path
      }
    }
  }
  return undefined
}
