// A record holds keyed digests of text inputs, and a policy lists plain ones. This finds what the texts may have been.
import { unique } from '../core/collections.js'
import { Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import type { Facts } from '../policy/facts.js'
import { digestText, inputNamed, mapTexts, withTexts } from '../policy/inputs.js'
import type { Policy } from '../policy/model.js'
import { testedTexts } from '../policy/text-lists.js'

/** Past this many ways to read a call's texts, its outcome counts as unknown. */
const MAX_READINGS = 256

interface Recorded {
  readonly id: string
  readonly chainId?: string | undefined
  readonly policy: string
  readonly reason: string | null
  readonly rule?: string | null | undefined
  readonly detail?: string | undefined
}

/** The gateway's key set. */
export interface TextKeys {
  named(kid: string): { hideText(chain: string, digest: string): string } | undefined
}

export interface Reading {
  /** Facts that agree with all that the record says. A text in them may stand for another that is judged alike. */
  readonly facts: Facts
  /** Each possibility, `facts` first. Empty if there are too many to list. */
  readonly possible: readonly Facts[]
  /** The inputs on whose unknown text the decision rests. If there are any, `facts` are just one possibility. */
  readonly unknown: readonly string[]
  /** The inputs whose text may or may not be on a list, whether or not the decision rests on that. */
  readonly open: readonly string[]
}

/** Undefined for a plain digest, as in a log of version 0.1. */
const kidOf = (text: string) => /^hmac:([\w-]+):/.exec(text)?.[1]

/** Without a text's key, a record says no more of it than its decision does. */
export function readTexts(policy: Policy, record: Recorded, facts: Facts, keys?: TextKeys): Reading {
  const tests = testedTexts(policy, facts).filter(({ text }) => kidOf(text) !== undefined)
  if (tests.length === 0) return { facts, possible: [facts], unknown: [], open: [] }
  const subject = facts.person && digestText(facts.person.subject)
  const inputsOf = (texts: readonly string[]) =>
    unique(tests.flatMap((one) => (texts.includes(one.text) ? one.input : [])))
  const texts = unique(tests.map(({ text }) => text))
  const allLists = unique(tests.map(({ list }) => list))
  let readings = [new Map<string, string>()]

  for (const text of texts) {
    const lists = unique(tests.flatMap((one) => (one.text === text ? [one.list] : [])))
    const listed = unique(lists.flatMap((list) => [...list])).filter((digest) => digest !== subject)
    const key = keys?.named(kidOf(text) ?? '')
    // The keyed digest itself stands for a text that is on no list.
    const possible = key
      ? [listed.find((digest) => key.hideText(record.chainId ?? record.id, digest) === text) ?? text]
      : [text, ...listed]
    readings = readings.flatMap((reading) => {
      // Texts that are on the same lists are judged alike. Two that differ must stay different, for `equal`.
      const taken = new Set(reading.values())
      const kinds = new Map<string, string>()
      for (const digest of possible) {
        if (!taken.has(digest)) kinds.set(allLists.map((list) => Number(list.has(digest))).join(''), digest)
      }
      return [...kinds.values()].map((digest) => new Map(reading).set(text, digest))
    })
    if (readings.length === 0 || readings.length > MAX_READINGS) {
      const unknown = inputsOf(texts)
      return { facts, possible: [], unknown, open: unknown }
    }
  }

  const all = readings.map((reading) => {
    const read = withTexts(facts, (text) => reading.get(text) ?? text)
    return { reading, facts: read, verdict: verdictOf(policy, read) }
  })
  const fitting = record.policy === policy.hash ? all.filter(({ verdict }) => isRecorded(verdict, record)) : []
  const left = fitting.length > 0 ? fitting : all
  const open = inputsOf(texts.filter((text) => new Set(left.map(({ reading }) => reading.get(text))).size > 1))
  const isSure = new Set(left.map(({ verdict }) => `${verdict.reason} ${verdict.rule}`)).size === 1
  const possible = left.map((one) => one.facts)
  return { facts: possible[0] ?? facts, possible, unknown: isSure ? [] : open, open }
}

/** For whoever needs only the decision. A key costs a hash for each entry of a list, so it is the last resort. */
export function readDecisiveTexts(policy: Policy, record: Recorded, facts: Facts, keys?: TextKeys): Reading {
  const reading = readTexts(policy, record, facts)
  return keys && reading.unknown.length > 0 ? readTexts(policy, record, facts, keys) : reading
}

type Verdict = Pick<Recorded, 'reason' | 'rule' | 'detail'>

function verdictOf(policy: Policy, facts: Facts): Verdict {
  const decision = decide(policy, facts)
  if (!(decision instanceof Refusal)) return { reason: null }
  const { rule, detail, message } = decision.fields
  return { reason: decision.reason, rule, detail: detail ?? message }
}

const isRecorded = ({ reason, rule, detail }: Verdict, record: Recorded) =>
  reason === record.reason &&
  (reason === null || (rule === (record.rule ?? undefined) && (detail === record.detail || reason === 'unavailable')))

/**
 * For facts whose first call comes from another record. Digests made with two keys cannot be compared, so such a text
 * is taken from the call's own record, or else is unknown.
 */
export function withComparableFirst(facts: Facts, recorded: Facts): Facts {
  const { first, person } = facts
  if (!first?.inputs || first === recorded.first) return facts
  const subject = person && digestText(person.subject)
  const own = Object.values(facts.inputs ?? {}).filter((value) => typeof value === 'string' && value !== subject)
  const isComparable = (text: string) => text === subject || own.every((one) => kidOf(String(one)) === kidOf(text))
  const comparable = mapTexts(first.inputs, (text) => (isComparable(text) ? text : undefined))
  const inputs = Object.keys(first.inputs).flatMap((name) => {
    const value = inputNamed(comparable, name) ?? inputNamed(recorded.first?.inputs, name)
    return value === undefined ? [] : [[name, value] as const]
  })
  return { ...facts, first: { ...first, inputs: Object.fromEntries(inputs) } }
}

export const unknownTextNote = (inputs: readonly string[]) =>
  `The record does not say whether the text of ${inputs.join(' or ')} is on this policy's lists.`

export const SAME_OUTCOME = 'The outcome is the same either way, but the checks show only one possibility.'
