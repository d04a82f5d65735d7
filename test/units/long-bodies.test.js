import { randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { readJson } from '../../dist/core/json/read.js'
import { FLAT } from '../../dist/core/json/view.js'
import { RawJson } from '../../dist/core/json.js'
import { RawMessage } from '../../dist/core/protobuf/schema.js'
import { digestText } from '../../dist/policy/inputs.js'
import { Arriving } from '../../dist/protocols/http/arriving.js'
import { readInputs } from '../../dist/protocols/inputs.js'
import { entry, structValue, textValue } from '../support/protobuf.js'

const MIB = 1024 * 1024
const skills = [{ inputs: [['note', 'string']] }]
const inputsOf = (Raw, bytes) => readInputs(skills, new Raw(bytes, 0, bytes.length))
const inStruct = (text) => inputsOf(RawMessage, structValue(entry('note', textValue(text))))

test.each(['😀', '\\ud83d\\ude00', '\\ud83d', '\\\\é\\n'])(
  'a long input of %s has the digest of the whole text, wherever its slices end',
  async (unit) => {
    for (let shift = 0; shift < 12; shift++) {
      const json = `{"note":"${'a'.repeat(shift)}${unit.repeat(34_000)}"}`
      const { note } = JSON.parse(json)
      expect(await inputsOf(RawJson, Buffer.from(json))).toEqual({ note: digestText(note) })
      // Protobuf carries UTF-8, which has no lone surrogates.
      expect(await inStruct(note)).toEqual({ note: digestText(note.toWellFormed()) })
    }
  },
)

test('a long input in a Struct is left out if libraries differ on its first character', async () => {
  expect(await inStruct(`\ufeff${'a'.repeat(MIB)}`)).toEqual({})
})

test('a long body is accepted just when it is UTF-8, wherever its slices end', async () => {
  for (let shift = 0; shift < 4; shift++) {
    const body = Buffer.from(`"${'a'.repeat(2 * MIB - 8 + shift)}😀😀😀"`)
    expect((await readJson(body, FLAT)).value).toBeInstanceOf(RawJson)
    expect((await readJson(body.fill(0x80, 2 * MIB - 2, 2 * MIB + 3), FLAT)).message).toMatch(/not UTF-8/)
  }
})

test.each([1, 3, 5])('a body is collected as it came under a limit of %i times its size', async (times) => {
  const bytes = randomBytes(3 * MIB + 1)
  const body = new Arriving(times * bytes.length)
  for (const chunk of [50_001, 2 * MIB]) {
    for (let at = 0; at < bytes.length; at += chunk) body.add(bytes.subarray(at, at + chunk))
    expect((await body.take()).equals(bytes)).toBe(true)
  }
})
