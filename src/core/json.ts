import { randomUUID } from 'node:crypto'
import { malformed, Refusal } from './refusal.js'
import { quote } from './text.js'

export type JsonObject = { [key: string]: unknown }

const MAX_JSON_DEPTH = 128
const MAX_JSON_VALUES = 2_000_000

// Stands in for what JavaScript would alter, between reading and writing. Secret, so no input can hold it.
const MARK = randomUUID()
const MARKED = new RegExp(`"${MARK}(?:n([^"]+)"|k)`, 'g')

/** A number that JavaScript would spell differently, such as `1.0` or a 64-bit integer. */
export class LiteralNumber {
  constructor(readonly literal: string) {}

  toJSON(): string {
    return `${MARK}n${this.literal}`
  }
}

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof LiteralNumber)

export const objectOr = (value: unknown): JsonObject => (isObject(value) ? value : {})

export const arrayOr = (value: unknown): unknown[] => (Array.isArray(value) ? value : [])

export const textOr = (value: unknown) => (typeof value === 'string' && value !== '' ? value : undefined)

/** Keys that fold alike are one key to some parser: `taskId`, `task_id`, `TASKID`, `taſkId`, `taskId\0`. */
export const foldKey = (key: string) =>
  key
    .toUpperCase()
    .toLowerCase()
    .replace(/\0.*|[\s_-]|\u0307/gs, '')

/**
 * Parses JSON that every other parser reads the same way, and that `writeJson` gives back with the same
 * numbers and key order.
 */
export function readJson(text: string): { value: unknown } | Refusal {
  try {
    const marked = scan(text)
    if (marked instanceof Refusal) return marked
    const value: unknown = JSON.parse(marked)
    return { value: marked === text ? value : revive(value) }
  } catch {
    return malformed('syntax', 'The body is not valid JSON.')
  }
}

export function writeJson(value: unknown): string {
  const text = JSON.stringify(value)
  return text.includes(MARK) ? text.replace(MARKED, (_, literal?: string) => literal ?? '"') : text
}

const [QUOTE, COMMA, MINUS, BACKSLASH] = [0x22, 0x2c, 0x2d, 0x5c]
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d]
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y
const isDigit = (code: number) => code >= 0x30 && code <= 0x39

/** Checks limits and repeated keys, and marks what must survive parsing. Syntax is left to `JSON.parse`. */
function scan(text: string): string | Refusal {
  const open: (Set<string> | undefined)[] = []
  let keys: Set<string> | undefined
  let atKey = false
  let values = 0
  let marked = ''
  let copied = 0

  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at)
    if (code === QUOTE) {
      const end = closingQuote(text, at)
      if (atKey && keys) {
        const raw = text.slice(at + 1, end)
        const key: string = raw.includes('\\') ? JSON.parse(`"${raw}"`) : raw
        if (keys.has(key)) return malformed('envelope', `The key ${quote(key)} is repeated.`)
        keys.add(key)
        // JavaScript would move a key such as "2024" to the front.
        if (isDigit(key.charCodeAt(0)) && /^\d+$/.test(key)) {
          marked += `${text.slice(copied, at + 1)}${MARK}k`
          copied = at + 1
        }
        atKey = false
      }
      at = end
    } else if (code === COMMA || code === OPEN_OBJECT || code === OPEN_ARRAY) {
      if (++values > MAX_JSON_VALUES) return tooLarge(`holds more than ${MAX_JSON_VALUES} values`)
      if (code !== COMMA) {
        if (open.push(keys) > MAX_JSON_DEPTH) return tooLarge(`is nested more than ${MAX_JSON_DEPTH} levels deep`)
        keys = code === OPEN_OBJECT ? new Set() : undefined
      }
      atKey = keys !== undefined
    } else if (code === CLOSE_OBJECT || code === CLOSE_ARRAY) {
      keys = open.pop()
      atKey = false
    } else if (code === MINUS || isDigit(code)) {
      NUMBER.lastIndex = at
      const literal = NUMBER.exec(text)?.[0]
      if (!literal || atKey) throw new SyntaxError('misplaced number')
      if (String(Number(literal)) !== literal) {
        marked += `${text.slice(copied, at)}"${MARK}n${literal}"`
        copied = at + literal.length
      }
      at += literal.length - 1
    }
  }
  return copied === 0 ? text : marked + text.slice(copied)
}

function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let before = at - 1
    while (text.charCodeAt(before) === BACKSLASH) before--
    if ((at - before) % 2 === 1) return at
  }
  throw new SyntaxError('unclosed string')
}

const tooLarge = (how: string) => new Refusal('too_large', { message: `The JSON ${how}.` })

function revive(value: unknown): unknown {
  if (typeof value === 'string') {
    return value.startsWith(MARK) ? new LiteralNumber(value.slice(MARK.length + 1)) : value
  }
  if (Array.isArray(value)) return value.map(revive)
  if (isObject(value)) for (const key of Object.keys(value)) value[key] = revive(value[key])
  return value
}
