import { unique } from '../core/collections.js'
import { type Reason, Refusal } from '../core/refusal.js'
import { quote } from '../core/text.js'
import {
  badTicket,
  type Call,
  chainRequired,
  earlierLinks,
  forgedTicket,
  needsLiveWork,
  pastLimits,
  servingNow,
} from './chain-checks.js'
import { heldAt, ownCountAt } from './entitlements.js'
import { callersOf, type Facts, INTENTS } from './facts.js'
import { hasType } from './inputs.js'
import { findBan, findRule, holdsFor, isShown, isVisible, otherTenants, skillsNeeded } from './lookup.js'
import { isAfter, markNames } from './marks.js'
import type { Party, Policy, Rule, Skill } from './model.js'
import { type Lack, NOTHING_LACKING, observes } from './observe.js'
import { audienceOf, isSurelyAmong, setNames } from './people.js'
import { applies } from './requirements.js'
import { ANY_UNLISTED } from './resources.js'
import { matchWebhook } from './webhooks.js'
import { badAmount, unmetByChain, unmetByOthers } from './work-checks.js'

/** Proof that these facts were allowed. Only `decide` makes one. */
class Allow {
  declare private readonly madeByDecide: true

  constructor(
    readonly facts: Facts,
    readonly target: Party,
    /** The skills that the target serves for this call; for a card or a list, those that the caller may use. */
    readonly skills: readonly Skill[],
    /** The `allow` rule behind each of those skills that has one. */
    readonly rules: readonly Rule[],
    /** The `allow` rules behind the chain's earlier calls. */
    readonly earlierRules: readonly Rule[] = [],
    /** All that `unsafeObserve` let the chain do without, first call first. */
    readonly lacks: readonly Lack[] = NOTHING_LACKING,
  ) {}
}

export type { Allow }

/** What one or more calls rest on. */
interface Grounds {
  readonly rules: Rule[]
  readonly lacks: Lack[]
}

/** The one judge of every call. Pure: time, tickets, ownership and the chain's state arrive as facts. */
export function decide(policy: Policy, facts: Facts): Allow | Refusal {
  const { skills } = INTENTS[facts.intent]
  if (skills === 'public') return judgePublic(policy, facts)
  const call = lookUp(policy, facts)
  if (call instanceof Refusal) return call
  if (!isVisible(policy, call.caller, call.target, facts.now)) {
    return new Refusal('not_found', { detail: 'the target is private, and no rule lets the caller use it' })
  }
  return skills === 'named' ? judge(call, skillsNeeded(call.target, facts.skill)) : judgeEach(call)
}

/** The `allow` rules that a call of work and its chain's earlier calls rest on, whatever else may refuse it. */
export function grantsBehind(policy: Policy, facts: Facts): Rule[] {
  const call = lookUp(policy, facts)
  if (call instanceof Refusal) return []
  const [earlier, own] = [recheckLinks(call), grants(call, skillsNeeded(call.target, facts.skill), [])]
  return earlier instanceof Refusal || own instanceof Refusal ? [] : [...earlier.rules, ...own]
}

function lookUp(policy: Policy, facts: Facts): Call | Refusal {
  const caller = policy.parties.get(facts.caller)
  if (caller?.kind !== 'agent') return new Refusal('unknown_caller', { detail: 'the policy has no such agent' })
  const target = policy.parties.get(facts.target)
  if (!target) return new Refusal('not_found', { detail: 'the policy has no such target' })
  return { policy, facts, caller, target, callers: callersOf(facts), audience: audienceOf(facts, caller) }
}

function judgePublic(policy: Policy, facts: Facts): Allow | Refusal {
  const target = policy.parties.get(facts.target)
  if (!target?.public) return new Refusal('not_found', { detail: 'the target has no public card' })
  const skills = [...target.skills.values()].filter((skill) => skill.public)
  return new Allow(facts, target, skills, [])
}

/** The checks, in the order in which their reasons win. */
function judge(call: Call, skills: readonly Skill[], earlier = recheckLinks(call)): Allow | Refusal {
  const { facts, target } = call
  const foreign = notOwned(call)
  const early = banned(call, 'deny', foreign ? [] : skills) ?? badTicket(call) ?? pastLimits(call) ?? foreign
  if (early) return early
  if (earlier instanceof Refusal) return earlier
  const lacks = [...earlier.lacks]
  const rules = grants(call, skills, lacks)
  if (rules instanceof Refusal) return rules
  return (
    unlistedSkills(call) ??
    undelegable(call, skills, lacks) ??
    banned(call, 'never', skills) ??
    badInput(call, skills) ??
    missingScope(call, skills) ??
    missingPerson(call, skills) ??
    unmetByChain(call, skills) ??
    refusedWebhook(call, skills) ??
    unmetByOthers(call, skills) ??
    new Allow(facts, target, skills, rules, earlier.rules, lacks)
  )
}

function notOwned({ facts, target }: Call): Refusal | undefined {
  const notFound = (detail: string) => new Refusal('task_not_found', { detail })
  if (facts.foreignTask)
    return notFound(`the ${target.kind === 'agent' ? 'task' : 'session or task'} is missing or someone else's`)
  if (!facts.sessionTaken || target.sharedSessions) return undefined
  return notFound(
    'the session is in use for another origin or set of tenants. Keep one for each, or set sharedSessions: true on the server',
  )
}

/** Of several skills' refusals, the one that came closest to an allow says most. */
const CLOSEST_FIRST: readonly Reason[] = [
  'missing_person',
  'missing_scope',
  'not_delegable',
  'chain_required',
  'denied',
]

function judgeEach(call: Call): Allow | Refusal {
  const { facts, target } = call
  const mayBeEmpty = INTENTS[facts.intent].skills === 'any'
  const blocked = banned(call, 'deny', []) ?? (mayBeEmpty ? forgedTicket(call) : badTicket(call))
  if (blocked) return blocked
  const earlier = recheckLinks(call)
  const all = [...target.skills.values()]
  const choices = target.bySkill ? all.map((skill) => [skill]) : [all]
  const decisions = choices.map((skills) => judge(call, skills, earlier))
  const allows = decisions.filter((decision) => decision instanceof Allow)
  if (allows.length > 0 || mayBeEmpty) {
    const skills = allows.flatMap((allow) => allow.skills)
    const rules = allows.flatMap((allow) => allow.rules)
    return new Allow(facts, target, skills, rules, allows[0]?.earlierRules, lacksOfAny(call, allows))
  }
  const refusals = decisions.filter((decision) => decision instanceof Refusal)
  const closest = CLOSEST_FIRST.map((reason) => refusals.find((refusal) => refusal.reason === reason)).find(Boolean)
  return closest ?? refusals[0] ?? judge(call, [], earlier)
}

/** What a call lacks for which any one skill will do. A card needs only that the caller can see the target. */
function lacksOfAny({ policy, facts, caller, target }: Call, allows: readonly Allow[]): readonly Lack[] {
  if (INTENTS[facts.intent].skills === 'any') {
    const isHidden = target.observed && !isShown(policy, caller, target, facts.now)
    return isHidden ? [{ what: 'allow', caller: caller.name, target: target.name }] : NOTHING_LACKING
  }
  const { lacks } = allows.reduce((best, allow) => (allow.lacks.length < best.lacks.length ? allow : best))
  const own = new Map(lacks.filter(({ link }) => !link).map((lack) => [lack.what, { ...lack, skill: undefined }]))
  return [...lacks.filter(({ link }) => link), ...own.values()]
}

/** A chain's authority comes from each of its calls, so it ends when the policy withdraws one of them. */
function recheckLinks({ policy, facts }: Call): Grounds | Refusal {
  const grounds: Grounds = { rules: [], lacks: [] }
  if (!needsLiveWork(facts)) return grounds
  for (const [at, link] of earlierLinks(policy, facts).entries()) {
    const lacks: Lack[] = []
    const found = grantsOfLink(policy, link, lacks)
    if (found instanceof Refusal) {
      const { rule, detail = 'a rule forbids it' } = found.fields
      const which = `call ${at + 1} of the chain, from ${link.caller} to ${link.target}`
      return new Refusal(found.reason, { rule, link: at + 1, detail: `${which}, is no longer allowed: ${detail}` })
    }
    grounds.rules.push(...found)
    for (const lack of lacks) grounds.lacks.push({ ...lack, link: at + 1 })
  }
  return grounds
}

function grantsOfLink(policy: Policy, facts: Facts, lacks: Lack[]): Rule[] | Refusal {
  const found = lookUp(policy, facts)
  if (found instanceof Refusal) return new Refusal('not_allowed', found.fields)
  // The first link has no ticket, but it was a call and no look ahead.
  const link = { ...found, audience: facts.person }
  const skills = skillsNeeded(link.target, facts.skill)
  const rules = banned(link, 'deny', skills) ?? grants(link, skills, lacks)
  if (rules instanceof Refusal) return rules
  const undelegated = facts.chain.ticket === 'none' ? undefined : undelegable(link, skills, lacks)
  return undelegated ?? banned(link, 'never', skills) ?? rules
}

function banned({ policy, facts, target, callers, audience }: Call, kind: 'deny' | 'never', skills: readonly Skill[]) {
  const isMarked = facts.marks || facts.recentMarks ? (rule: Rule) => isAfter(rule, facts, target) : undefined
  for (const { patterns } of skills.length > 0 ? skills : [target]) {
    const rule = findBan(policy, kind, callers, patterns, facts.now, audience, isMarked)
    if (!rule) continue
    const marked = rule.after.length > 0 ? `it comes after ${markNames(rule.after)}` : undefined
    return new Refusal('denied', { rule: rule.id, detail: rule.why ?? marked })
  }
  return undefined
}

/** The skill as the call named it, where the policy has only a stand-in for it. */
const idOf = ({ id }: Skill, facts: Facts) => (id === ANY_UNLISTED ? facts.skill : id)

/** Adds to `lacks` what an observed target does without. */
function grants(
  { policy, facts, caller, target, callers, audience }: Call,
  skills: readonly Skill[],
  lacks: Lack[],
): Rule[] | Refusal {
  const isObserved = observes(policy, target, callers)
  const isUnlisted = skills[0]?.unlisted
  if (skills.length === 0 || (isUnlisted && !isObserved)) {
    const what = facts.skill === undefined ? 'skills' : quote(facts.skill)
    return new Refusal('not_allowed', { detail: `the policy lists no ${what} for ${target.name}` })
  }
  const others = otherTenants(policy, callers, caller, target)
  const connects = holdsFor(caller, target, others, facts.now)
  const holds = (rule: Rule) => connects(rule) && isSurelyAmong(policy, audience, rule.people)

  const rules: Rule[] = []
  for (const skill of skills) {
    if (isUnlisted) lacks.push({ what: 'entry', caller: caller.name, target: target.name, skill: facts.skill })
    const rule = findRule(policy.allow, caller.patterns, skill.patterns, holds)
    if (!rule) {
      const forOthers = findRule(policy.allow, caller.patterns, skill.patterns, connects)
      // Such a rule is a choice of who may call, so it holds at an observed target too.
      if (forOthers) {
        const detail = `${forOthers.id} holds only for ${setNames(forOthers.people)}, and ${whoAsked(facts)}`
        return new Refusal('not_allowed', { detail })
      }
      if (isObserved) {
        lacks.push({ what: 'allow', caller: caller.name, target: target.name, skill: idOf(skill, facts) })
        continue
      }
      const crossing = caller.tenant === target.tenant ? '' : ' across tenants'
      const behalf = others.length > 0 ? ` for ${unique(others).join(' and ')}` : ''
      return new Refusal('not_allowed', {
        detail: `no rule lets ${caller.name} call ${skill.name}${crossing}${behalf}`,
      })
    }
    rules.push(rule)
  }
  return rules
}

/** An agent that chooses the skill itself may choose one that no rule has granted. */
function unlistedSkills({ facts, target }: Call): Refusal | undefined {
  const agentChooses = !target.bySkill || (facts.intent === 'work' && facts.skill === undefined)
  const unlisted = agentChooses ? facts.unlistedSkills?.filter((id) => !target.skills.has(id)) : undefined
  if (!unlisted?.length) return undefined
  const remedy = target.bySkill ? 'name a skill in the call, or list it' : 'list it under skills'
  return new Refusal('not_allowed', {
    detail: `the card of ${target.name} has ${unlisted.map(quote).join(', ')}, which the policy lacks: ${remedy}`,
  })
}

/** Adds to `lacks` what an observed target does without. */
function undelegable(call: Call, skills: readonly Skill[], lacks: Lack[]): Refusal | undefined {
  const { policy, facts, caller, target, callers } = call
  if (facts.chain.ticket === 'none' && caller.startsChains) return undefined
  if (facts.chain.ticket === 'none' && caller.skills.size === 0) return chainRequired(caller)
  const serving = servingNow(call)
  const strays = skills.filter(
    ({ patterns }) =>
      !serving.some((id) => {
        const mayCall = caller.skills.get(id)?.mayCall
        return mayCall !== undefined && patterns.some((pattern) => mayCall.has(pattern))
      }),
  )
  const [stray] = strays
  if (!stray) return undefined
  const listed = serving.filter((id) => caller.skills.has(id))
  if (listed.length === 0 || !observes(policy, target, callers)) {
    return new Refusal('not_delegable', { detail: `mayCall of ${serving.join(', ')} lacks ${stray.name}` })
  }
  for (const skill of strays) {
    lacks.push({
      what: 'mayCall',
      caller: caller.name,
      target: target.name,
      skill: idOf(skill, facts),
      serving: listed,
    })
  }
  return undefined
}

function badInput(call: Call, skills: readonly Skill[]): Refusal | undefined {
  const { facts } = call
  if (facts.intent !== 'work') return undefined
  for (const skill of skills) {
    for (const [name, type] of skill.inputs) {
      if (hasType(facts.inputs?.[name], type)) continue
      return new Refusal('bad_input', { message: `The input ${quote(name)} must be given once, as ${type}.` })
    }
  }
  return badAmount(call, skills)
}

const whoAsked = ({ person }: Facts) =>
  person ? "the chain's person is not known to be one of them" : 'the chain has no person'

function missingPerson({ policy, facts, target, audience }: Call, skills: readonly Skill[]): Refusal | undefined {
  for (const { requirements } of skills) {
    const unmet = requirements.find(
      (one) => applies(one, facts, target) && !isSurelyAmong(policy, audience, one.people),
    )
    if (!unmet) continue
    const detail = `it needs a person in ${setNames(unmet.people)}, and ${whoAsked(facts)}`
    return new Refusal('missing_person', { rule: unmet.id, detail })
  }
  return undefined
}

function missingScope({ facts, caller, target }: Call, skills: readonly Skill[]): Refusal | undefined {
  const needed: string[] = []
  const lacking: string[] = []
  let rule: string | undefined
  for (const skill of skills) {
    if (skill.scopes.length + skill.requirements.length === 0) continue
    const held = caller.identity.oauth ? facts.scopes : heldAt(caller, 'scopes', target, skill)
    const need = (scopes: readonly string[]) => {
      const before = lacking.length
      for (const scope of scopes) {
        needed.push(scope)
        if (!held.includes(scope)) lacking.push(scope)
      }
      return lacking.length > before
    }
    need(skill.scopes)
    for (const requirement of skill.requirements) {
      if (applies(requirement, facts, target) && need(requirement.scopes)) rule ??= requirement.id
    }
  }
  if (lacking.length === 0) return undefined
  const missing = unique(lacking).join(' ')
  const refusal = { rule, scopes: unique(needed), message: `Missing scope: ${missing}.` }
  // Only a caller whose scopes come from its token can go and get more.
  if (caller.identity.oauth) return new Refusal('missing_scope', { ...refusal, challenge: 'insufficient_scope' })
  if (ownCountAt(caller, target)) return new Refusal('missing_scope', refusal)
  return new Refusal('missing_scope', { ...refusal, detail: unentitled(caller, target, missing) })
}

function refusedWebhook({ facts: { webhook }, caller, target }: Call, skills: readonly Skill[]): Refusal | undefined {
  if (webhook === undefined) return undefined
  if (skills.every((skill) => matchWebhook(heldAt(caller, 'webhooks', target, skill), webhook))) return undefined
  const detail = ownCountAt(caller, target)
    ? `the URL is not under the webhooks of ${caller.name}`
    : unentitled(caller, target, 'this webhook')
  return new Refusal('webhook_refused', { detail })
}

const unentitled = (caller: Party, target: Party, what: string) =>
  `${caller.name} lacks ${what} at ${target.name}: what a tenant file gives counts only in its own tenant. Grant it under entitlements, in ${target.tenant}.tenant.yaml or a root file`
