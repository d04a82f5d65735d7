import { expect, test } from 'vitest'
import { canonical, edited, indented, treeOfJson } from '../../dist/core/json/tree.js'
import { STRUCT } from '../../dist/core/protobuf/schema.js'
import { treeOfProtobuf } from '../../dist/core/protobuf/tree.js'
import { proseIn } from '../../dist/protocols/content.js'

const field = (number, ...parts) => {
  const bytes = Buffer.concat(parts.map((part) => Buffer.from(part)))
  return Buffer.concat([Buffer.from([(number << 3) | 2, bytes.length]), bytes])
}
const entry = (key, text) => field(1, field(1, key), field(2, field(3, text)))
const shown = (...fields) => JSON.parse(indented(treeOfProtobuf(Buffer.concat(fields), STRUCT)))

test('JSON is shown with every digit and member, and with no escape that hides a letter', () => {
  const json = String.raw`{"__proto__":{"n":1.10},"\u0070ay":"\u0061ll","odd":"\ud800","list":[[],{},null]}`
  expect(canonical(treeOfJson(json))).toBe(
    String.raw`{"__proto__":{"n":1.10},"list":[[],{},null],"odd":"\ud800","pay":"all"}`,
  )
  expect(canonical(treeOfJson(indented(treeOfJson(json))))).toBe(canonical(treeOfJson(json)))
})

test('only a text or a number is set aside as a trace field', () => {
  const left = (json) => canonical(edited(treeOfJson(json), ['meta', 'baggage'], () => undefined))
  expect(left('{"meta":{"baggage":"a=1"}}')).toBe('{}')
  expect(left('{"meta":{"baggage":{"pay":1}}}')).toBe('{"meta":{"baggage":{"pay":1}}}')
})

test('a protobuf message is shown with its unknown fields and its repeated keys', () => {
  expect(shown(entry('to', 'a'))).toEqual({ to: 'a' })
  expect(shown(entry('to', 'a'), entry('to', 'b')).fields.map(({ value }) => value)).toEqual(['a', 'b'])
  expect(shown(entry('to', 'a'), field(9, 'more'))['unknown field 9, in base64']).toEqual([
    field(9, 'more').toString('base64'),
  ])
})

test('a trace list with empty members is still made of ids', () => {
  for (const list of ['a=1,', ',a=1', 'a=1,,b=2', 'a=1, ,b=2']) expect(proseIn(list), list).toBeUndefined()
  expect(proseIn('a=1,,b=pay them twice')).toBe('b=pay them twice')
  expect(proseIn('pay,,twice')).toBe('pay,,twice')
})
