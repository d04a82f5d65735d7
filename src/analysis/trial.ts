import type { Facts } from '../policy/facts.js'
import type { Party, Policy, Skill } from '../policy/model.js'

/** Begins the words for a refusal that nothing lifts. */
export const NONE = 'none:'

/** A call and a policy, with the changes that have been proposed so far. */
export interface Trial {
  readonly policy: Policy
  readonly facts: Facts
}

/** A change in words, and the trial with it made. Without that, no change to the policy would help. */
export type Remedy = readonly [text: string, next?: Trial]

export const withParty = ({ policy, facts }: Trial, party: Party): Trial => ({
  facts,
  policy: { ...policy, parties: new Map(policy.parties).set(party.name, party) },
})

export const withSkill = (trial: Trial, party: Party, skill: Skill) =>
  withParty(trial, { ...party, skills: new Map(party.skills).set(skill.id, skill) })
