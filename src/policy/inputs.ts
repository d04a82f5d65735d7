import { toDecimal } from '../core/decimal.js'
import { LiteralNumber } from '../core/json.js'
import { sha256 } from '../core/text.js'
import type { Facts, Inputs, InputValue } from './facts.js'
import { valueAt } from './input-paths.js'
import type { Skill } from './model.js'
import type { Condition, InputType } from './schema.js'

const digestOf = (hash: string) => `sha256:${hash.slice(0, 22)}`

/** UTF-8 writes every lone surrogate as U+FFFD, so a text with one is hashed as JSON spells it, after `ESCAPED`. */
export const hasLoneSurrogate = (text: string) => /\p{Cs}/u.test(text)
export const escapeText = (text: string) => JSON.stringify(text).slice(1, -1)
export const ESCAPED = '~'

export const digestText = (text: string) =>
  digestOf(hasLoneSurrogate(text) ? ESCAPED + sha256(escapeText(text)) : sha256(text))

/** Stands for a long text, by the hash that `digestText` would take. */
export class HashedText {
  constructor(readonly hash: string) {}
}

/** The declared inputs in `data`. One that is not a plain value, or is spelt in two ways, is left out. */
export function pickInputs(skills: Iterable<Skill>, data: unknown): Inputs | undefined {
  const names = [...skills].flatMap((skill) => skill.inputs.map(([name]) => name))
  if (names.length === 0) return undefined
  const picked: Record<string, InputValue> = {}
  for (const name of names) {
    const value = inputValue(valueAt(data, name, names))
    if (value !== undefined) picked[name] = value
  }
  return picked
}

function inputValue(value: unknown): InputValue | undefined {
  if (typeof value === 'string') return digestText(value)
  if (value instanceof HashedText) return digestOf(value.hash)
  if (typeof value === 'number' || typeof value === 'boolean') return value
  if (!(value instanceof LiteralNumber)) return undefined
  const number = Number(value.literal)
  if (!Number.isFinite(number)) return undefined
  const digits = /[1-9](?:\d*[1-9])?/.exec(value.literal.replace(/[eE].*|\./g, ''))?.[0].length ?? 0
  const exact = toDecimal(value.literal)
  return digits <= 15 && exact === decimalOf(number) ? number : { near: number, ...(exact && { exact }) }
}

/** An input may be called `constructor`. */
export const inputNamed = (inputs: Inputs | undefined, name: string) =>
  inputs && Object.hasOwn(inputs, name) ? inputs[name] : undefined

/** Undefined for what is no number, or has too many digits. */
export function decimalOf(value: InputValue | undefined): string | undefined {
  if (typeof value === 'number') return toDecimal(String(value))
  return typeof value === 'object' ? value.exact : undefined
}

/** Doubt counts as a difference. */
export function areEqual(one: InputValue | undefined, other: InputValue | undefined): boolean {
  if (typeof one === 'string' || typeof one === 'boolean') return one === other
  const decimal = decimalOf(one)
  return decimal !== undefined && decimal === decimalOf(other)
}

export function hasType(value: InputValue | undefined, type: InputType): boolean {
  const plain = typeof value === 'object' ? value.near : value
  return type === 'integer' ? Number.isInteger(plain) : typeof plain === type
}

/** Doubt counts as a match, since a match only ever asks for more scopes. */
export function matches(value: InputValue, { above, below, oneOf, notOneOf }: Condition): boolean {
  const rounded = typeof value === 'object'
  const plain = rounded ? value.near : value
  if (above !== undefined && !(Number(plain) > above || (rounded && plain === above))) return false
  if (below !== undefined && !(Number(plain) < below || (rounded && plain === below))) return false
  if (oneOf && !oneOf.includes(plain)) return false
  return !notOneOf || rounded || !notOneOf.includes(plain)
}

/** The inputs with each text replaced. One that `change` has no answer for is left out. */
export function mapTexts(inputs: Inputs, change: (text: string) => string | undefined): Inputs {
  const changed = Object.entries(inputs).flatMap(([name, value]) => {
    const next = typeof value === 'string' ? change(value) : value
    return next === undefined ? [] : [[name, next] as const]
  })
  return Object.fromEntries(changed)
}

/** The facts with each text replaced, in the call's inputs and in those of its chain's first call. */
export function withTexts<Call extends Pick<Facts, 'inputs' | 'first'>>(
  facts: Call,
  change: (text: string) => string | undefined,
): Call {
  const { inputs, first } = facts
  if (!inputs && !first?.inputs) return facts
  return {
    ...facts,
    ...(inputs && { inputs: mapTexts(inputs, change) }),
    ...(first?.inputs && { first: { ...first, inputs: mapTexts(first.inputs, change) } }),
  }
}
