import { compareText, unique } from '../core/collections.js'
import { Refusal } from '../core/refusal.js'
import { type Allow, decide } from '../policy/decide.js'
import { factsOf } from '../policy/described-call.js'
import { callersOf } from '../policy/facts.js'
import type { Policy, Rule } from '../policy/model.js'
import { observedBy } from './deciding-rules.js'
import { crossesTenants, type Path, partsOf } from './path.js'
import { alwaysRequired, grantsOf, withoutPeople } from './people-terms.js'

/** One caller's reach to one skill or tool. */
export interface Access {
  readonly caller: string
  readonly target: string
  readonly path: Path
  readonly crossing: boolean
  /** In a diff: the later moment, at which some rule expires, from which this holds. Absent for now. */
  readonly from?: number | undefined
}

export function accessOf(target: string, path: Path): Access {
  let first = path
  while (first.before) first = first.before
  return { caller: first.node.name, target, path, crossing: crossesTenants(path) }
}

/** Tenant crossings first. */
export const byImportance = (a: Access, b: Access) =>
  Number(b.crossing) - Number(a.crossing) || compareText(a.caller, b.caller) || compareText(a.target, b.target)

const scopesOf = ({ node }: Path) =>
  unique(node.skills.flatMap((skill) => [skill, ...alwaysRequired(skill)].flatMap(({ scopes }) => scopes)))

/** What the first caller needs in order to set off down this path, whatever its inputs. */
export const firstScopes = (path: Path) => scopesOf(partsOf(path)[1] ?? path)

/** The rules that allow the last call. */
export function rulesBehind(policy: Policy, path: Path, now: number): readonly Rule[] {
  const parts = partsOf(path)
  const names = parts.map(({ node }) => node.name).slice(Math.max(0, parts.findLastIndex(({ restart }) => restart) - 1))
  const facts = factsOf(policy, { path: names, scopes: scopesOf(path) }, now)
  const blind = withoutPeople(policy)
  let decision: Allow | Refusal = decide(blind, { ...facts, intent: 'manage' })
  if (decision instanceof Refusal && facts.chain.ticket === 'none') {
    // The path starts at an agent that is taken to be serving a call.
    const serving = path.before?.node.skills.map(({ id }) => id) ?? []
    const chain = { ticket: 'live', hops: 1, upstream: [], serving, calls: 0 } as const
    decision = decide(blind, { ...facts, intent: 'manage', chain })
  }
  const caller = policy.parties.get(facts.caller)
  if (decision instanceof Refusal || !caller) return []
  const { target, skills } = decision
  const { issuer, outside } = path.people
  const isDropped = parts.some(({ restart }) => restart)
  const serves = ({ people }: Rule) =>
    isDropped || people.length === 0 || people.some((set) => set.issuer === issuer && !outside.includes(set))
  const grants = skills.flatMap((skill) => grantsOf(policy, callersOf(facts), [caller, target], skill, now))
  return [...observedBy(decision), ...unique(grants).filter(serves)]
}
