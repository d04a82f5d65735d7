import type { AuditRecord } from '../../../audit/audit-record.js'
import { entry } from '../../../core/collections.js'
import type { InputValue } from '../../../policy/facts.js'
import { totalName } from '../../../policy/history.js'
import { SUBJECT } from '../../../policy/text-lists.js'
import type { Question } from '../what-if/question.js'
import { textsOf } from '../what-if/typed-history.js'
import { standIn } from '../what-if/unrecorded-texts.js'

const step = (agent: string, skill: string | undefined) => (skill === undefined ? agent : `${agent}/${skill}`)

/** Text is recorded as a keyed digest. Its stand-ins are equal where the texts were, so that `equal` judges alike. */
function typist(subject: string | undefined) {
  const texts = new Map<string, string>(subject === undefined ? [] : [[SUBJECT, subject]])
  let count = 0
  return (value: InputValue) => {
    if (typeof value !== 'string') return String(typeof value === 'object' ? (value.exact ?? value.near) : value)
    return entry(texts, value, () => standIn(++count))
  }
}

/** The chain's agents, each with the skill that it was called for. */
export function stepsTo({ chain, facts }: AuditRecord): string[] {
  const links = facts && 'links' in facts.chain ? facts.chain.links : undefined
  return chain.map((agent, at) => step(agent, links?.[at - 1] ?? undefined))
}

/** A send or a tool call as a question. What if judges nothing else. */
export function recordedQuestion(record: AuditRecord): Question | undefined {
  const { facts, target, skill } = record
  if (facts?.intent !== 'work' || target === null) return undefined
  const typed = typist(facts.person?.subject)
  const { engines = {}, spent = {}, approvals = [] } = facts
  const isRejected = approvals.some(({ decision }) => decision === 'reject')
  return {
    path: [...stepsTo(record), step(target, skill)],
    scopes: facts.scopes.join(' '),
    people: record.people?.join(' ') ?? '',
    inputs: textsOf(facts.inputs, typed),
    webhook: facts.webhook ?? '',
    ended: facts.revokedTask ? 'revoked' : 'ended' in facts.chain ? facts.chain.ended : undefined,
    history: {
      marks: facts.marks,
      recentMarks: textsOf(facts.recentMarks, (at) => (Math.max(0, Date.parse(record.time) - at) / 60_000).toFixed(2)),
      spent: new Map(Object.entries(spent).map(([id, amount]) => [totalName({ id }), amount])),
      first: textsOf(facts.first?.inputs, typed),
      subject: facts.person?.subject,
      vetoedBy: Object.keys(engines).filter((name) => !engines[name]),
      approval: isRejected ? 'rejected' : approvals.length > 0 ? 'approved' : undefined,
    },
  }
}
