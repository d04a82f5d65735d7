// What a call reads from, and adds to, its chain's memory. The gateway asks this before it goes to the store.
import { unique } from '../core/collections.js'
import { callersOf, type Facts } from './facts.js'
import { findBan, skillsNeeded } from './lookup.js'
import { windowOf } from './marks.js'
import type { Party, Policy, Requirement, Rule, Skill } from './model.js'
import { meetsWhen, ofSkills } from './requirements.js'
import { type Spend, spendsOf } from './totals.js'

/** A rule that holds for the call once all its marks are borne. */
export interface Trigger {
  readonly rule: Rule | Requirement
  /** A mark in `recentMarks` counts if its time is after this. Undefined where only the chain's own marks count. */
  readonly since: number | undefined
}

export interface Memory {
  /** The marks that the call sets if it is allowed. */
  readonly sets: readonly string[]
  /** With none, `marks` and `recentMarks` cannot change the decision. */
  readonly triggers: readonly Trigger[]
  /** With none, `spent` cannot. */
  readonly spends: readonly Spend[]
}

/** Undefined for a call that no such rule touches. It does not depend on `marks`, `recentMarks` or `spent`. */
export function memoryOf(policy: Policy, facts: Facts): Memory | undefined {
  if (facts.intent !== 'work' || (policy.marks.size === 0 && policy.totals.length === 0)) return undefined
  const target = policy.parties.get(facts.target)
  if (!target) return undefined
  const skills = skillsNeeded(target, facts.skill)
  const sets = unique(skills.flatMap(({ marks }) => marks))
  const triggers = rulesAfterMarks(policy, facts, skills).map((rule) => triggerOf(rule, facts, target))
  const spends = spendsOf(facts, skills)
  return sets.length + triggers.length + spends.length > 0 ? { sets, triggers, spends } : undefined
}

function triggerOf(rule: Rule | Requirement, facts: Facts, target: Party): Trigger {
  const window = windowOf(rule, facts, target)
  return { rule, since: window === undefined ? undefined : facts.now - window }
}

/** The rules that lack nothing but marks to hold for this call. */
export function rulesAfterMarks(policy: Policy, facts: Facts, skills: readonly Skill[]): (Rule | Requirement)[] {
  if (policy.marks.size === 0) return []
  const found = new Set<Rule | Requirement>()
  const note = (rule: Rule) => {
    found.add(rule)
    return false
  }
  const callers = callersOf(facts)
  for (const { patterns } of skills) {
    for (const kind of ['deny', 'never'] as const)
      findBan(policy, kind, callers, patterns, facts.now, facts.person, note)
  }
  for (const rule of ofSkills(skills, (skill) => skill.requirements)) {
    if (rule.after.length > 0 && meetsWhen(rule, facts)) found.add(rule)
  }
  return [...found]
}
