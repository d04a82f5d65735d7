import type { AuditRecord } from '../../../audit/audit-record.js'
import { entry } from '../../../core/collections.js'
import { REASONS } from '../../../core/refusal.js'
import type { Policy } from '../../../policy/model.js'
import { approverIn, callerIn, rulingIn, targetIn } from './chain.js'

/** The header's name, as a client or `curl -v` prints it before the id. */
const HEADER = /(?:<\s*)?["']?hopward-decision["']?\s*:/g

/** As parts of words these would match too much: `allow` is in `not_allowed`, and `403` is in many an id. */
const isWholeWord = (word: string) =>
  /^(allow|allowed|deny|refused|[1-5]\d\d)$/.test(word) || Object.hasOwn(REASONS, word)

/** The agents by the SPIFFE ID or client id that they list. */
function agentsByName({ parties }: Policy) {
  const agents = new Map<string | undefined, string[]>()
  for (const { name, identity } of parties.values()) {
    for (const id of [identity.spiffe, identity.oauth?.client]) if (id) entry(agents, id, () => []).push(name)
  }
  return agents
}

/** Gives the names that an unidentified caller's credentials point to, the policy's own first. */
export function claimedNames(policy: Policy): (record: AuditRecord) => string[] {
  const agents = agentsByName(policy)
  return ({ spiffeId, unverified }) => {
    const given = [spiffeId, unverified?.client, unverified?.subject].filter((name) => name !== undefined)
    return [...given.flatMap((name) => agents.get(name) ?? []), ...given]
  }
}

const termsOf = (record: AuditRecord) => [
  record.decision,
  record.decision === 'allow' ? 'allowed' : 'refused',
  record.reason,
  record.status,
  callerIn(record),
  approverIn(record) && 'approver',
  rulingIn(record),
  record.approval?.id,
  ...(record.approval?.decisions ?? []).map(({ by }) => by.sub),
  ...record.chain,
  targetIn(record),
  record.subject,
  record.client,
  record.person?.sub,
  ...(record.people ?? []),
  record.rule,
  ...(record.observed ? ['observed', record.observed] : []),
  record.operation,
  record.id,
  record.after,
  record.task,
  record.chainId,
  record.traceId,
]

/** An id as people paste it. */
export const idIn = (text: string) => text.toLowerCase().replace(HEADER, '').replace(/["',]/g, '').trim()

const SHORTEST_ID = 8

/** The decision with this id, or the only one whose id starts so. */
export function findDecision(text: string, records: readonly AuditRecord[]): AuditRecord | undefined {
  const start = idIn(text)
  const found = start.length < SHORTEST_ID ? [] : records.filter(({ id }) => id.startsWith(start))
  return found.length === 1 ? found[0] : undefined
}

/** A record must match every word of the query. */
export function matcher(query: string, claimed: (record: AuditRecord) => string[]) {
  const words =
    query
      .toLowerCase()
      .replace(HEADER, ' ')
      .match(/[^\s"',]+/g) ?? []
  const tests = words.map((word) =>
    isWholeWord(word) ? (term: string) => term === word : (term: string) => term.includes(word),
  )
  return (record: AuditRecord) => {
    if (tests.length === 0) return true
    const terms = [...termsOf(record), ...claimed(record)].map((term) => String(term ?? '').toLowerCase())
    return tests.every((test) => terms.some(test))
  }
}
