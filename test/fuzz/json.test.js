import fc from 'fast-check'
import { expect, test } from 'vitest'
import { textOf as bodyText } from '../../dist/core/body.js'
import { Builder } from '../../dist/core/json/builder.js'
import { readJson } from '../../dist/core/json/read.js'
import { Scanner } from '../../dist/core/json/scanner.js'
import { canonical, treeOfJson } from '../../dist/core/json/tree.js'
import { FLAT, View, viewing } from '../../dist/core/json/view.js'
import { encodeJson, writeJson } from '../../dist/core/json/write.js'
import { foldKey } from '../../dist/core/json.js'
import { Refusal } from '../../dist/core/refusal.js'
import { Tally } from '../../dist/core/tally.js'
import { attempt, fuzz, spoilt, textOf } from './fuzz.js'

const number = fc.oneof(
  fc.constantFrom('-0', '1.0', '1e400', '1E+2', '9007199254740993', '1e-400'),
  fc.stringMatching(/^-?(0|[1-9]\d{0,20})(\.\d{1,20})?([eE][+-]?\d{1,3})?$/),
)
const words = fc.oneof(
  textOf(
    ['a', 'A', '_', '😀', '0', '12', '"', '\\', ',', ':', '{', ']', '\0', '\ud800', 'é', '$&', '__proto__', 'toJSON'],
    3,
  ),
  fc.string({ unit: 'binary', maxLength: 4 }),
)
const string = fc.oneof(words, fc.constantFrom('a', 'A', '0', '_a')).map((text) => JSON.stringify(text))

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

const deep = new View()
const some = new View({}, ['a', 'é'])
const views = fc.constantFrom(FLAT, deep.opening(viewing('a é', deep)), some, new View({ a: some }, []))
const read = (text, view) => readJson(Buffer.from(text), view)
/** JavaScript puts the numbered keys of an object that it holds first. */
const sorted = (text) => [...respell(text)].sort().join('')

test('JSON that is not opened comes back to the letter, and the rest with the same numbers', () =>
  fuzz(fc.tuple(compact, views), async ([text, view]) => {
    const wrapped = `{"id":1.0,"data":${text},"more":${text}}`
    expect(writeJson((await read(wrapped, some)).value)).toBe(wrapped)
    const written = writeJson((await read(text, view)).value)
    expect(JSON.parse(written)).toEqual(JSON.parse(text))
    expect(sorted(written)).toBe(sorted(text))
    return true
  }))

const damaged = spoilt(compact, [...'"\\,:{}[]-+.0e \n\t\x1f\x7f', '1.0', '"a":1,', '"0":', '\\u0030', '\\u00', '\\"'])

test('JSON is accepted exactly when JSON.parse takes it and no key is repeated', () =>
  fuzz(fc.tuple(damaged, views), async ([given, view]) => {
    const text = given.toWellFormed()
    const json = await read(text, view)
    const sound = attempt(() => !repeatsKey(text)) ?? false
    expect(!(json instanceof Refusal)).toBe(sound)
    if (sound) expect(sorted(writeJson(json.value))).toBe(sorted(text))
    return sound
  }))

test('the result does not depend on where the slices end', () =>
  fuzz(fc.tuple(fc.oneof(compact, damaged), views, fc.integer({ min: 1, max: 9 })), ([text, view, slice]) => {
    const inSlices = (size) =>
      attempt(() => {
        const bytes = Buffer.from(text)
        const builder = new Builder(bytes, view, new Tally(1000))
        const scanner = new Scanner(bytes, builder)
        while (!scanner.advance(size));
        return writeJson(builder.result)
      })
    expect(inSlices(slice)).toBe(inSlices(1e6))
    return inSlices(slice) !== undefined
  }))

test('a view that reads some members reads every spelling of them, and no other', () =>
  fuzz(fc.uniqueArray(fc.oneof(words, textOf([...'sſSkKK_- \0i'], 5))), async (keys) => {
    const names = ['ski', 'é', 'a']
    const text = `{${keys.map((key) => `${JSON.stringify(key)}:[]`)}}`
    const expected = keys.filter((key) => names.includes(foldKey(key)))
    expect(Object.keys((await read(text, new View({}, names))).value)).toEqual(expected)
    return expected.length > 0
  }))

test('a repeated key is found however it is escaped, and whatever lies between', () =>
  fuzz(fc.tuple(words, compact, compact), async ([key, first, second]) => {
    const escaped = key.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
    const text = `[${second},{${JSON.stringify(key)}:${first},"${escaped}":${second}}]`
    expect((await read(text, FLAT)).message).toMatch(/repeated/)
    return true
  }))

test('a repeated key is found among very many, and equal keys of two objects are not taken for one', async () => {
  const many = Array.from({ length: 50_000 }, (_, at) => `"${at}":1.0`).join()
  const sound = `{"a":{${many},"inner":{${many}}},"b":{${many}},"7":0}`
  expect(bodyText(await encodeJson((await read(sound, some)).value))).toBe(sound)
  for (const key of ['0', '4095', '49999']) {
    expect((await read(`{"a":{${many},"inner":{${many}},"${key}":0}}`, FLAT)).message).toMatch(/repeated/)
  }
})

test('a repeated key is found in a body whose table of keys takes several slices to make', async () => {
  const many = Array.from({ length: 5000 }, (_, at) => `"k${at}":0`).join()
  const withLast = (key) => read(`{${many},"text":"${'x'.repeat(5_000_000)}","${key}":0}`, some)
  expect(await withLast('k5000')).not.toBeInstanceOf(Refusal)
  for (const key of ['k0', 'k4094', 'k4095', 'k4096']) expect((await withLast(key)).message).toMatch(/repeated/)
})

test('a tree has what follows an object of very many keys', () => {
  const many = Array.from({ length: 40_000 }, (_, at) => `"${at}":0`).join()
  expect(canonical(treeOfJson(`[{${many}},"last"]`)).slice(-9)).toBe('},"last"]')
})

test('any byte, anywhere in a long text or in spaces, is accepted exactly when JSON.parse takes it', async () => {
  for (const [open, filler, close] of ['"a"', '"#"', '[ ]', '[\n]']) {
    for (let byte = 0; byte < 128; byte++) {
      for (let at = 0; at < 24; at++) {
        const text = open + filler.repeat(at) + String.fromCharCode(byte) + filler.repeat(24) + close
        expect((await read(text, FLAT)) instanceof Refusal, text).toBe(attempt(() => JSON.parse(text)) === undefined)
      }
    }
  }
})
