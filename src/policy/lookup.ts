import { tenantOf } from '../core/names.js'
import type { Party, Policy, Rule, RuleIndex, Skill } from './model.js'
import { patternsOf, someSkillOf } from './patterns.js'
import { type Audience, mayBeAmong } from './people.js'
import { ANY_UNLISTED, RESOURCE } from './resources.js'

/** The first rule, in a fixed order, that matches one pattern on each side and that `holds`. */
export function findRule(
  index: RuleIndex,
  from: readonly string[],
  to: readonly string[],
  holds: (rule: Rule) => boolean,
): Rule | undefined {
  for (const caller of from) {
    const byTarget = index.get(caller)
    if (!byTarget) continue
    for (const target of to) {
      const rule = byTarget.get(target)?.find(holds)
      if (rule) return rule
    }
  }
  return undefined
}

/**
 * A `deny` or `never` rule against anyone in the chain, even an agent that has since left the policy. One with `after`
 * counts only if `isMarked`, which is asked last.
 */
export function findBan(
  policy: Policy,
  kind: 'deny' | 'never',
  callers: readonly string[],
  to: readonly string[],
  now: number,
  audience: Audience,
  isMarked?: (rule: Rule) => boolean,
): Rule | undefined {
  const index = policy[kind]
  if (index.size === 0) return undefined
  const holds = (rule: Rule) =>
    now < rule.until &&
    mayBeAmong(policy, audience, rule.people) &&
    (rule.after.length === 0 || isMarked?.(rule) === true)
  for (const name of callers) {
    const rule = findRule(index, policy.parties.get(name)?.patterns ?? patternsOf(name), to, holds)
    if (rule) return rule
  }
  return undefined
}

/** Whether an `allow` rule holds between these two, whatever the chain. */
export const connects = (rule: Rule, caller: Party, target: Party, now: number) =>
  now < rule.until && (rule.crossTenant || caller.tenant === target.tenant)

/** The tenants in the chain that a rule must list in `for`. */
export function otherTenants(policy: Policy, callers: readonly string[], caller: Party, target: Party): string[] {
  const others: string[] = []
  for (const name of callers) {
    const tenant = policy.parties.get(name)?.tenant ?? tenantOf(name)
    if (tenant !== caller.tenant && tenant !== target.tenant) others.push(tenant)
  }
  return others
}

export const holdsFor = (caller: Party, target: Party, others: readonly string[], now: number) => (rule: Rule) =>
  connects(rule, caller, target, now) && others.every((tenant) => rule.for.includes(tenant))

/** Whether the target exists, as far as this caller can tell. */
export const isVisible = (policy: Policy, caller: Party, target: Party, now: number) =>
  (target.observed && caller.tenant === target.tenant && target.skills.size > 0) || isShown(policy, caller, target, now)

/** Whether it is visible without `unsafeObserve`. */
export function isShown(policy: Policy, caller: Party, target: Party, now: number): boolean {
  if (target.public) return true
  if ((target.observed ? listedSkills(target).length : target.skills.size) === 0) return false
  const holds = (rule: Rule) => connects(rule, caller, target, now)
  return Boolean(
    findRule(policy.allow, caller.patterns, target.patterns, holds) ??
      findRule(policy.allow, caller.patterns, [someSkillOf(target.name)], holds),
  )
}

export function listedSkills({ skills, observed }: Party): Skill[] {
  const all = [...skills.values()]
  return observed ? all.filter(({ unlisted }) => !unlisted) : all
}

/** Above the longest id that an entry can have. A longer one would only swell the audit record. */
const MAX_UNLISTED_ID = 256

/** The entry that a call with this id is judged by. */
export function entryFor(party: Party, id: string): Skill | undefined {
  const listed = party.skills.get(id)
  if (listed) return listed
  const isClosed = id.length > MAX_UNLISTED_ID || (id.startsWith(RESOURCE) && !opensResources(party))
  return isClosed ? undefined : party.skills.get(ANY_UNLISTED)
}

/** A URI has many spellings, so one that matches no entry may still name a resource that has one. */
export const opensResources = (party: Party) =>
  party.observed && party.kind === 'server' && !listedSkills(party).some(({ range }) => range)

/** The skills that a call needs, and that the agent then serves. Empty when the named one is unknown. */
export function skillsNeeded(target: Party, named: string | undefined): readonly Skill[] {
  if (named === undefined) return listedSkills(target)
  const skill = entryFor(target, named)
  if (!skill) return []
  return target.bySkill ? [skill] : [...target.skills.values()]
}
