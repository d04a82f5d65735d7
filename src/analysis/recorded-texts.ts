// A record holds keyed digests of text inputs, and a policy lists plain ones. This finds what the texts may have been.
import { unique } from '../core/collections.js'
import { Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import type { Facts } from '../policy/facts.js'
import { digestText, inputNamed, mapTexts, withTexts } from '../policy/inputs.js'
import type { Policy } from '../policy/model.js'
import { type Listed, testedTexts } from '../policy/text-lists.js'

/** Past this many ways to read a call's texts, its outcome counts as unknown. */
const MAX_READINGS = 256

interface Recorded {
  readonly id: string
  readonly chainId?: string | undefined
  readonly listed?: Listed | undefined
}

/** The gateway's key set. */
export interface TextKeys {
  named(kid: string): { hideText(chain: string, digest: string): string } | undefined
}

export interface Reading {
  /** Facts that agree with all that the record says. A text in them may stand for another that is judged alike. */
  readonly facts: Facts
  /** The inputs on whose unknown text the decision rests. If there are any, `facts` are just one possibility. */
  readonly unknown: readonly string[]
}

/** Undefined for a plain digest, as in a log of version 0.1. */
const kidOf = (text: string) => /^hmac:([\w-]+):/.exec(text)?.[1]

export function readTexts(policy: Policy, record: Recorded, facts: Facts, keys?: TextKeys): Reading {
  const tests = testedTexts(policy, facts).filter(({ text }) => kidOf(text) !== undefined)
  if (tests.length === 0) return { facts, unknown: [] }
  const lists = unique(tests.map(({ list }) => list))
  const subject = facts.person && digestText(facts.person.subject)
  const listed = unique(lists.flatMap(({ digests }) => [...digests])).filter((digest) => digest !== subject)
  const answerTo = ({ input, list }: (typeof tests)[number]) => record.listed?.[input]?.[list.id]
  const hasNewList = tests.some((test) => answerTo(test) === undefined)
  const unknown = new Set<string>()
  let readings = [new Map<string, string>()]

  for (const text of unique(tests.map((test) => test.text))) {
    const own = tests.filter((test) => test.text === text)
    const answers = own.map(answerTo)
    const open = own.filter((_, at) => answers[at] === undefined)
    const key = hasNewList ? keys?.named(kidOf(text) ?? '') : undefined
    if (!key) for (const { input } of open) unknown.add(input)
    // The keyed digest itself stands for a text that is on no list.
    const possible = key
      ? [listed.find((digest) => key.hideText(record.chainId ?? record.id, digest) === text) ?? text]
      : [text, ...listed].filter((digest) =>
          own.every(({ list }, at) => answers[at] === undefined || answers[at] === list.digests.has(digest)),
        )
    readings = readings.flatMap((reading) => {
      // Texts that are on the same lists are judged alike. Two that differ must stay different, for `equal`.
      const taken = new Set(reading.values())
      const kinds = new Map<string, string>()
      for (const digest of possible) {
        if (!taken.has(digest)) kinds.set(lists.map(({ digests }) => Number(digests.has(digest))).join(''), digest)
      }
      return [...kinds.values()].map((digest) => new Map(reading).set(text, digest))
    })
    readings.splice(MAX_READINGS)
    if (readings.length === MAX_READINGS && unknown.size > 0) return { facts, unknown: [...unknown] }
  }

  const all = readings.map((reading) => withTexts(facts, (text) => reading.get(text) ?? text))
  const [one] = all
  if (!one) return { facts, unknown: unique(tests.map(({ input }) => input)) }
  const isSure = unknown.size === 0 || new Set(all.map((each) => verdictOf(policy, each))).size === 1
  return { facts: one, unknown: isSure ? [] : [...unknown] }
}

function verdictOf(policy: Policy, facts: Facts): string {
  const decision = decide(policy, facts)
  return decision instanceof Refusal ? `${decision.reason} ${decision.fields.rule}` : 'allow'
}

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
  `The record does not say whether the text of ${inputs.join(' or ')} is on a list that only this policy has.`
