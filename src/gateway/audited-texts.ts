import type { AuditRecord } from '../audit/audit-record.js'
import type { KeySet } from '../chain/key-set.js'
import { digestText, withTexts } from '../policy/inputs.js'
import { SUBJECT } from '../policy/text-lists.js'
import type { Progress } from './request.js'

/** A plain digest gives a short text away to whoever tries them all, so a record gets keyed ones. */
export function hideTexts(record: AuditRecord, request: Progress, keys: KeySet): AuditRecord {
  const { facts } = record
  if (!request.facts || !(facts?.inputs ?? facts?.first)) return record
  const { person, now } = request.facts
  const key = keys.active(now)
  const hide = (digest: string) =>
    person && digest === digestText(person.subject) ? SUBJECT : key.hideText(record.chainId ?? record.id, digest)
  return { ...record, facts: withTexts(facts, hide) }
}
