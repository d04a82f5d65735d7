import type { AuditRecord } from '../../../audit/audit-record.js'
import type { InputValue } from '../../../policy/facts.js'
import type { Question } from '../what-if/question.js'

const step = (agent: string, skill: string | undefined) => (skill === undefined ? agent : `${agent}/${skill}`)

const typed = (value: InputValue) =>
  typeof value === 'string' ? '(not recorded)' : String(typeof value === 'object' ? value.near : value)

/** The chain's agents, each with the skill that it was called for. */
export function stepsTo({ chain, facts }: AuditRecord): string[] {
  const links = facts && 'links' in facts.chain ? facts.chain.links : undefined
  return chain.map((agent, at) => step(agent, links?.[at - 1] ?? undefined))
}

/** A send or a tool call as a question. What if judges nothing else. */
export function recordedQuestion(record: AuditRecord): Question | undefined {
  const { facts, target, skill } = record
  if (facts?.intent !== 'work' || target === null) return undefined
  return {
    path: [...stepsTo(record), step(target, skill)],
    scopes: facts.scopes.join(' '),
    people: record.people?.join(' ') ?? '',
    inputs: new Map(Object.entries(facts.inputs ?? {}).map(([name, value]) => [name, typed(value)])),
    webhook: facts.webhook ?? '',
    ended: facts.revokedTask ? 'revoked' : 'ended' in facts.chain ? facts.chain.ended : undefined,
  }
}
