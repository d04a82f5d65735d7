import { expect, test } from 'vitest'
import { LiteralNumber } from '../../dist/core/json.js'
import { digestText, hasType, matches, pickInputs } from '../../dist/policy/inputs.js'
import { findResource, findTemplate, toolId } from '../../dist/policy/resources.js'
import { matchWebhook, parseWebhook } from '../../dist/policy/webhooks.js'
import { policyOf } from './support.js'

const words = (text) => text.trim().split(/\s+/)
const policy = policyOf({
  mcpServers: {
    'a/files': {
      tools: { pay: { inputs: { sum: 'number' } }, ping: {} },
      resources: {
        one: { uri: 'file:///one' },
        x: { uri: 'file:///x' },
        docs: { under: 'file:///docs' },
        logs: { under: 'file:///logs/' },
        notes: { under: 'note:' },
        port: { under: 'db://host:1/a' },
      },
    },
  },
})
const server = policy.parties.get('a/files')
const pick = (data, tool = 'pay') => pickInputs([server.skills.get(tool)], data)

test.each([
  [{ sum: 5, other: 1 }, { sum: 5 }],
  [{ sum: false }, { sum: false }],
  [{ sum: 'abc' }, { sum: 'sha256:ungWv48Bz-pBQUDeXa4iI7' }],
  [{ sum: 5, SUM: 6 }, {}],
  [{ SUM: 6 }, {}],
  [{ sum: null }, {}],
  [{ sum: { literal: '1' } }, {}],
  [undefined, {}],
])('only declared, plain inputs that are spelt once are taken from %j', (data, expected) => {
  expect(pick(data)).toStrictEqual(expected)
  expect(pick(data, 'ping')).toBeUndefined()
})

test.each([
  ['0.0', 0],
  ['1.50', 1.5],
  ['1.23456789012345e+10', 12345678901.2345],
  ['100000000000000000000', 1e20],
  ['1.000000000000001', { near: 1.000000000000001, exact: '1.000000000000001' }],
  ['1e-999', { near: 0 }],
  ['1e999', undefined],
])('the number %s is exact only if a double keeps it', (literal, expected) => {
  expect(pick({ sum: new LiteralNumber(literal) }).sum).toEqual(expected)
})

test.each([
  [1, 'integer number'],
  [1.5, 'number'],
  [{ near: 1.5 }, 'number'],
  [digestText('1'), 'string'],
  [true, 'boolean'],
])('%j has the types %s', (value, types) => {
  expect(words('integer number string boolean').filter((type) => hasType(value, type))).toEqual(words(types))
})

const near = (number) => ({ near: number })
test.each([
  [{ above: 5 }, [6, near(5), near(6)]],
  [{ below: 5 }, [4, near(4), near(5)]],
  [{ oneOf: [5] }, [5, near(5)]],
  [{ notOneOf: [5] }, [4, 6, near(4), near(5), near(6)]],
])('doubt counts as a match for %j', (condition, expected) => {
  expect([4, 5, 6, near(4), near(5), near(6)].filter((value) => matches(value, condition))).toEqual(expected)
})

test.each(
  words(`http://h.test https://H.test:8443/a/b https://[fd00::1]/a https://h.test?a=/../b https://h.test/a%20b
    https://h.test/.a/..b https://h.test/a./b`),
)('the plain webhook %s is read', (url) => expect(parseWebhook(url).href).toBe(new URL(url).href))

test.each(
  words(String.raw`ftp://h.test xhttps://h.test https://u@h.test https://h.test/#a https://h.test/a\b https://h.test:99999
    https://h.test//a https://h.test/./a https://h.test/a/.. https://h.test/%2e https://h.test/%2F https://h.test/%25
    https://h.test/%5c https://h.test/%3b https://h.test/%0a https://h.test/%1f`),
)('the ambiguous webhook %s is refused', (url) => {
  expect(parseWebhook(url)).toBeUndefined()
  expect(matchWebhook(['https://h.test'], url)).toBeUndefined()
})

test.each([
  ['https://h.test/in', 'https://h.test/in'],
  ['https://h.test/in/1?a', 'https://h.test/in'],
  ['https://h.test/dir', 'https://h.test/dir/'],
  ['https://h.test/inner', undefined],
  ['https://h.test:1/in', undefined],
  ['http://h.test/in', undefined],
])('a webhook entry covers %s by origin and whole segments', (url, entry) => {
  expect(matchWebhook(['https://h.test/in', 'https://h.test/dir/'], url)).toBe(entry)
})

test.each([
  ['resource:one', 'file:///one FILE:///one'],
  ['resource:docs', 'file:///docs file:///docs/a/b file:///docs/a.. file:///docs/..a file:///docs/a/'],
  ['resource:logs', 'file:///logs/a'],
  ['resource:notes', 'note:a note:a/b note:. note:%2Ea note:a%2Fb'],
  [
    '*',
    'plain file:///one/a file:///docsx file:///docsx/ file:///else/a db://host:1/ab file:///docs//a file:///logs//a',
  ],
  [
    '*',
    String.raw`file:///docs/../one note:.. note:../a note:a/.. note:a?p=..&b note:a;..;b note:a\..\.. note:%2E. note:%2f note:%00`,
  ],
])('%s is the entry for %s', (id, uris) => {
  for (const uri of words(uris)) expect(findResource(server.skills.values(), uri)?.id ?? '*', uri).toBe(id)
})

test.each([
  ['file:///one', 'resource:one'],
  ['file:///docs/{name}', 'resource:docs'],
  ['file:///docs{/name}', 'resource:docs'],
  ['file:///docs{name}', undefined],
  ['file:///{name}', undefined],
])('the template %s belongs to the entry that covers all it can become', (template, id) => {
  expect(findTemplate(server.skills.values(), template)?.id).toBe(id)
})

test('a tool cannot pass for a prompt or a resource', () => {
  expect(words('prompt:a resource:a find').map(toolId)).toEqual(['*', '*', 'find'])
})
