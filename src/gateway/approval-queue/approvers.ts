// Who may decide a request, under the policy of this moment.
import type { ApprovalRequest } from '../../chain/approvals.js'
import { Person } from '../../chain/person.js'
import { aliasesOf } from '../../config/issuer-urls.js'
import type { AccessToken } from '../../core/credentials.js'
import { Refusal } from '../../core/refusal.js'
import { cutClaims } from '../../identity/claimed.js'
import type { PersonFacts } from '../../policy/facts.js'
import { findRule, skillsNeeded } from '../../policy/lookup.js'
import type { PeopleSet, Policy, Rule } from '../../policy/model.js'
import { patternsOf } from '../../policy/patterns.js'
import { isSurelyAmong, mayBeAmong, personOf } from '../../policy/people.js'
import type { Snapshot } from '../snapshot.js'

export interface ApprovalRule {
  readonly id: string
  readonly by: readonly PeopleSet[]
}

export function approverOf({ config, policy }: Snapshot, token: AccessToken): Person | Refusal {
  const { approvals } = config
  const unverified = cutClaims(token.client, token.subject)
  const refused = (message: string) => new Refusal('not_allowed', { message, unverified })
  if (token.issuer !== approvals?.issuer || token.client !== approvals.client) {
    return refused("Only a token that was issued to the approvers' client is accepted here.")
  }
  if (token.person === undefined || token.kind === 'machine') return refused("The token is not a person's.")
  if (token.actors > 0) return refused('The token was issued to someone who acts for the person.')
  const facts = personOf(token, token.person, policy, undefined, aliasesOf(config, token))
  return new Person(facts, token.issuerUrl, policy)
}

/** The rules of the target's that need an approval. */
export function approvalRules(policy: Policy, target: string): ApprovalRule[] {
  const skills = policy.parties.get(target)?.skills.values() ?? []
  const requirements = new Set([...skills].flatMap(({ requirements }) => requirements))
  return [...requirements].flatMap(({ id, approvers }) => (approvers.length > 0 ? { id, by: approvers } : []))
}

/** Those of the request's that the policy still has. */
export function rulesOf(policy: Policy, { target, rules }: ApprovalRequest): ApprovalRule[] {
  const all = approvalRules(policy, target)
  return rules.flatMap((id) => all.find((rule) => rule.id === id) ?? [])
}

/** The ids of the request's rules that this person may decide, or why there are none. */
export function rulesFor(
  policy: Policy,
  request: ApprovalRequest,
  key: string,
  person: PersonFacts,
): string[] | Refusal {
  const rules = rulesOf(policy, request).filter(({ by }) => isSurelyAmong(policy, person, by))
  if (rules.length === 0)
    return new Refusal('not_allowed', { message: 'You are not among those who decide this call.' })
  if (request.askers.includes(key))
    return new Refusal('not_allowed', { message: 'Nobody decides for their own chain.' })
  const ban = banOn(policy, request, person)
  return ban ? new Refusal('denied', { rule: ban.id, detail: ban.why }) : rules.map(({ id }) => id)
}

/** Whoever is banned from making the call cannot let it through either, whatever the chain's marks. */
function banOn(policy: Policy, { chain, target, skill }: ApprovalRequest, person: PersonFacts): Rule | undefined {
  const party = policy.parties.get(target)
  const to = party ? [party, ...skillsNeeded(party, skill)].flatMap(({ patterns }) => patterns) : []
  const from = chain.flatMap((name) => policy.parties.get(name)?.patterns ?? patternsOf(name))
  const now = Date.now()
  const holds = ({ until, people }: Rule) => now < until && people.length > 0 && mayBeAmong(policy, person, people)
  return findRule(policy.deny, from, to, holds) ?? findRule(policy.never, from, to, holds)
}
