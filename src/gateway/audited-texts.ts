import type { AuditRecord } from '../audit/audit-record.js'
import type { KeySet } from '../chain/key-set.js'
import { entry } from '../core/collections.js'
import { digestText, withTexts } from '../policy/inputs.js'
import { type Listed, SUBJECT, testedTexts } from '../policy/text-lists.js'
import type { Progress } from './request.js'

/** A plain digest gives a short text away to whoever tries them all, so a record gets keyed ones. */
export function hideTexts(record: AuditRecord, request: Progress, keys: KeySet): AuditRecord {
  const { facts } = record
  if (!request.facts || !(facts?.inputs ?? facts?.first)) return record
  const { person, now } = request.facts
  const key = keys.active(now)
  const hide = (digest: string) =>
    person && digest === digestText(person.subject) ? SUBJECT : key.hideText(record.chainId ?? record.id, digest)
  return {
    ...record,
    facts: withTexts(facts, hide),
    listed: listedIn(testedTexts(request.snapshot.policy, request.facts)),
  }
}

function listedIn(tested: ReturnType<typeof testedTexts>): Listed | undefined {
  const listed = new Map<string, Record<string, boolean>>()
  for (const { input, text, list } of tested) entry(listed, input, () => ({}))[list.id] = list.digests.has(text)
  return listed.size > 0 ? Object.fromEntries(listed) : undefined
}
