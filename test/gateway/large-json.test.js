import { expect, test } from 'vitest'
import { SHAPES } from '../../bench/support/shapes.js'
import { envelope } from '../support/caller.js'
import { STATELESS, useMcpWorld } from '../support/mcp-world.js'
import { message } from '../support/messages.js'
import { task } from '../support/raw-agent.js'

// Several slices, and several pieces.
const SIZE = 200_000
const world = useMcpWorld(STATELESS)
const raw = () => world.agents['retail/raw']
const post = (target, body) => world.caller('retail/storefront').request(`/agents/${target}/`, { body })
/** Puts JSON text where a value says `HERE`. */
const spliced = (text, json) => text.replaceAll('"HERE"', () => json)
const send = (target, fields, json, skill = 'run') =>
  post(target, spliced(envelope('SendMessage', { message: message(skill, fields) }), json))
const members = (count) => Array.from({ length: count }, (_, at) => `"k${at}":${at}.0`).join()

test.each(Object.keys(SHAPES))('%s goes both ways to the letter, also in a reply that is edited', async (name) => {
  const json = SHAPES[name](SIZE)
  raw().answerNext(({ body, json: answer }) => {
    const { contextId } = body.params.message
    const made = task({ contextId, artifacts: [{ parts: [{ data: 'HERE' }] }], history: [{ contextId, more: 'HERE' }] })
    answer(spliced(JSON.stringify({ jsonrpc: '2.0', id: 1, result: { task: made } }), json))
  })
  const reply = await send('retail/raw', { data: 'HERE', metadata: { more: 'HERE' }, contextId: 'mine' }, json)
  expect(raw().requests.at(-1).text.split(json)).toHaveLength(3)
  expect(reply.text.split(json)).toHaveLength(3)
  expect(reply.json.result.task.history[0].contextId).toBe('mine')
})

test("the gateway's own keys are found among very many in metadata", async () => {
  const wide = members(20_000)
  const withMetadata = (keys) =>
    post('retail/raw', spliced(envelope('SendMessage', { message: { metadata: 'HERE' } }), `{${wide},${keys}}`))
  await withMetadata('"Hop_Ward":{"chainId":"forged"},"skillId":"run","last":1.0')
  const { text } = raw().requests.at(-1)
  expect(text).toContain(wide)
  expect(text).toContain('"last":1.0')
  expect(text).not.toContain('forged')
  await world.expectRefusal('bad_request', () => withMetadata('"skillId":"run","\\u017fkill_id":"other"'))
  await world.expectRefusal('not_allowed', () => withMetadata('"skillId":"other"'))
})

test('a declared input is judged among very many members', async () => {
  const order = (keys) => send('retail/orders', { data: 'HERE' }, `{${members(20_000)},${keys}}`, 'place-order')
  await world.expectRefusal('missing_scope', () => order('"amount":20000.0'))
  await world.expectRefusal('bad_input', () => order('"amount":1,"AMOUNT":20000'))
  await world.expectRefusal('bad_request', () => order('"amount":1,"amoun\\u0074":20000'))
})

test("someone else's task is found at the end of a long history", async () => {
  const { id } = (await world.caller('retail/kiosk').send('retail/raw', message('run'))).json.result.task
  const history = Array.from({ length: 5000 }, (_, at) => ({ messageId: `message number ${at}`, taskId: 'unknown' }))
  raw().answerNext(({ result }) => result({ task: task({ history }) }))
  expect((await send('retail/raw', {})).json.result.task.history).toEqual(history)
  raw().answerNext(({ result }) => result({ task: task({ history: [...history, { task_id: id }] }) }))
  expect((await send('retail/raw', {})).reason).toBe('upstream_failed')
})

test('numbered members of protocol objects go on as they came', async () => {
  const parts = Array(100).fill('{"999":1,"1073741824":2,"2000000000":3,"text":""}').join()
  await send('retail/raw', { parts: 'HERE' }, `[${parts}]`)
  expect(raw().requests.at(-1).text).toContain(parts)
})

test('a long list is filtered, and what stays is unchanged', async () => {
  const entry = (folder, at) => `{"name":"${at}","uri":"file:///${folder}/${at}","size":${at}.0}`
  const all = Array.from({ length: 100_000 }, (_, at) => entry(at % 2 ? 'secret' : 'public', at))
  world.stock.answerNext((response) => response.end(`{"jsonrpc":"2.0","id":1,"result":{"resources":[${all}]}}`))
  const { text } = await world.raw('retail/kiosk').post('resources/list')
  expect(text).toBe(`{"jsonrpc":"2.0","id":1,"result":{"resources":[${all.filter((_, at) => at % 2 === 0)}]}}`)
})

test('a reply whose values would take many times its size is refused', async () => {
  const answer = (turn, count) =>
    raw().answerNext(({ json }) => {
      const reply = JSON.stringify({ jsonrpc: '2.0', id: 1, result: { task: task({ history: 'HERE' }) } })
      json(spliced(reply, `[${Array(count).fill(turn)}]`))
    })
  answer('{"a":123456789}', 250_000)
  expect((await send('retail/raw', {})).reason).toBe('upstream_failed')
  answer('{"messageId":"m","role":"ROLE_USER","parts":[{"text":"hi"}]}', 100_000)
  expect((await send('retail/raw', {})).json.result.task.history).toHaveLength(100_000)
})

test.each([
  ['a long text', JSON.stringify('c'.repeat(70_000))],
  ['an object', '{"at":1}'],
])('a list of tasks whose cursor is %s is refused', async (_, cursor) => {
  world.stock.answerNext((response) =>
    response.end(`{"jsonrpc":"2.0","id":1,"result":{"tasks":[],"nextCursor":${cursor}}}`),
  )
  expect((await world.raw('retail/kiosk').post('tasks/list')).reason).toBe('upstream_failed')
})

test.each([
  ['parts', { parts: 'HERE' }, `[${'{"text":""},'.repeat(15_000)}{}]`, /values in protocol fields/],
  ['members of a message', { configuration: 'HERE' }, `{${members(10_001)}}`, /protocol object/],
  ['bytes in a key', { data: 'HERE' }, `{"${'k'.repeat(66_000)}":1}`, /has a key/],
  ['bytes in a number', { data: 'HERE' }, '1'.repeat(66_000), /has a number/],
])('too many %s are refused, by name', async (_, fields, json, cause) => {
  const { text } = await world.expectRefusal('too_large', () => send('retail/raw', fields, json))
  expect(text).toMatch(cause)
})

test('a small reply may be dense', async () => {
  const history = Array.from({ length: 4000 }, () => ({ taskId: 't', contextId: 'c', metadata: { step: 1 } }))
  raw().answerNext(({ result }) => result({ task: task({ history }) }))
  expect((await send('retail/raw', {})).json.result.task.history).toEqual(history)
})
