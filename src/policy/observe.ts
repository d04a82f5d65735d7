// `unsafeObserve`: which calls may pass without their grants, and how what they lacked is told.
import type { Reason } from '../core/refusal.js'
import type { Party, Policy, Rule, Skill } from './model.js'
import { ANY_UNLISTED } from './resources.js'

/** One thing that the policy would have to gain for a call to pass without `unsafeObserve`. */
export interface Lack {
  /** An `allow` rule, a `mayCall` entry, or an `entry` for a tool, prompt or resource. */
  readonly what: 'allow' | 'mayCall' | 'entry'
  readonly caller: string
  readonly target: string
  /** Absent for a card, a handshake or a list, for which any one of the target's skills would do. */
  readonly skill?: string | undefined
  /** For `mayCall`: the caller's skills, any one of which could have the entry. */
  readonly serving?: readonly string[] | undefined
  /** Which of the chain's earlier calls lacked it, from 1. Absent for this call. */
  readonly link?: number | undefined
}

export const NOTHING_LACKING: readonly Lack[] = []

export const distinctLacks = (lacks: readonly Lack[]) => [
  ...new Map(lacks.map((lack) => [JSON.stringify(lack), lack])).values(),
]

/** Whether the target lets these callers through without grants. */
export const observes = (policy: Policy, target: Party, callers: readonly string[]) =>
  target.observed && callers.every((name) => policy.parties.get(name)?.tenant === target.tenant)

export type ObservedReason = Extract<Reason, 'not_allowed' | 'not_delegable'>

/** What the first of these would have been refused as. */
export const observedReason = ([first]: readonly Lack[]): ObservedReason | undefined =>
  first && (first.what === 'mayCall' ? 'not_delegable' : 'not_allowed')

export function describeLack({ what, caller, target, skill, serving = [] }: Lack): string {
  const called = skill === undefined ? target : `${target}/${skill}`
  if (what === 'entry') return `the policy does not list ${called}`
  if (what === 'allow') return `no rule lets ${caller} call ${called}`
  return `mayCall of ${serving.map((id) => `${caller}/${id}`).join(', ')} lacks ${called}`
}

export const observedParties = ({ parties }: Policy) => [...parties.values()].filter(({ observed }) => observed)

/** An observed server with entries for some of what it does not list, so that a rule or a diff can name them. */
export function withUnlisted(server: Party, items: readonly { id: string; range?: Skill['range'] }[]): Party {
  const any = server.skills.get(ANY_UNLISTED)
  if (!any) return server
  const entries = items.map(({ id, range }): [string, Skill] => {
    const name = `${server.name}/${id}`
    return [id, { ...any, id, name, range, patterns: [name, ...server.patterns] }]
  })
  return { ...server, skills: new Map([...server.skills, ...entries]) }
}

/** A target's `unsafeObserve`, to be cited where an `allow` rule would be. */
export const observingRule = ({ name, tenant, place }: Party): Rule => ({
  kind: 'allow',
  id: 'unsafeObserve',
  place,
  from: [`${tenant}/*`],
  to: [name],
  crossTenant: false,
  for: [],
  people: [],
  after: [],
  until: Number.POSITIVE_INFINITY,
  why: `${name} is open to its own tenant's chains`,
})
