// The sets of people that bear on one call, and what is known of its person.
import { earlierLinks } from '../policy/chain-checks.js'
import { decide } from '../policy/decide.js'
import { outcomeOf } from '../policy/described-call.js'
import { callersOf, type Facts, type PersonFacts } from '../policy/facts.js'
import { findRule, skillsNeeded } from '../policy/lookup.js'
import type { PeopleSet, Policy, Rule } from '../policy/model.js'
import { patternsOf } from '../policy/patterns.js'
import { audienceOf, isIn, someoneIn } from '../policy/people.js'

export interface Membership {
  readonly set: string
  readonly holds: 'yes' | 'no' | 'unknown'
  readonly why: string
  /** The rules that name it, of those that match the call or an earlier one. */
  readonly rules: readonly string[]
}

function setsAt(policy: Policy, call: Facts): Map<PeopleSet, Set<string>> {
  const found = new Map<PeopleSet, Set<string>>()
  if (policy.people.sets.size === 0) return found
  const note = ({ id, people, until = Number.POSITIVE_INFINITY }: Pick<Rule, 'id' | 'people'> & { until?: number }) => {
    if (call.now < until) for (const set of people) found.set(set, (found.get(set) ?? new Set()).add(id))
    return false
  }
  for (const facts of [...earlierLinks(policy, call), call]) {
    const target = policy.parties.get(facts.target)
    const skills = target ? skillsNeeded(target, facts.skill) : []
    const to = [...new Set([...(target?.patterns ?? []), ...skills.flatMap(({ patterns }) => patterns)])]
    findRule(policy.allow, patternsOf(facts.caller), to, note)
    for (const bans of [policy.deny, policy.never]) findRule(bans, callersOf(facts).flatMap(patternsOf), to, note)
    if (facts === call) for (const { requirements } of skills) requirements.forEach(note)
  }
  return found
}

export const claimsOf = ({ claims = [] }: PeopleSet) =>
  claims.map(([path, value]) => `${path}: ${JSON.stringify(value)}`).join(' and ')

function causeOf(person: PersonFacts | undefined, set: PeopleSet, holds: boolean | undefined): string {
  const doubt = 'so it holds for deny and never only'
  if (!person) return 'the chain has no person'
  if (person.subject === '') return holds ? 'you chose this set' : 'you did not choose this set'
  if (person.issuer !== set.issuer) {
    const issuers = `it is for people of ${set.issuer}, and this one is of ${person.issuer}`
    if (!person.aliases?.includes(set.issuer)) return issuers
    if (holds === undefined) return `${issuers}, which is the same provider, ${doubt}`
  }
  if (set.subjects) return `it ${holds ? 'lists' : 'does not list'} ${person.subject}`
  if (holds !== undefined) return `the first token ${holds ? 'held' : 'did not hold'} ${claimsOf(set)}`
  return person.unsure?.includes(set.key)
    ? `the issuer left the claim out of the token, ${doubt}`
    : `the chain does not record it, as when a set is newer than the chain, ${doubt}`
}

export function membershipsAt(policy: Policy, calls: readonly Facts[]): Membership[] {
  const found = new Map<string, Membership>()
  for (const facts of calls) {
    const caller = policy.parties.get(facts.caller)
    if (caller && audienceOf(facts, caller) === 'anyone') continue
    for (const [set, ids] of setsAt(policy, facts)) {
      const holds = isIn(policy.people, facts.person, set)
      found.set(set.name, {
        set: set.name,
        holds: holds === undefined ? 'unknown' : holds ? 'yes' : 'no',
        why: causeOf(facts.person, set, holds),
        rules: [...new Set([...(found.get(set.name)?.rules ?? []), ...ids])],
      })
    }
  }
  return [...found.values()]
}

/** The sets that a record is silent on, if knowing them could change this outcome. */
export function decisiveUnknowns(policy: Policy, facts: Facts, outcome: string): string[] {
  const { person } = facts
  // A record from before its first caller had `forPeople` names no person.
  const oauth = policy.parties.get(callersOf(facts)[0] ?? '')?.identity.oauth
  if (person ? person.catalog === policy.people.catalog : !oauth?.forPeople) return []
  const isUnknown = (set: PeopleSet) =>
    person
      ? !set.subjects && isIn(policy.people, person, set) === undefined && !person.unsure?.includes(set.key)
      : set.issuer === oauth?.issuer
  const unknown = [...setsAt(policy, facts).keys()].filter(isUnknown)
  if (unknown.length === 0) return []
  const known = { ...(person ?? someoneIn(policy, [])), catalog: policy.people.catalog }
  const differs = (sets: readonly PeopleSet[]) => {
    const supposed = { ...known, in: [...known.in, ...sets.map(({ key }) => key)] }
    return outcomeOf(decide(policy, { ...facts, person: supposed })) !== outcome
  }
  const granting = unknown.filter(({ key }) => !policy.people.banned.has(key))
  return [[], granting, ...unknown.map((set) => [set])].some(differs) ? unknown.map(({ name }) => name) : []
}
