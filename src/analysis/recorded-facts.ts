import type { Facts } from '../policy/facts.js'
import { digestText, withTexts } from '../policy/inputs.js'
import { SUBJECT } from '../policy/text-lists.js'
import type { ReadRecord } from './audit-reader.js'

type Recorded = Pick<ReadRecord, 'time' | 'reason' | 'caller' | 'target' | 'skill'> & {
  facts?: Omit<Facts, 'now' | 'caller' | 'target'> | undefined
}

/** What `decide` was given, with texts left for `readTexts`. Undefined for a call that was refused before it. */
export function recordedFacts({ time, reason, caller, target, skill, facts }: Recorded): Facts | undefined {
  if (!facts || caller === null || target === null) return undefined
  // Version 0.1 refused a card to an expired ticket, as a preview still is.
  const wasPreview = facts.intent === 'card' && facts.chain.ticket === 'expired' && reason === 'chain_invalid'
  const { person } = facts
  const read = withTexts(facts, (text) => (person && text === SUBJECT ? digestText(person.subject) : text))
  return { ...read, intent: wasPreview ? 'preview' : facts.intent, now: Date.parse(time), caller, target, skill }
}
