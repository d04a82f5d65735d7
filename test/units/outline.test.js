import fc from 'fast-check'
import { expect, test } from 'vitest'
import { OutlineTap } from '../../dist/protocols/http/outline.js'

/** The outline as it is defined, made from the parsed value. */
function outlineOf(value, depth = 0, key = '') {
  if (typeof value === 'string') return Buffer.byteLength(JSON.stringify(value)) > 7000 ? '' : value
  if (Array.isArray(value)) return []
  if (typeof value !== 'object' || value === null) return value
  if (depth >= 4 || key === 'metadata') return {}
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, outlineOf(inner, depth + 1, name)]))
}

const awkward = fc.string({ unit: fc.constantFrom(...'"\\{}[]:, \nadt🫖', 'long'.repeat(20)) })
const { object } = fc.letrec((tie) => ({
  value: fc.oneof(
    { depthSize: 'small' },
    fc.oneof(awkward, fc.integer(), fc.constantFrom(null, true, '\\"{'.repeat(3000))),
    fc.array(tie('value'), { maxLength: 3 }),
    tie('object'),
  ),
  object: fc.dictionary(fc.oneof(awkward, fc.constantFrom('metadata', 'id')), tie('value'), { maxKeys: 4 }),
}))

const FORMS = {
  reply: (text) => `\ufeff${text}`,
  stream: (text) => `: {ping\r\n\r\nid: {"a"\nevent: [\n${text.replace(/^/gm, 'data: ')}\n\ndata: {"second":1}\n\n`,
}

test.each(Object.keys(FORMS))(
  'the outline of a %s is the same however it is cut up and whenever it is asked for',
  (form) =>
    fc.assert(
      fc.asyncProperty(
        object,
        fc.nat(2),
        fc.integer({ min: 1, max: 5000 }),
        fc.nat(5),
        async (value, indent, size, askAt) => {
          const bytes = Buffer.from(FORMS[form](JSON.stringify(value, null, indent)))
          const tap = new OutlineTap(1e9)
          tap.sent(() => {})
          tap.head(200, form === 'stream')
          let outline
          for (let at = 0; at < bytes.length; at += size) {
            if (at === askAt * size) outline = tap.read()
            tap.data(bytes.subarray(at, at + size))
          }
          tap.end()
          expect(JSON.parse((await (outline ?? tap.read())).text)).toEqual(outlineOf(value))
        },
      ),
      { seed: 11, numRuns: 300 },
    ),
)

test('an object that never closes, or whose outline is too large, has none', async () => {
  const wide = JSON.stringify(Object.fromEntries(Array.from({ length: 20_000 }, (_, at) => [`key${at}`, at])))
  for (const text of ['{"id": "a"', wide]) {
    const tap = new OutlineTap(1e9)
    tap.sent(() => {})
    tap.head(200, false)
    tap.data(Buffer.from(text))
    tap.end()
    expect(await tap.read()).toBeUndefined()
  }
})
