// Which `require` rules hold for a call.
import type { Facts } from './facts.js'
import { matches } from './inputs.js'
import { isAfter } from './marks.js'
import type { Party, Requirement, Skill } from './model.js'

export const meetsWhen = ({ when }: Requirement, { inputs }: Facts) =>
  when.every(([input, condition]) => matches(inputs?.[input] ?? 0, condition))

/** A rule with no condition also keeps its skill off cards and lists. Following and stopping work needs neither kind. */
export function applies(rule: Requirement, facts: Facts, target: Party): boolean {
  if (!isAfter(rule, facts, target)) return false
  if (facts.intent === 'work') return meetsWhen(rule, facts)
  return rule.when.length === 0 && (facts.intent === 'card' || facts.intent === 'preview')
}

const NONE: readonly never[] = []

/** The entries of these skills, each once. */
export function ofSkills<Entry extends { readonly id: string }>(
  skills: readonly Skill[],
  entriesOf: (skill: Skill) => readonly Entry[],
): readonly Entry[] {
  if (skills.length < 2) return skills[0] ? entriesOf(skills[0]) : NONE
  return [...new Set(skills.flatMap(entriesOf))]
}

export function requirementsFor(facts: Facts, target: Party, skills: readonly Skill[]): readonly Requirement[] {
  const all = ofSkills(skills, (skill) => skill.requirements)
  return all.length === 0 ? all : all.filter((rule) => applies(rule, facts, target))
}
