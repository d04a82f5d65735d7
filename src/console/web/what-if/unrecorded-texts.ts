// A record holds no text inputs, so a question that is copied from one has stand-ins for them.
import { readTexts } from '../../../analysis/recorded-texts.js'
import { unique } from '../../../core/collections.js'
import { decide } from '../../../policy/decide.js'
import { outcomeOf } from '../../../policy/described-call.js'
import type { Facts } from '../../../policy/facts.js'
import { digestText, withTexts } from '../../../policy/inputs.js'
import type { Policy } from '../../../policy/model.js'
import type { Question } from './question.js'

export const standIn = (count: number) => (count === 1 ? '(not recorded)' : `(not recorded, ${count})`)
const isStandIn = (text: string) => /^\(not recorded(, \d+)?\)$/.test(text)

/** The question may have been edited, so the recorded decision says nothing of its texts. */
const NO_RECORD = { id: '', policy: '', reason: null }

/** The inputs that still have a stand-in, and whose real text could change the decision. */
export function textsNeeded(policy: Policy, { inputs, history }: Question, facts: Facts): string[] {
  const first = [...(history?.first ?? [])].map(([name, text]) => [`the first call's ${name}`, text] as const)
  const fields = [...inputs, ...first]
  const standIns = new Set(fields.flatMap(([, text]) => (isStandIn(text) ? digestText(text) : [])))
  if (standIns.size === 0) return []

  // Each may be on a list, as may a digest whose key is lost.
  const keyless = withTexts(facts, (digest) => (standIns.has(digest) ? `hmac:none:${digest}` : digest))
  const listed = readTexts(policy, NO_RECORD, keyless).unknown

  // Each may also equal a text that has been typed since. The record would have said if it was the person's subject.
  const typed = fields.flatMap(([, text]) => (!text || isStandIn(text) || text === history?.subject ? [] : text))
  const outcomeIf = (hidden: string, text: string) => {
    const supposed = withTexts(facts, (digest) => (digest === digestText(hidden) ? digestText(text) : digest))
    return outcomeOf(decide(policy, supposed))
  }
  const compared = fields.flatMap(([name, hidden]) =>
    isStandIn(hidden) && typed.some((text) => outcomeIf(hidden, text) !== outcomeIf(hidden, hidden)) ? name : [],
  )
  return unique([...listed, ...compared])
}
