import type { AuditRecord } from '../../../audit/audit-record.js'
import type { InputValue } from '../../../policy/facts.js'
import type { Question } from '../what-if/question.js'

const step = (agent: string, skill: string | undefined) => (skill === undefined ? agent : `${agent}/${skill}`)

const typed = (value: InputValue) =>
  typeof value === 'string' ? '(not recorded)' : String(typeof value === 'object' ? value.near : value)

/** A record names its chain's agents but not their skills, which are in the records of the calls before it. */
function callersOf(record: AuditRecord, records: readonly AuditRecord[]): string[] {
  const { chain, caller, chainId, parentTask, facts } = record
  if (chain.length < 2) return [caller ?? '']
  const before = chain.slice(0, -1)
  const serving = facts && 'serving' in facts.chain ? facts.chain.serving : []
  const parents = records.filter(
    (one) =>
      one.chainId === chainId &&
      one.decision === 'allow' &&
      one.facts?.intent === 'work' &&
      one.target === caller &&
      one.chain.join() === before.join() &&
      (one.skill === undefined || serving.includes(one.skill)),
  )
  const parent = parents.find(({ task }) => task === parentTask) ?? parents.at(-1)
  return [
    ...(parent ? callersOf(parent, records) : before),
    step(caller ?? '', serving.length === 1 ? serving[0] : parent?.skill),
  ]
}

/** A send or a tool call as a question. What if judges nothing else. */
export function recordedQuestion(record: AuditRecord, records: readonly AuditRecord[]): Question | undefined {
  const { facts, target, skill } = record
  if (facts?.intent !== 'work' || target === null) return undefined
  return {
    path: [...callersOf(record, records), step(target, skill)],
    scopes: facts.scopes.join(' '),
    inputs: new Map(Object.entries(facts.inputs ?? {}).map(([name, value]) => [name, typed(value)])),
    webhook: facts.webhook ?? '',
  }
}
