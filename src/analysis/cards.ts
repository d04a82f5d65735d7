import { unique } from '../core/collections.js'
import { Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import type { Facts } from '../policy/facts.js'
import { skillsNeeded } from '../policy/lookup.js'
import type { Party, Policy, Skill } from '../policy/model.js'
import { alwaysRequired } from './people-terms.js'

export interface CardView {
  readonly target: string
  readonly skills: readonly { readonly id: string; readonly scopes: readonly string[] }[]
}

/** A `require` rule with no condition asks for its scopes on every call. */
const alwaysNeeded = (skill: Skill) => [skill, ...alwaysRequired(skill)].flatMap(({ scopes }) => scopes)

const view = (target: Party, skills: readonly Skill[]): CardView => ({
  target: target.name,
  skills: skills.map(({ id }) => ({ id, scopes: unique(skillsNeeded(target, id).flatMap(alwaysNeeded)) })),
})

/** The skills on the caller's extended card, or the items in its MCP lists. */
export function cardView(policy: Policy, facts: Facts): CardView | Refusal {
  const intent = policy.parties.get(facts.target)?.kind === 'server' ? 'preview' : 'card'
  // A card is asked for apart from any task.
  const decision = decide(policy, { ...facts, intent, revokedTask: undefined })
  return decision instanceof Refusal ? decision : view(decision.target, decision.skills)
}

export const publicCardView = (target: Party): CardView | undefined =>
  target.public && target.kind === 'agent'
    ? view(
        target,
        [...target.skills.values()].filter((skill) => skill.public),
      )
    : undefined

export const allScopes = ({ parties }: Policy) =>
  unique([...parties.values()].flatMap(({ skills }) => [...skills.values()].flatMap(alwaysNeeded)))
