// A call is judged in two parts: by `decide`, for the person whom it would suit best, and by what it asks of a person.
import { entry, unique } from '../core/collections.js'
import { indexRules } from '../policy/compile-rules.js'
import { findRule, holdsFor, otherTenants } from '../policy/lookup.js'
import type { Party, PeopleSet, Policy, Rule, RuleIndex, Skill } from '../policy/model.js'
import { patternsOf } from '../policy/patterns.js'
import { NO_TERMS, type Terms } from './needs.js'
import type { CallNode } from './path.js'
import { impliesClaims } from './people-sets.js'

const blinded = new WeakMap<Policy, Policy>()

/** Every grant holds whoever asked, and no ban on people does. */
export function withoutPeople(policy: Policy): Policy {
  if (policy.people.sets.size === 0) return policy
  const known = blinded.get(policy)
  if (known) return known
  const rules = policy.rules.flatMap((rule) =>
    rule.people.length === 0 ? rule : rule.kind === 'allow' ? { ...rule, people: [] } : [],
  )
  const [allow, deny, never] = [indexRules(rules, 'allow'), indexRules(rules, 'deny'), indexRules(rules, 'never')]
  const blind = { ...policy, rules, allow, deny, never }
  blinded.set(policy, blind)
  return blind
}

export function rulesMatching(
  index: RuleIndex,
  from: readonly string[],
  to: readonly string[],
  holds: (rule: Rule) => boolean,
) {
  const found = new Set<Rule>()
  findRule(index, from, to, (rule) => {
    if (holds(rule)) found.add(rule)
    return false
  })
  return [...found]
}

/** A rule that grants this skill whoever asked, or else all those that grant it to some people. */
export function grantsOf(
  policy: Policy,
  callers: readonly string[],
  [caller, target]: readonly [Party, Party],
  { patterns }: Skill,
  now: number,
): Rule[] {
  const holds = holdsFor(caller, target, otherTenants(policy, callers, caller, target), now)
  const forAll = findRule(policy.allow, caller.patterns, patterns, (rule) => rule.people.length === 0 && holds(rule))
  return forAll ? [forAll] : rulesMatching(policy.allow, caller.patterns, patterns, holds)
}

/** The `require` rules that no choice of inputs, or of the order of calls, avoids. */
export const alwaysRequired = ({ requirements }: Skill) =>
  requirements.filter(({ when, after }) => when.length + after.length === 0)

/** What a call that `withoutPeople` allows asks of the chain's person. */
export function termsOf(policy: Policy, callers: readonly string[], caller: Party, node: CallNode, now: number): Terms {
  if (policy.people.sets.size === 0) return NO_TERMS
  const setsOf = (rules: readonly Rule[]) => unique(rules.flatMap(({ people }) => people))
  const among = node.skills
    .flatMap((skill) => [
      setsOf(grantsOf(policy, callers, [caller, node.party], skill, now)),
      ...alwaysRequired(skill).map(({ people }) => people),
    ])
    .filter((sets) => sets.length > 0)
  const from = unique(callers.flatMap((name) => policy.parties.get(name)?.patterns ?? patternsOf(name)))
  const to = node.skills.flatMap(({ patterns }) => patterns)
  const holds = ({ until, after }: Rule) => now < until && after.length === 0
  const bans = [policy.deny, policy.never].flatMap((index) => rulesMatching(index, from, to, holds))
  const outside = setsOf(bans)
  return among.length + outside.length === 0 ? NO_TERMS : { among, outside }
}

/** Terms of another policy, in which a set that `policy` defines otherwise is named as the `side` that it is of. */
export function toldApart(terms: Terms, { people }: Policy, side: 'old' | 'new'): Terms {
  const named = (set: PeopleSet): PeopleSet => {
    const namesake = people.sets.get(set.name) ?? set
    return namesake.key === set.key ? namesake : renamed(set, side)
  }
  return { among: terms.among.map((sets) => sets.map(named)), outside: terms.outside.map(named) }
}

const copies = { old: new WeakMap<PeopleSet, PeopleSet>(), new: new WeakMap<PeopleSet, PeopleSet>() }
const renamed = (set: PeopleSet, side: 'old' | 'new') =>
  entry(copies[side], set, () => ({ ...set, name: `${side} ${set.name}` }))

/** Someone in these sets, and in no others that they could stay out of. A listed subject may be on other lists too. */
export function onlyIn({ people }: Policy, sets: readonly PeopleSet[]): Terms {
  const isListed = sets.some(({ subjects }) => subjects)
  const outside = [...people.sets.values()].filter((set) => (set.subjects ? !isListed : !impliesClaims(sets, set)))
  return { among: sets.map((set) => [set]), outside }
}
