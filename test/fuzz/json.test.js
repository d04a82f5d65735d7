import fc from 'fast-check'
import { expect, test } from 'vitest'
import { readJson, writeJson } from '../../dist/core/json.js'
import { Refusal } from '../../dist/core/refusal.js'
import { attempt, fuzz, spoilt, textOf } from './fuzz.js'

const number = fc.oneof(
  fc.constantFrom('-0', '1.0', '1e400', '1E+2', '9007199254740993', '1e-400'),
  fc.stringMatching(/^-?(0|[1-9]\d{0,20})(\.\d{1,20})?([eE][+-]?\d{1,3})?$/),
)
const words = fc.oneof(
  textOf(['a', '0', '12', '"', '\\', ',', ':', '{', ']', '\0', '\ud800', 'é', '$&', '__proto__', 'toJSON'], 3),
  fc.string({ unit: 'binary', maxLength: 4 }),
)
const string = words.map((text) => JSON.stringify(text))

/** Without spaces or needless escapes, so that it must come back to the letter. */
const { compact } = fc.letrec((tie) => ({
  compact: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(number, string, fc.constantFrom('true', 'false', 'null')),
    fc.array(tie('compact'), { maxLength: 4 }).map((items) => `[${items}]`),
    fc
      .uniqueArray(fc.tuple(string, tie('compact')), { selector: ([key]) => key, maxLength: 4 })
      .map((entries) => `{${entries.map((entry) => entry.join(':'))}}`),
  ),
}))

const STRING = /"(?:[^"\\]|\\.)*"/g
const keysWritten = (text) => text.replace(STRING, '').split(':').length - 1
const repeatsKey = (text) => keysWritten(text) > keysWritten(JSON.stringify(JSON.parse(text)))
const respell = (text) =>
  text.replace(new RegExp(`${STRING.source}|\\s`, 'g'), (token) =>
    token.trim() ? JSON.stringify(JSON.parse(token)) : '',
  )

test('JSON comes back with the same numbers and key order', () =>
  fuzz(compact, (text) => {
    expect(writeJson(readJson(text).value)).toBe(text)
    return true
  }))

test('JSON is accepted exactly when JSON.parse takes it and no key is repeated', () =>
  fuzz(spoilt(compact, [...'"\\,:{}[]-+.0e \n\ufeff', '1.0', '"a":1,', '"0":', '\\u0030', '\\"']), (text) => {
    const read = readJson(text)
    const sound = attempt(() => !repeatsKey(text)) ?? false
    expect(!(read instanceof Refusal)).toBe(sound)
    if (sound) expect(writeJson(read.value)).toBe(respell(text))
    return sound
  }))

test('a repeated key is found however it is escaped, and whatever lies between', () =>
  fuzz(fc.tuple(words, compact, compact), ([key, first, second]) => {
    const escaped = key.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
    const text = `[${second},{${JSON.stringify(key)}:${first},"${escaped}":${second}}]`
    expect(readJson(text).message).toMatch(/repeated/)
    return true
  }))
