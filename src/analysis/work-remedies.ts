// What would lift a refusal by a total, by the first call's inputs, by an engine or for want of an approval.
import { exceeds, minus, plus } from '../core/decimal.js'
import { formatPlace } from '../core/problem.js'
import type { Refusal } from '../core/refusal.js'
import type { Facts } from '../policy/facts.js'
import { anApprover } from '../policy/history.js'
import { skillsNeeded } from '../policy/lookup.js'
import type { Party, Requirement, Skill, Total } from '../policy/model.js'
import { setNames, someoneIn } from '../policy/people.js'
import { spendsOf } from '../policy/totals.js'
import { NONE, type Remedy, type Trial, withParty } from './trial.js'

const cite = ({ id, place }: Requirement | Total) => `${id} (${formatPlace(place)})`
const withFacts = ({ policy, facts }: Trial, changed: Partial<Facts>) => ({ policy, facts: { ...facts, ...changed } })

const withSkills = (trial: Trial, target: Party, change: (skill: Skill) => Partial<Skill>) =>
  withParty(trial, {
    ...target,
    skills: new Map([...target.skills].map(([id, skill]) => [id, { ...skill, ...change(skill) }])),
  })

/** Undefined for a refusal of another kind. */
export function workRemedy(trial: Trial, target: Party, refusal: Refusal): Remedy | undefined {
  const { policy, facts } = trial
  const { reason, fields } = refusal
  if (reason === 'unavailable' && !fields.ask) {
    return ["give the chain's gateways one shared store", withFacts(trial, { foreignStore: undefined })]
  }
  const total = policy.totals.find(({ id }) => id === fields.rule)
  if (total) return totalRemedy(trial, target, total, refusal)
  const rule = policy.requirements.find(({ id }) => id === fields.rule)
  if (!rule) return undefined

  const consenting = (engines: readonly string[]) =>
    withFacts(trial, { engines: { ...facts.engines, ...Object.fromEntries(engines.map((name) => [name, true])) } })
  switch (reason) {
    case 'not_matching':
      return [
        `${matching(rule)}, or relax ${cite(rule)}`,
        withSkills(trial, target, ({ requirements }) => ({
          requirements: requirements.map((one) => (one.id === rule.id ? { ...one, equal: [], startedAt: [] } : one)),
        })),
      ]
    case 'vetoed': {
      const refusing = rule.ask.filter((name) => facts.engines?.[name] === false)
      return [
        `change the rules of the engine ${refusing.join(' and ')}, which ${cite(rule)} asks`,
        consenting(refusing),
      ]
    }
    case 'unavailable': {
      const { ask = [] } = fields
      // The engine may be well: it is not asked about a call that an earlier check refuses.
      return [`get the consent of the engine ${ask.join(' and ')}, which ${cite(rule)} asks`, consenting(ask)]
    }
    case 'approval_pending':
      return [
        `have a person in ${setNames(rule.approvers)}, other than the chain's own, approve the call, as ${cite(rule)} asks`,
        withFacts(trial, {
          approvals: [...(facts.approvals ?? []), { decision: 'approve', by: anApprover(policy, rule.approvers) }],
        }),
      ]
    case 'approval_rejected':
      return ['change the call, or wait until the rejected request expires', withFacts(trial, { approvals: undefined })]
    default:
      return undefined
  }
}

function matching({ startedAt, equal }: Pick<Requirement, 'startedAt' | 'equal'>): string {
  const steps = [
    startedAt.length > 0 && `start the chain at ${startedAt.join(' or ')}`,
    ...equal.map(([input, source]) =>
      source === 'person.sub'
        ? `send the subject of the chain's person as ${input}`
        : `send the first call's ${source.first} as ${input}`,
    ),
  ]
  return steps.filter(Boolean).join(' and ')
}

function totalRemedy(trial: Trial, target: Party, total: Total, { reason }: Refusal): Remedy {
  const { policy, facts } = trial
  const { id, sum, max } = total
  const withTotal = (...changed: Total[]) =>
    withSkills(trial, target, ({ totals }) => ({ totals: totals.flatMap((one) => (one.id === id ? changed : one)) }))

  if (reason === 'missing_person') {
    return [
      `have a person start the chain, through a first caller with forPeople, as ${cite(total)} is kept for each person`,
      withFacts(trial, { person: someoneIn(policy, []) }),
    ]
  }
  if (reason === 'bad_input' && sum !== undefined) {
    return [
      `send a declared input ${sum} that is not negative, as ${cite(total)} adds it up`,
      withFacts(trial, { inputs: { ...facts.inputs, [sum]: 0 } }),
    ]
  }
  if (reason === 'not_matching') {
    const carrying = typeof max === 'string' ? '' : ` with the input ${max.first}`
    return [`${matching({ ...total, equal: [] })}${carrying}, or remove ${cite(total)}`, withTotal()]
  }
  const spend = spendsOf(facts, skillsNeeded(target, facts.skill)).find((one) => one.total.id === id)
  if (!spend) return [`${NONE} ${cite(total)} refuses it`]
  const spent = facts.spent?.[id] ?? '0'
  const [needed, left] = [plus(spent, spend.amount), minus(spend.max, spent)]
  const ways = [
    sum !== undefined && exceeds(left, '0') && `send at most ${left} as ${sum}`,
    total.every !== undefined && !exceeds(spend.amount, spend.max) && 'wait for the next period',
    typeof max === 'string'
      ? `raise max of ${cite(total)} to ${needed}`
      : `start a chain whose ${max.first} is at least ${needed}, as ${cite(total)} asks`,
  ]
  return [ways.filter(Boolean).join(', or '), withTotal({ ...total, max: needed })]
}
