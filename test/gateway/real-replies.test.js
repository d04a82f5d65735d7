import { randomBytes } from 'node:crypto'
import { brotliCompressSync, createGzip, deflateSync, gzipSync } from 'node:zlib'
import { describe, expect, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { BOOKS, STATELESS, STOCK, useMcpWorld } from '../support/mcp-world.js'
import { message } from '../support/messages.js'
import { task } from '../support/raw-agent.js'

const world = useMcpWorld(STATELESS, (config) => {
  config.limits = { maxReplyBytes: 4 * 1024 * 1024 }
  config.upstreams[STOCK].url += '?project=shop'
  config.upstreams[STOCK].forwardQuery = ['read_only', 'project']
  config.upstreams[BOOKS].url += '?tools=read&tools=write'
  config.upstreams['retail/raw'].forwardQuery = ['region']
})
const raw = () => world.agents['retail/raw']
const kiosk = () => world.caller('retail/kiosk')
const send = () => kiosk().send('retail/raw', message('run'))
const answer = ({ id }, result) => JSON.stringify({ jsonrpc: '2.0', id, result })
const head = (encoding, type = 'application/json') => ({ 'content-type': type, 'content-encoding': encoding })
const readStock = { name: 'read-stock', arguments: { item: 'kettle' } }

test.each(['length', 'chunks', 'closing'])('a large reply is whole if its agent hangs up, ended by %s', async (end) => {
  // The gateway pauses after each 256 KiB, which here is around the last read.
  for (const size of [262_000, 263_000, 600_000]) {
    const made = task({ metadata: { filler: randomBytes(size / 2).toString('hex') } })
    raw().answerNext(({ body, response }) => {
      const text = answer(body, { task: made })
      if (end === 'closing') response.removeHeader('transfer-encoding')
      if (end === 'length') response.setHeader('content-length', text.length)
      response.writeHead(200, { 'content-type': 'application/json', connection: 'close' }).end(text)
    })
    expect((await send()).json.result.task.metadata).toEqual(made.metadata)
  }
})

describe('a compressed reply', () => {
  test.each([
    ['gzip', gzipSync, {}],
    ['GZIP', gzipSync, { connection: 'close' }],
    ['deflate', deflateSync, {}],
    ['br', brotliCompressSync, {}],
  ])('in %s is read, and its task has its owner', async (encoding, compress, more) => {
    const made = task({ metadata: { filler: randomBytes(encoding === 'br' ? 10 : 500_000).toString('hex') } })
    raw().answerNext(({ body, response }) =>
      response.writeHead(200, { ...head(encoding), ...more }).end(compress(answer(body, { task: made }))),
    )
    const reply = await send()
    expect(reply.json.result.task.metadata).toEqual(made.metadata)
    expect(reply.headers).not.toHaveProperty('content-encoding')
    raw().answerNext(({ result }) => result({ ...made, metadata: {} }))
    expect((await kiosk().rpc('retail/raw', 'GetTask', { id: made.id })).json.result.id).toBe(made.id)
  })

  test('with bytes after its end is read, and so is the next one', async () => {
    for (const padding of [Buffer.alloc(500_000), Buffer.alloc(0)]) {
      raw().answerNext(({ body, response }) =>
        response.writeHead(200, head('gzip')).end(Buffer.concat([gzipSync(answer(body, { task: task() })), padding])),
      )
      expect((await send()).json.result).toHaveProperty('task')
      await expect.poll(() => raw().requests.at(-1).closed).toBe(true)
    }
  })

  test('is filtered like any other', async () => {
    const tools = [{ name: 'read-stock' }, { name: 'unlisted' }]
    world.stock.answerNext((response, body) =>
      response.writeHead(200, head('gzip')).end(gzipSync(answer(body, { tools }))),
    )
    expect((await world.raw('retail/kiosk').post('tools/list')).message.result.tools).toEqual([tools[0]])
  })

  test('that is a stream gives each event as it comes', async () => {
    const gzip = createGzip()
    world.stock.answerNext((response) => gzip.pipe(response.writeHead(200, head('gzip', 'text/event-stream'))))
    gzip.write('data: {"jsonrpc":"2.0","method":"notifications/message"}\n\n')
    gzip.flush()
    const client = world.raw('retail/kiosk')
    const body = client.envelope('tools/call', readStock)
    const stream = await client.stream({ body })
    await expect.poll(() => stream.events.length).toBe(1)
    gzip.end(`data: ${answer(body, { content: [] })}\n\n`)
    await expect.poll(() => stream.ended).toBe(true)
    expect(JSON.parse(stream.events[1].data).result).toEqual({ content: [] })
  })

  test.each([
    ['swells past the limit', 'gzip', gzipSync(Buffer.alloc(8 * 1024 * 1024, ' ')), /maxReplyBytes/],
    ['is cut short', 'gzip', gzipSync('{"jsonrpc":"2.0","id":1,"result":{}}').subarray(0, -4), /not valid gzip/],
    ['is in an unknown coding', 'compress', Buffer.from('{}'), /Content-Encoding, compress/],
  ])('that %s is refused, with the cause', async (_, encoding, bytes, cause) => {
    raw().answerNext(({ response }) => response.writeHead(200, head(encoding)).end(bytes))
    const reply = await send()
    expect(reply.reason).toBe('upstream_failed')
    await expect.poll(async () => JSON.stringify(await world.audit.records())).toMatch(cause)
  })
})

describe('a redirect', () => {
  const redirect = (status, location) =>
    raw().answerNext(({ response }) => response.writeHead(status, { location }).end('moved'))
  const urlsOf = async (call) => {
    const before = raw().requests.length
    const { reason } = await call()
    return [
      reason,
      raw()
        .requests.slice(before)
        .map(({ url }) => url),
    ]
  }

  test.each([
    [307, () => '/rpc/'],
    [308, () => `${raw().origin}/rpc/`],
    [307, () => 'https://127.0.0.1/rpc/'],
  ])('%i that adds a slash is followed on the configured origin', async (status, location) => {
    redirect(status, location())
    expect(await urlsOf(send)).toEqual([undefined, ['/rpc', '/rpc/']])
    const [first, second] = raw().requests.slice(-2)
    expect(second.text).toBe(first.text)
  })

  test.each([
    [307, '/admin'],
    [307, '/rpc/x'],
    [307, '/rpc/?as=admin'],
    [307, 'http://elsewhere.test/rpc/'],
    [302, '/rpc/'],
    [303, '/rpc/'],
  ])('%i to %s is not followed', async (status, location) => {
    redirect(status, location)
    expect(await urlsOf(send)).toEqual(['upstream_failed', ['/rpc']])
  })

  test('to a server that hangs up is not sent again', async () => {
    redirect(307, '/rpc/')
    raw().answerNext(({ response }) => response.destroy())
    expect(await urlsOf(send)).toEqual(['upstream_failed', ['/rpc', '/rpc/']])
  })

  test('is followed once', async () => {
    redirect(307, '/rpc/')
    redirect(307, '/rpc')
    expect(await urlsOf(send)).toEqual(['upstream_failed', ['/rpc', '/rpc/']])
  })

  test('keeps the query of an MCP server', async () => {
    world.stock.answerNext((response) => response.writeHead(307, { location: '/mcp/?project=shop' }).end())
    const { message: reply } = await world.raw('retail/kiosk').post('tools/call', readStock)
    expect(reply.result.content).toHaveLength(1)
    expect(world.stock.last('tools/call').url).toBe('/mcp/?project=shop')
  })
})

describe('a query parameter', () => {
  const callTool = (query) => world.raw('retail/kiosk', { target: STOCK + query }).post('tools/call', readStock)
  const sendWith = (query) =>
    kiosk().request(`/agents/retail/raw/${query}`, { body: envelope('SendMessage', { message: message('run') }) })

  test.each([
    ['?read_only=true', '/mcp?project=shop&read_only=true'],
    ['?project=shop', '/mcp?project=shop'],
    ['?read_only=a;project=b&read_only=%26c', '/mcp?project=shop&read_only=a%3Bproject%3Db&read_only=%26c'],
  ])('%s goes on where the upstream takes it', async (query, url) => {
    expect((await callTool(query)).reason).toBeUndefined()
    expect(world.stock.last('tools/call').url).toBe(url)
  })

  test('goes on to an agent too', async () => {
    await sendWith('?region=north')
    expect(raw().requests.at(-1).url).toBe('/rpc?region=north')
  })

  test.each([
    [() => callTool('?features=docs'), /features.*forwardQuery/],
    [() => callTool('?project=bank'), /project.*another value/],
    [() => callTool('?read_only=%FF'), /read_only.*UTF-8/],
    [() => callTool('?access_token=secret'), /access_token/],
    [() => sendWith('?dry_run'), /dry_run.*forwardQuery/],
  ])('that would not go on stops the call (%#)', async (call, cause) => {
    const { text, record } = await world.expectRefusal('bad_request', call)
    expect(text).toMatch(cause)
    expect(JSON.stringify(record)).not.toContain('secret')
  })

  test('that the url repeats must come with all its values', async () => {
    await world.withPolicy(({ allow }) =>
      Object.assign(allow, { books: { from: 'retail/kiosk', to: BOOKS, crossTenant: true } }),
    )
    const list = (query) => world.raw('retail/kiosk', { target: BOOKS + query }).post('tools/list')
    await world.expectRefusal('bad_request', () => list('?tools=read'))
    expect((await list('?tools=write&tools=read')).reason).toBeUndefined()
  })

  test('does not stop a card', async () => {
    expect((await kiosk().request('/agents/retail/raw/.well-known/agent-card.json?fresh=1')).status).toBe(200)
  })
})
