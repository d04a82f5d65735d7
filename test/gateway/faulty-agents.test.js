import { randomUUID } from 'node:crypto'
import { describe, expect, onTestFinished, test } from 'vitest'
import { collect, message } from '../support/messages.js'
import { task } from '../support/raw-agent.js'
import { useWorld } from '../support/world.js'

const world = useWorld({
  config(config) {
    config.upstreams['retail/helpdesk'].timeout = '300ms'
    config.limits = { maxReplyBytes: 4 * 1024 * 1024, lateReplyTimeout: '500ms' }
  },
})
const raw = () => world.agents['retail/raw']
const send = (name = 'retail/kiosk') => world.caller(name).send('retail/raw', message('run'))
const client = (name = 'retail/kiosk') => world.client(name, 'retail/raw')

function answered(script, name) {
  raw().answerNext(script)
  return send(name)
}

describe('a reply that cannot be checked is not relayed', () => {
  const html = { 'content-type': 'text/html' }

  test.each([
    ['an error page', ({ response }) => response.writeHead(500, html).end('<p>secret stack trace</p>')],
    ['a page with status 200', ({ response }) => response.writeHead(200, html).end('<p>secret</p>')],
    ["a refusal of the gateway's credential", ({ response }) => response.writeHead(401).end('secret realm')],
    ['broken JSON', ({ json }) => json('{"jsonrpc":"2.0","id":1,"result":{"secret')],
    ['a batch', ({ json }) => json('[{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"secret"}}}]')],
    ['a task without an id', ({ result }) => result({ task: task({ id: undefined, metadata: { note: 'secret' } }) })],
    ['a task with two ids', ({ json }) => json('{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"secret","id":"b"}}}')],
    ['a dropped connection', ({ response }) => response.destroy()],
  ])('%s', async (_, script) => {
    const reply = await answered(script)
    expect(reply).toMatchObject({ status: 502, reason: 'upstream_failed' })
    expect(reply.json).toMatchObject({ id: 1, error: { code: 40502 } })
    expect(reply.text).not.toMatch(/secret|127\.0\.0\.1/)
  })

  test.each([
    [
      '{"jsonrpc":"2.0","id":1,"result":{"message":{"parts":[{"data":{"a":"secret","a":2}}]}}}',
      'The key "a" is repeated.',
    ],
    ['{"secret', 'The body is not valid JSON.'],
    ['["secret"]', 'The JSON is neither a result nor an error.'],
  ])('the record of %s names the fault, in a reply and in an event', async (text, fault) => {
    for (const [type, body] of [
      ['application/json', text],
      ['text/event-stream', `data: ${text}\n\n`],
    ]) {
      raw().answerNext(({ response }) => response.writeHead(200, { 'content-type': type }).end(body))
      const before = world.audit.records().length
      const method = body === text ? 'SendMessage' : 'SendStreamingMessage'
      const reply = await world.caller('retail/kiosk').rpc('retail/raw', method, { message: message('run') })
      expect(reply.text).not.toContain('The key')
      const failure = () =>
        world.audit
          .records()
          .slice(before)
          .find(({ decision }) => decision === 'deny')
      await expect.poll(() => failure()?.detail).toBe(`the agent's answer (HTTP 200) is not A2A: ${fault}`)
    }
  })

  test('a redirect, which is not followed either', async () => {
    const location = world.agents['finance/payments'].upstream.url
    const reply = await answered(({ response }) => response.writeHead(307, { location }).end())
    expect(reply).toMatchObject({ status: 502, reason: 'upstream_failed' })
    expect(reply.headers).not.toHaveProperty('location')
    expect(world.agents['finance/payments'].requests).toEqual([])
  })
})

describe("a reply that names someone else's task is not relayed", () => {
  const secret = { metadata: { note: 'secret' } }
  const foreignTask = async () => (await send('retail/batch')).json.result.task

  test.each([
    ['as a task', ({ id }) => ({ task: task({ id, ...secret }) })],
    [
      'in a message',
      ({ id }) => ({ message: { messageId: 'm', role: 'ROLE_AGENT', taskId: id, parts: [], ...secret } }),
    ],
    [
      "in a task's history",
      ({ id }) => ({
        task: task({ history: [{ messageId: 'm', role: 'ROLE_USER', taskId: id, parts: [], ...secret }] }),
      }),
    ],
    ['by its context', ({ contextId }) => ({ task: task({ contextId, ...secret }) })],
  ])('%s, and the owner stays the same', async (_, replyAbout) => {
    const foreign = await foreignTask()
    const reply = await answered(({ result }) => result(replyAbout(foreign)))
    expect(reply).toMatchObject({ status: 502, reason: 'upstream_failed' })
    expect(reply.text).not.toContain('secret')

    await world.expectRefusal('task_not_found', () => client().getTask(foreign.id))
    raw().answerNext(({ result }) => result(foreign))
    expect((await client('retail/batch').getTask(foreign.id)).id).toBe(foreign.id)
  })

  test("in answer to a question about the caller's own", async () => {
    const foreign = await foreignTask()
    const own = await client().send(message('run'))
    raw().answerNext(({ result }) => result(foreign))
    await expect(client().getTask(own.id)).rejects.toMatchObject({ reason: 'upstream_failed' })
  })

  test.each(['statusUpdate', 'artifactUpdate'])('in a %s in the middle of a stream', async (kind) => {
    const foreign = await foreignTask()
    raw().answerNext(({ event }) => {
      event({ task: task() })
      event({ [kind]: { taskId: foreign.id, contextId: foreign.contextId, ...secret } })
    })
    const events = client().stream(message('run'))
    expect((await events.next()).value).toHaveProperty('task')
    await expect(events.next()).rejects.toMatchObject({ reason: 'upstream_failed' })
    await expect.poll(() => raw().requests.at(-1).closed).toBe(true)
  })
})

test.each([
  ['garbage', (response) => response.write('data: not JSON\n\n')],
  ['a dropped connection', (response) => response.destroy()],
])('a stream that meets %s ends with an error', async (_, spoil) => {
  let upstream
  raw().answerNext(({ event, response }) => {
    upstream = response
    event({ task: task() })
  })
  const events = client().stream(message('run'))
  await events.next()
  spoil(upstream)
  await expect(collect(events)).rejects.toMatchObject({ reason: 'upstream_failed' })
})

test('a task that the agent has forgotten is not found', async () => {
  const { id } = await client().send(message('run'))
  raw().answerNext(({ error }) => error({ code: -32001, message: 'No such task' }))
  await expect(client().getTask(id)).rejects.toMatchObject({ kind: 'TaskNotFoundError' })
})

test("a list whose pages never end is given up for the caller's own tasks", async () => {
  const own = world.client('retail/batch', 'retail/raw', { claims: { sub: 'endless' } })
  const sent = await Promise.all([1, 2, 3].map(() => own.send(message('run'))))
  raw().answerAlways(({ body: { method, params }, result }) => {
    const endless = { tasks: [task()], nextPageToken: randomUUID(), totalSize: 2 }
    result(method === 'GetTask' ? sent.find(({ id }) => id === params.id) : endless)
  })
  onTestFinished(() => raw().answerAlways())
  const before = raw().requests.length
  expect((await own.listTasks()).tasks).toEqual(expect.arrayContaining(sent))
  expect(raw().requests.length - before).toBe(20 + sent.length)
})

test.each(['application/json', 'text/event-stream'])('an answer in %s that never ends is cut off', async (type) => {
  const filler = Buffer.alloc(1024 * 1024, 'x')
  raw().answerNext(({ response }) => {
    response.writeHead(200, { 'content-type': type }).write(type === 'application/json' ? '{"result":"' : 'data: ')
    response.on('drain', () => response.write(filler)).write(filler)
  })
  await expect(collect(client().stream(message('run')))).rejects.toMatchObject({ reason: 'upstream_failed' })
  await expect.poll(() => raw().requests.at(-1).closed).toBe(true)
})

test("an agent's JSON-RPC error and its 64-bit numbers are relayed as they are", async () => {
  const error = { code: -32005, message: 'No PDFs', data: [{ hint: 'send text' }] }
  expect((await answered((reply) => reply.error(error))).json).toEqual({ jsonrpc: '2.0', id: 1, error })

  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, result: { task: task({ metadata: { serial: 'BIG' } }) } })
  const reply = await answered(({ json }) => json(body.replace('"BIG"', '9223372036854775807')))
  expect(reply.text).toContain('"serial":9223372036854775807')
})

test("an agent cannot set cookies or speak in the gateway's headers", async () => {
  const reply = await answered(({ response, result }) => {
    response.setHeader('set-cookie', 'from-the-agent=1')
    response.setHeader('hopward-reason', 'from-the-agent')
    response.setHeader('hopward-decision', 'from-the-agent')
    response.setHeader('a2a-extensions', 'https://extensions.test/one')
    result({ task: task() })
  })
  expect(reply.status).toBe(200)
  expect(JSON.stringify(reply.headers)).not.toContain('from-the-agent')
  expect(reply.headers['a2a-extensions']).toBe('https://extensions.test/one')
})

test('an agent that does not answer in time gives 504, and its call is closed', async () => {
  const reply = await world.caller('retail/batch').send('retail/helpdesk', message('ask', { text: 'hold' }))
  expect(reply).toMatchObject({ status: 504, reason: 'upstream_failed' })
  await expect.poll(() => world.agents['retail/helpdesk'].requests.at(-1).closed).toBe(true)
})

test('an agent that is down gives 502, without its address', async () => {
  await world.agents['retail/orders'].stop()
  const reply = await world.caller('retail/batch').send('retail/orders', message('track-order'))
  expect(reply).toMatchObject({ status: 502, reason: 'upstream_failed' })
  expect(reply.text).not.toContain('127.0.0.1')
})
