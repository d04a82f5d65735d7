import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { FullYaml } from '../../dist/core/files/full-yaml.js'
import { readPlainYaml } from '../../dist/core/files/plain-yaml.js'

const SMALL = `# A comment
version: 1
agents:
  a/b:
    identity: { spiffe: spiffe://x/y, oauth: { client: 'it''s', claims: { n: 1.5 } } }
    skills:
      "one": {}
      two:
        mayCall:
          - a/c # why
          - "*"
deny:
  stop: { from: [a/b, "a/c"], to: a/*, until: 2099-03-31 }
  long:
    from: [a/b,
      a/c]
    why: >-
      Some
      words
    name: more
      words
tests:
- path: [a/b, a/c]
  calls: 3
- { expect: null, public: true, why: "a\\u0041b
    c" }
`
const TEXTS = [SMALL, stringify(parse(SMALL)), JSON.stringify(parse(SMALL)), JSON.stringify(parse(SMALL), null, 1)]
const PIECES = [
  ...' \n\t:,-?#&*!|>\'"[]{}%@`\\~.0+é\u00a0\u200b“',
  ...[
    '  ',
    '\n  ',
    '\n    ',
    ': ',
    '- ',
    ' #',
    '---\n',
    '<<: ',
    '&a ',
    '*a',
    '000',
    '0x1',
    '1e3',
    '|+\n',
    '>2\n',
    'null',
  ],
]

/** Whether the text was read the fast way, which must then agree with the full one in every value and place. */
function agrees(text) {
  const plain = readPlainYaml(text)
  if (!plain) return false
  const full = new FullYaml(text)
  const complaints = []
  const data = full.read(false, Number, (_, message) => complaints.push(message))
  expect({ data: plain.data, complaints: [] }, text).toEqual({ data, complaints })
  const compare = (value, path) => {
    for (const [key, offset] of plain.offsets.get(value) ?? []) {
      if (offset !== full.offsetOf([...path, key])) throw new Error(`${[...path, key]} is misplaced in\n${text}`)
      compare(value[key], [...path, key])
    }
  }
  compare(plain.data, [])
  return true
}

test('usual files are read the fast way', () => {
  const demo = readFileSync(new URL('../../policies/demo.yaml', import.meta.url), 'utf8')
  for (const text of [demo, `---\n${demo}`, ...TEXTS]) expect(agrees(text), text).toBe(true)
})

test('the fast way accepts nothing that the full one refuses or reads otherwise', () => {
  const edit = fc.tuple(fc.nat(), fc.nat(3), fc.constantFrom('', ...PIECES))
  const edited = fc
    .tuple(fc.constantFrom(...TEXTS), fc.array(edit, { minLength: 1, maxLength: 3 }))
    .map(([text, edits]) =>
      edits.reduce((sofar, [where, cut, piece]) => {
        const at = where % sofar.length
        return sofar.slice(0, at) + piece + sofar.slice(at + cut)
      }, text),
    )
  const texts = fc.sample(edited, { seed: 1, numRuns: 600, unbiased: true })
  expect(texts.filter(agrees).length).toBeGreaterThan(60)
})

test('an escaped line break is left to the full reader', () => {
  expect(readPlainYaml('a: "b\\\n\n  c"\n')).toBeUndefined()
})
