import { describe, expect, test } from 'vitest'
import { STATELESS, useMcpWorld } from '../support/mcp-world.js'

const world = useMcpWorld(STATELESS)
const tools = [{ name: 'read-stock', inputSchema: { type: 'object' } }, { name: 'drop-tables' }]

test.each([
  ['server/discover', {}],
  ['tools/list', {}],
  ['prompts/list', {}],
  ['resources/list', {}],
  ['resources/templates/list', {}],
  ['resources/read', { uri: 'file:///public/readme' }],
])('no cache may share the answer to %s, though the server says so', async (method, params) => {
  const { message } = await world.raw('retail/kiosk').post(method, params)
  expect(message.result.cacheScope).toBe('private')
})

describe.each([
  ['application/json', (text) => text],
  ['text/plain', (text) => text],
  ['text/event-stream', (text) => `data: ${text}\n\n`],
  ['Text/Event-Stream; charset=utf-8', (text) => `: hi\r\nevent: message\r\ndata: {\r\ndata: ${text.slice(1)}\r\n\r\n`],
])('a list as %s', (type, frame) => {
  function list(reply, params) {
    world.stock.answerNext((response, { id }) =>
      response.writeHead(200, { 'content-type': type }).end(frame(JSON.stringify({ jsonrpc: '2.0', id, ...reply }))),
    )
    return world.raw('retail/kiosk').post('tools/list', params)
  }

  test('keeps its cursors and each entry’s fields', async () => {
    const { message } = await list({ result: { tools, nextCursor: 'page-3' } }, { cursor: 'page-2' })
    expect(message.result).toMatchObject({ tools: [tools[0]], nextCursor: 'page-3' })
    expect(world.stock.last('tools/list').body.params.cursor).toBe('page-2')
  })

  test('keeps the cursor of a page that the filter empties', async () => {
    const { message } = await list({ result: { tools: [tools[1]], nextCursor: 'page-2' } })
    expect(message.result).toMatchObject({ tools: [], nextCursor: 'page-2' })
  })

  test('passes the server’s error on', async () => {
    const error = { code: -32602, message: 'Bad cursor' }
    expect((await list({ error })).message.error).toEqual(error)
  })

  test.each([
    ['under another id', { id: 'other', result: { tools } }],
    ['that resembles a tool’s result', { result: { content: [], tools } }],
    [
      'that resembles an update',
      { method: 'notifications/resources/updated', params: { uri: 'file:///public/a' }, result: { tools } },
    ],
    ['that is not an array', { result: { tools: { ...tools } } }],
    ['with odd entries', { result: { tools: ['drop-tables', null, { name: ['drop-tables'] }] } }],
  ])('%s shows nothing hidden', async (_what, reply) => {
    const { text, status } = await list(reply)
    expect([200, 502]).toContain(status)
    expect(text).not.toContain('drop-tables')
  })
})

test.each([
  ['a batch', 'application/json', (message) => JSON.stringify([message])],
  ['broken JSON', 'application/json', (message) => JSON.stringify(message).slice(0, -1)],
])('a list that comes as %s is not relayed', async (_what, type, write) => {
  world.stock.answerNext((response, { id }) =>
    response.writeHead(200, { 'content-type': type }).end(write({ jsonrpc: '2.0', id, result: { tools } })),
  )
  const reply = await world.raw('retail/kiosk').post('tools/list')
  expect(reply).toMatchObject({ status: 502, reason: 'upstream_failed' })
  expect(reply.text).not.toContain('drop-tables')
})

test('a server’s own challenge does not send the caller to another issuer', async () => {
  const challenge = 'Bearer resource_metadata="https://elsewhere.test/metadata"'
  world.stock.answerNext((response) => response.writeHead(401, { 'www-authenticate': challenge }).end())
  const reply = await world.raw('retail/kiosk').post('tools/list')
  expect(reply).toMatchObject({ status: 502, reason: 'upstream_failed' })
  expect(reply.headers).not.toHaveProperty('www-authenticate')
})

function streamNext(before) {
  world.stock.answerNext((response, { id }) => {
    const list = JSON.stringify({ jsonrpc: '2.0', id, result: { tools } })
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(`${before(list)}data: ${list}\n\n`)
  })
  return world.raw('retail/kiosk').post('tools/list')
}

test.each([
  'event: ping\ndata: 2026-01-01 12:00:00\n\n',
  'event: ping\ndata: {"at":1}\n\n',
  "event: heartbeat\ndata: {'at': 1}\n\n",
  'event: ping\ndata: \n\n',
  'data: ping\n\n',
  'retry: 1500\n\n',
])('%j before the result is passed on, and so is the result', async (text) => {
  const reply = await streamNext(() => text)
  expect(reply.text.startsWith(text), reply.text).toBe(true)
  expect(reply.message.result.tools).toEqual([tools[0]])
})

test.each([
  ['a message', (list) => list],
  ['a batch', (list) => `[${list}]`],
  ['a message without its version', (list) => list.replace('"jsonrpc":"2.0",', '')],
  ['a message with a repeated key', (list) => list.replace('{', '{"result":{},')],
])('%s in an event of another type shows nothing hidden', async (_what, write) => {
  const reply = await streamNext((list) => `event: ping\ndata: ${write(list)}\n\n`)
  expect(reply.text).not.toContain('drop-tables')
  expect(reply.message.result.tools).toEqual([tools[0]])
})

test('an empty 200 answers a notification, but not a request', async () => {
  const raw = world.raw('retail/kiosk')
  const body = { jsonrpc: '2.0', method: 'notifications/initialized' }
  for (let times = 0; times < 2; times++) world.stock.answerNext((response) => response.end())
  expect(await raw.request({ body })).toMatchObject({ status: 200, text: '', reason: undefined })
  expect(await raw.post('tools/list')).toMatchObject({ status: 502, reason: 'upstream_failed' })
})

test('a tool’s result keeps members that are named like a list', async () => {
  const result = { content: [], resources: [{ uri: 'shelf://7' }], tasks: ['sweep'], taskId: 7, status: 'done' }
  world.stock.replyNext({ result })
  expect((await world.raw('retail/kiosk').post('tools/call', { name: 'read-stock' })).message.result).toEqual(result)
})

test.each([
  { task: { taskId: 'chore-1', status: 'open' } },
  { task: { taskId: 7, status: 'open' } },
  { supportedVersions: ['1.2'] },
  { content: undefined, structuredContent: {}, tools: ['rake'] },
  { protocolVersion: '3', capabilities: {} },
])('a tool’s result with %j reaches each caller unchanged', async (members) => {
  const result = { content: [], ...members }
  for (const name of ['retail/kiosk', 'retail/storefront']) {
    world.stock.replyNext({ result })
    expect((await world.raw(name).post('tools/call', { name: 'read-stock' })).message.result).toEqual(result)
  }
})

test('a server cannot offer or choose a revision that the gateway does not know', async () => {
  const raw = world.raw('retail/kiosk')
  const offer = ['2031-01-01', STATELESS.revision]
  world.stock.replyNext({ result: { supportedVersions: offer } })
  expect((await raw.post('server/discover')).message.result.supportedVersions).toEqual([STATELESS.revision])
  world.stock.replyNext({ error: { code: -32022, message: 'No', data: { supported: offer } } }, 400)
  expect((await raw.post('tools/list')).message.error.data.supported).toEqual([STATELESS.revision])
  for (const capabilities of [{}, undefined]) {
    world.stock.replyNext({ result: { protocolVersion: offer[0], capabilities } })
    expect(await raw.post('initialize')).toMatchObject({ status: 502, reason: 'upstream_failed' })
  }
})

test.each([
  ['{"jsonrpc":"2.0","id":1,"result":{"a":"secret","a":2}}', 'The key "a" is repeated.'],
  ['{"jsonrpc":"secret', 'The body is not valid JSON.'],
  ['{"result":"secret"}', 'The JSON is not a JSON-RPC 2.0 object.'],
])('the record of %s names the fault, in a reply and in an event', async (text, fault) => {
  for (const [type, body] of [
    ['application/json', text],
    ['text/event-stream', `data: ${text}\n\n`],
  ]) {
    world.stock.answerNext((response) => response.writeHead(200, { 'content-type': type }).end(body))
    const before = world.audit.records().length
    await world.raw('retail/kiosk').post('tools/list')
    const failure = () =>
      world.audit
        .records()
        .slice(before)
        .find(({ decision }) => decision === 'deny')
    await expect
      .poll(() => failure()?.detail)
      .toBe(`the server's answer (HTTP 200) is not one JSON-RPC message: ${fault}`)
  }
})
