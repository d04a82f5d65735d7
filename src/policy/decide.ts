import { unique } from '../core/collections.js'
import { type Reason, Refusal } from '../core/refusal.js'
import { quote } from '../core/text.js'
import { callersOf, type Facts, hopOf, INTENTS } from './facts.js'
import { hasType, matches } from './inputs.js'
import { findBan, findRule, holdsFor, isVisible, otherTenants, skillsNeeded } from './lookup.js'
import type { Party, Policy, Rule, Skill } from './model.js'
import { matchWebhook } from './webhooks.js'

/** Proof that a call was allowed. Only `decide` makes one, and nothing is forwarded without it. */
class Permit {
  declare private readonly madeByDecide: true

  constructor(
    readonly facts: Facts,
    readonly target: Party,
    /** The skills that the target serves for this call; for a card or a list, those that the caller may use. */
    readonly skills: readonly Skill[],
    /** The `allow` rule behind each of those skills. */
    readonly rules: readonly Rule[],
  ) {}
}

export type { Permit }

interface Call {
  readonly policy: Policy
  readonly facts: Facts
  readonly caller: Party
  readonly target: Party
  readonly callers: readonly string[]
}

/** The one judge of every call. Pure: time, tickets and ownership arrive as facts. */
export function decide(policy: Policy, facts: Facts): Permit | Refusal {
  const caller = policy.parties.get(facts.caller)
  if (caller?.kind !== 'agent') return new Refusal('unknown_caller', { detail: 'the policy has no such agent' })
  const target = policy.parties.get(facts.target)
  if (!target) return new Refusal('not_found', { detail: 'the policy has no such target' })
  if (!isVisible(policy, caller, target, facts.now)) {
    return new Refusal('not_found', { detail: 'the target is private, and no rule lets the caller use it' })
  }
  const call = { policy, facts, caller, target, callers: callersOf(facts) }
  return INTENTS[facts.intent].skills === 'named' ? judge(call, skillsNeeded(target, facts.skill)) : judgeEach(call)
}

/** The checks, in the order in which their reasons win. */
function judge(call: Call, skills: readonly Skill[]): Permit | Refusal {
  const { facts, target } = call
  const early = banned(call, 'deny', facts.foreignTask ? [] : skills) ?? brokenChain(call)
  if (early) return early
  if (facts.foreignTask) return new Refusal('task_not_found', { detail: "the task is missing or someone else's" })
  const rules = grants(call, skills)
  if (rules instanceof Refusal) return rules
  return (
    undelegable(call, skills) ??
    banned(call, 'never', skills) ??
    badInput(call, skills) ??
    missingScope(call, skills) ??
    refusedWebhook(call) ??
    new Permit(facts, target, skills, rules)
  )
}

/** Of several skills' refusals, the one that came closest to an allow says most. */
const CLOSEST_FIRST: readonly Reason[] = ['missing_scope', 'not_delegable', 'chain_required', 'denied']

function judgeEach(call: Call): Permit | Refusal {
  const { facts, target } = call
  const blocked = banned(call, 'deny', []) ?? badTicket(call)
  if (blocked) return blocked
  const all = [...target.skills.values()]
  const decisions = (target.bySkill ? all.map((skill) => [skill]) : [all]).map((skills) => judge(call, skills))
  const permits = decisions.filter((decision) => decision instanceof Permit)
  if (permits.length > 0 || INTENTS[facts.intent].skills === 'any') {
    const skills = permits.flatMap((permit) => permit.skills)
    const rules = permits.flatMap((permit) => permit.rules)
    return new Permit(facts, target, skills, rules)
  }
  const refusals = decisions.filter((decision) => decision instanceof Refusal)
  const closest = CLOSEST_FIRST.map((reason) => refusals.find((refusal) => refusal.reason === reason)).find(Boolean)
  return closest ?? refusals[0] ?? judge(call, [])
}

function banned({ policy, facts, target, callers }: Call, kind: 'deny' | 'never', skills: readonly Skill[]) {
  for (const { patterns } of skills.length > 0 ? skills : [target]) {
    const rule = findBan(policy, kind, callers, patterns, facts.now)
    if (rule) return new Refusal('denied', { rule: rule.id, detail: rule.why })
  }
  return undefined
}

const chainRequired = ({ name }: Party) =>
  new Refusal('chain_required', { detail: `${name} sent no ticket and does not have startsChains` })

function badTicket({ facts: { chain, intent }, caller }: Call): Refusal | undefined {
  const needed = INTENTS[intent].ticket
  if (chain.ticket === 'none' && !caller.startsChains && needed !== 'optional') return chainRequired(caller)
  if (chain.ticket === 'invalid') return new Refusal('chain_invalid', { detail: "the ticket is forged or another's" })
  if (chain.ticket === 'expired' && needed !== 'authentic') {
    return new Refusal('chain_invalid', { detail: 'the ticket has expired' })
  }
  return undefined
}

function brokenChain(call: Call): Refusal | undefined {
  const { policy, facts, target, callers } = call
  const { chain } = facts
  const refusal = badTicket(call)
  if (refusal || chain.ticket === 'invalid') return refusal

  const { maxHops, maxCallsPerChain } = policy.limits
  const hop = hopOf(chain, target)
  if (hop > maxHops) return new Refusal('chain_too_deep', { detail: `this is hop ${hop}, and maxHops is ${maxHops}` })
  let visits = 1
  for (const name of callers) if (name === target.name) visits++
  if (visits > target.maxVisits) {
    return new Refusal('chain_loop', { detail: `this is visit ${visits}, and maxVisits is ${target.maxVisits}` })
  }
  if (chain.ticket !== 'none' && facts.intent === 'work' && chain.calls >= maxCallsPerChain) {
    return new Refusal('chain_budget', { detail: `maxCallsPerChain is ${maxCallsPerChain}` })
  }
  return undefined
}

function grants({ policy, facts, caller, target, callers }: Call, skills: readonly Skill[]): Rule[] | Refusal {
  if (skills.length === 0) {
    const what = facts.skill === undefined ? 'skills' : quote(facts.skill)
    return new Refusal('not_allowed', { detail: `the policy lists no ${what} for ${target.name}` })
  }
  const others = otherTenants(policy, callers, caller, target)
  const holds = holdsFor(caller, target, others, facts.now)

  const rules: Rule[] = []
  for (const skill of skills) {
    const rule = findRule(policy.allow, caller.patterns, skill.patterns, holds)
    if (!rule) {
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

function undelegable({ facts: { chain }, caller }: Call, skills: readonly Skill[]): Refusal | undefined {
  if (chain.ticket === 'none' && caller.startsChains) return undefined
  if (chain.ticket === 'none' && caller.skills.size === 0) return chainRequired(caller)
  // Only previews get here without a ticket, and they show what any of the caller's skills may call.
  const serving = 'serving' in chain ? chain.serving : [...caller.skills.keys()]
  const stray = skills.find(
    ({ patterns }) =>
      !serving.some((id) => {
        const mayCall = caller.skills.get(id)?.mayCall
        return mayCall !== undefined && patterns.some((pattern) => mayCall.has(pattern))
      }),
  )
  return stray && new Refusal('not_delegable', { detail: `mayCall of ${serving.join(', ')} lacks ${stray.name}` })
}

function badInput({ facts }: Call, skills: readonly Skill[]): Refusal | undefined {
  if (facts.intent !== 'work') return undefined
  for (const skill of skills) {
    for (const [name, type] of skill.inputs) {
      if (hasType(facts.inputs?.[name], type)) continue
      return new Refusal('bad_input', { message: `The input ${quote(name)} must be given once, as ${type}.` })
    }
  }
  return undefined
}

function missingScope({ facts, caller }: Call, skills: readonly Skill[]): Refusal | undefined {
  const held = caller.identity.oauth ? facts.scopes : caller.scopes
  const lacks = (scope: string) => !held.includes(scope)
  const needed: string[] = []
  let rule: string | undefined
  for (const skill of skills) {
    needed.push(...skill.scopes)
    if (facts.intent !== 'work') continue
    for (const { id, when, scopes } of skill.requirements) {
      if (!when.every(([input, condition]) => matches(facts.inputs?.[input] ?? 0, condition))) continue
      needed.push(...scopes)
      if (scopes.some(lacks)) rule ??= id
    }
  }
  if (!needed.some(lacks)) return undefined
  const scopes = unique(needed)
  return new Refusal('missing_scope', { rule, scopes, message: `Missing scope: ${scopes.filter(lacks).join(' ')}.` })
}

function refusedWebhook({ facts: { webhook }, caller }: Call): Refusal | undefined {
  if (webhook === undefined || matchWebhook(caller.webhooks, webhook) !== undefined) return undefined
  return new Refusal('webhook_refused', { detail: `the URL is not under the webhooks of ${caller.name}` })
}
