// The checks of `decide` that judge only work: first inputs, totals, engines and approvals.
import { unique } from '../core/collections.js'
import { exceeds, plus } from '../core/decimal.js'
import { Refusal } from '../core/refusal.js'
import { quote } from '../core/text.js'
import type { Call } from './chain-checks.js'
import type { Approval, Facts, PersonFacts } from './facts.js'
import { areEqual, digestText, inputNamed } from './inputs.js'
import { skillsNeeded } from './lookup.js'
import { rulesAfterMarks } from './memory.js'
import type { Policy, Requirement, Skill, Total } from './model.js'
import { isSurelyAmong, setNames } from './people.js'
import { requirementsFor } from './requirements.js'
import { amountOf, firstCallOf, maxOf, spendsOf, totalsOf } from './totals.js'

export function badAmount({ facts }: Call, skills: readonly Skill[]): Refusal | undefined {
  const total = totalsOf(skills).find((one) => amountOf(one, facts) === undefined)
  if (!total) return undefined
  const message = `The input ${quote(total.sum ?? '')} is added up, so it must be a declared number that is not negative.`
  return new Refusal('bad_input', { rule: total.id, message })
}

/** In the order in which their reasons win. */
export function unmetByChain(call: Call, skills: readonly Skill[]): Refusal | undefined {
  const { facts, target } = call
  if (facts.intent !== 'work') return undefined
  const [rules, totals] = [requirementsFor(facts, target, skills), totalsOf(skills)]
  if (rules.length + totals.length === 0) return unseenState(call, skills)
  return (
    nobodyToCharge(facts, totals) ??
    notMatching(call, rules, totals) ??
    unseenState(call, skills) ??
    overTotal(facts, skills)
  )
}

/** Last of all, so that no engine or approver is asked about a call that would be refused anyway. */
export function unmetByOthers(call: Call, skills: readonly Skill[]): Refusal | undefined {
  if (call.facts.intent !== 'work') return undefined
  const rules = requirementsFor(call.facts, call.target, skills)
  return rules.length === 0 ? undefined : (vetoed(call.facts, rules) ?? unapproved(call, rules))
}

function nobodyToCharge({ person }: Facts, totals: readonly Total[]): Refusal | undefined {
  const total = person ? undefined : totals.find(({ per }) => per === 'person')
  const detail = 'it is kept for each person, and the chain has no person'
  return total && new Refusal('missing_person', { rule: total.id, detail })
}

function notMatching(call: Call, rules: readonly Requirement[], totals: readonly Total[]): Refusal | undefined {
  for (const rule of [...rules, ...totals]) {
    const detail =
      startedElsewhere(call, rule) ?? ('equal' in rule ? difference(call.facts, rule) : noMax(call.facts, rule))
    if (detail) return new Refusal('not_matching', { rule: rule.id, detail })
  }
  return undefined
}

/** A first call that names no skill may have been served as any, so all of them must be listed. */
function startedElsewhere({ policy, facts }: Call, { startedAt }: Requirement | Total): string | undefined {
  if (startedAt.length === 0) return undefined
  const first = firstCallOf(facts)
  const party = first && policy.parties.get(first.target)
  const skills = party ? skillsNeeded(party, first.skill) : []
  const isListed = ({ patterns }: Skill) => patterns.some((pattern) => startedAt.includes(pattern))
  if (skills.length > 0 && skills.every(isListed)) return undefined
  const where = first?.target
    ? [first.target, first.skill].filter(Boolean).join('/')
    : 'another skill, or before this rule'
  return `the chain must start at ${startedAt.join(' or ')}, and it started at ${where}`
}

function difference(facts: Facts, { equal }: Requirement): string | undefined {
  for (const [input, source] of equal) {
    const given = inputNamed(facts.inputs, input)
    if (source === 'person.sub') {
      if (!facts.person) return `${input} must equal person.sub, and the chain has no person`
      if (!areEqual(given, digestText(facts.person.subject))) return `${input} differs from person.sub`
    } else {
      const wanted = inputNamed(firstCallOf(facts)?.inputs, source.first)
      if (wanted === undefined) return unknownFirst(source.first)
      if (!areEqual(given, wanted)) return `${input} differs from first.${source.first}`
    }
  }
  return undefined
}

export const NOT_KNOWN = 'is not known for this chain'

const unknownFirst = (input: string) => `first.${input} ${NOT_KNOWN}`

const noMax = (facts: Facts, total: Total) =>
  typeof total.max !== 'string' && maxOf(total, facts) === undefined ? unknownFirst(total.max.first) : undefined

function unseenState({ policy, facts }: Call, skills: readonly Skill[]): Refusal | undefined {
  if (!facts.foreignStore) return undefined
  const rule = rulesAfterMarks(policy, facts, skills)[0] ?? spendsOf(facts, skills)[0]?.total
  const detail = "the chain's marks and totals are in another gateway's store. Give these gateways one store"
  return rule && new Refusal('unavailable', { rule: rule.id, detail })
}

function overTotal(facts: Facts, skills: readonly Skill[]): Refusal | undefined {
  for (const { total, amount, max } of spendsOf(facts, skills)) {
    const spent = facts.spent?.[total.id] ?? '0'
    if (!exceeds(plus(spent, amount), max)) continue
    const detail =
      total.sum === undefined
        ? `this is call ${plus(spent, amount)}, and the most is ${max}`
        : `${spent} is spent, and ${amount} more would pass ${max}`
    return new Refusal('over_total', { rule: total.id, detail })
  }
  return undefined
}

function vetoed({ engines = {} }: Facts, rules: readonly Requirement[]): Refusal | undefined {
  const answerOf = (engine: string) => (Object.hasOwn(engines, engine) ? engines[engine] : undefined)
  for (const { id, ask } of rules) {
    const engine = ask.find((name) => answerOf(name) === false)
    if (engine !== undefined) return new Refusal('vetoed', { rule: id, detail: `the engine ${engine} refused it` })
  }
  const isUnasked = (engine: string) => answerOf(engine) !== true
  const rule = rules.find(({ ask }) => ask.some(isUnasked))
  if (!rule) return undefined
  const ask = unique(rules.flatMap((one) => one.ask.filter(isUnasked)))
  return new Refusal('unavailable', { rule: rule.id, ask, detail: `there is no answer from ${ask.join(' or ')}` })
}

const isSamePerson = (one: PersonFacts, other: PersonFacts | undefined) =>
  one.subject === other?.subject &&
  (one.issuer === other.issuer || one.aliases?.includes(other.issuer) || other.aliases?.includes(one.issuer))

/** Whether `approver` may decide for this rule, in a chain of `person`. Nobody decides for their own chain. */
export const mayApprove = (policy: Policy, rule: Requirement, approver: PersonFacts, person: PersonFacts | undefined) =>
  rule.approvers.length > 0 && !isSamePerson(approver, person) && isSurelyAmong(policy, approver, rule.approvers)

function unapproved({ policy, facts }: Call, all: readonly Requirement[]): Refusal | undefined {
  const rules = all.filter(({ approvers }) => approvers.length > 0)
  const [first] = rules
  if (!first) return undefined
  const { approvals = [], person } = facts
  // A rejection stands even if whoever gave it has since left the set.
  if (approvals.some(({ decision }) => decision === 'reject')) {
    return new Refusal('approval_rejected', { rule: first.id, detail: 'an approver rejected it' })
  }
  const settles = (rule: Requirement) => (approval: Approval) => mayApprove(policy, rule, approval.by, person)
  const waiting = rules.filter((rule) => !approvals.some(settles(rule)))
  const [next] = waiting
  if (!next) return undefined
  const detail = `it needs the approval of a person in ${setNames(next.approvers)}`
  return new Refusal('approval_pending', { rule: next.id, awaits: unique(waiting.map(({ id }) => id)), detail })
}
