import { once } from 'node:events'
import { connect as connectHttp2 } from 'node:http2'
import { connect as connectTcp } from 'node:net'
import { text as readText } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect } from 'node:tls'
import { describe, expect, onTestFinished, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { collect, message } from '../support/messages.js'
import { task } from '../support/raw-agent.js'
import { useWorld } from '../support/world.js'

const world = useWorld({
  config(config) {
    config.limits = { maxBodyBytes: 4096, keepAliveInterval: '100ms', bodyTimeout: '1s', headersTimeout: '1s' }
  },
})
const raw = () => world.agents['retail/raw']
const kiosk = () => world.caller('retail/kiosk')
const openStream = () =>
  kiosk().open('/agents/retail/raw/', { body: envelope('SendStreamingMessage', { message: message('run') }) })

describe('a stream', () => {
  test('is still kept alive after the clock is stepped back', async () => {
    raw().answerNext(({ event }) => event({ task: task() }))
    const response = await openStream()
    onTestFinished(() => world.gateway.setClockStep(0))
    let text = ''
    response.setEncoding('utf8').on('data', (chunk) => {
      text += chunk
    })
    await expect.poll(() => text).toContain('data:')
    await world.gateway.setClockStep(-600_000)
    text = ''
    await expect.poll(() => text.match(/^:/gm)?.length).toBeGreaterThan(2)
    response.destroy()
  })

  test('tells proxies not to buffer it, and is kept alive with comments while quiet', async () => {
    raw().answerNext(({ event }) => event({ task: task() }))
    const response = await openStream()
    let text = ''
    response.setEncoding('utf8').on('data', (chunk) => {
      text += chunk
    })
    expect(response.headers).toMatchObject({
      'content-type': expect.stringContaining('text/event-stream'),
      'x-accel-buffering': 'no',
    })
    expect(response.headers['cache-control']).toMatch(/no-cache|no-store/)
    await expect.poll(() => text.match(/^:/gm)?.length).toBeGreaterThanOrEqual(3)
    expect(text.match(/^data:/gm)).toHaveLength(1)
    response.destroy()
  })

  test('is read whatever its line ends and however its bytes are split', async () => {
    const first = task({ metadata: { note: '倉庫 🧾' } })
    const status = { state: 'TASK_STATE_COMPLETED' }
    raw().answerNext(async ({ body, response, event }) => {
      response.writeHead(200, { 'content-type': 'Text/Event-Stream; charset=utf-8' })
      const lines = JSON.stringify({ jsonrpc: '2.0', id: body.id, result: { task: first } }, null, 1).split('\n')
      const bytes = Buffer.from(`: ping\r\n\r\n${lines.map((line) => `data: ${line}\r\n`).join('')}\r\n`)
      const insideACharacter = bytes.indexOf('🧾') + 2
      response.write(bytes.subarray(0, insideACharacter))
      await sleep(150)
      response.write(bytes.subarray(insideACharacter))
      event({ statusUpdate: { taskId: first.id, contextId: first.contextId, status } }, '\r\n\r\n')
      response.end()
    })
    const events = await collect(world.client('retail/kiosk', 'retail/raw').stream(message('run')))
    expect(events).toMatchObject([{ task: first }, { statusUpdate: { status } }])
  })

  test('slows the agent down while the caller does not read, and loses nothing', async () => {
    const total = 1000
    const first = task()
    const artifact = { artifactId: 'a', parts: [{ text: 'x'.repeat(64 * 1024) }] }
    let written = 0
    raw().answerNext(async ({ event, response }) => {
      event({ task: first })
      for (; written < total; written++) {
        const update = { taskId: first.id, contextId: first.contextId, artifact, metadata: { index: written } }
        if (!event({ artifactUpdate: update })) await once(response, 'drain')
      }
      response.end()
    })
    const response = await openStream()

    let before
    do {
      before = written
      await sleep(400)
    } while (written !== before)
    expect(written).toBeLessThan(total / 2)

    const indexes = [...(await readText(response)).matchAll(/"index":(\d+)/g)].map((match) => Number(match[1]))
    expect(indexes).toEqual(Array.from({ length: total }, (_, index) => index))
  })
})

test('a caller that leaves before the answer to a poll closes the call to the agent', async () => {
  const { id } = (await kiosk().send('retail/raw', message('run'))).json.result.task
  const leave = new AbortController()
  raw().answerNext(() => leave.abort())
  await expect(kiosk().rpc('retail/raw', 'GetTask', { id }, { signal: leave.signal })).rejects.toThrow('aborted')
  await expect.poll(() => raw().requests.at(-1).closed).toBe(true)
})

test('a body without a stated length is counted as it arrives', async () => {
  const large = message('run', { text: 'x'.repeat(5000) })
  const headers = { 'transfer-encoding': 'chunked' }
  await world.expectRefusal('too_large', () => kiosk().send('retail/raw', large, { headers }))
})

test.each([50, 800])(
  'over HTTP/2, a caller refused in mid-body can read why %i ms later, and is then reset',
  async (ms) => {
    const session = connectHttp2(world.url, { ...kiosk().tls, settings: { initialWindowSize: 0 } })
    onTestFinished(() => session.destroy())
    await once(session, 'localSettings')
    const usual = { 'a2a-version': '1.0', 'content-type': 'application/json' }
    const stream = session.request({ ':method': 'POST', ':path': '/agents/retail/raw/', ...usual })
    const [chunks, reached] = [[], world.requestCount()]
    stream.on('data', (chunk) => chunks.push(chunk)).write('x'.repeat(5000))
    const [headers] = await once(stream, 'response')
    await sleep(ms)
    session.settings({ initialWindowSize: 65_535 })
    await expect.poll(() => stream.closed).toBe(true)
    expect([headers[':status'], chunks.join('')]).toEqual([413, expect.stringContaining('The body is over')])
    expect(world.requestCount()).toBe(reached)
  },
)

test('over HTTP/2, a refused upload whose caller never reads is reset', async () => {
  const session = connectHttp2(world.url, { ...kiosk().tls, settings: { initialWindowSize: 0 } })
  onTestFinished(() => session.destroy())
  await once(session, 'localSettings')
  const stream = session.request({ ':method': 'POST', ':path': '/agents/retail/raw/', authorization: 'Bearer bad' })
  stream.on('error', () => {}).write('{')
  expect((await once(stream, 'response'))[0][':status']).toBe(401)
  await expect.poll(() => stream.closed).toBe(true)
})

describe('a connection is ended, with nothing sent to an agent', () => {
  const body = envelope('SendMessage', { message: message('run') })
  const post =
    'POST /agents/retail/raw/ HTTP/1.1\r\nHost: 127.0.0.1\r\nA2A-Version: 1.0\r\nContent-Type: application/json\r\n'
  const rest = `Content-Length: ${body.length}\r\n\r\n${body}`

  /** Writes these bytes as the kiosk, and gives whatever comes back before the gateway hangs up. */
  async function exchange(bytes) {
    const socket = connect({ host: '127.0.0.1', port: world.config.listen.port, ...kiosk().tls })
    let text = ''
    socket.on('data', (chunk) => {
      text += chunk
    })
    socket.on('error', () => {}).write(bytes)
    await new Promise((resolve) => socket.on('close', resolve))
    return text
  }

  test('except for the sound request that the others spoil', async () => {
    expect(await exchange(`${post}Connection: close\r\n${rest}`)).toMatch(/^HTTP\/1.1 200/)
  })

  test.concurrent.each([
    ['when its headers never end', post],
    ['when its body never ends', `${post}${rest.slice(0, -5)}`],
    ['when it has two lengths', `${post}Content-Length: 2\r\n${rest}`],
    ['when it has a length and is chunked', `${post}Transfer-Encoding: chunked\r\n${rest}`],
    ['when it has two hosts', `${post}Host: elsewhere.test\r\nConnection: close\r\n${rest}`],
    ['when it asks for a tunnel', 'CONNECT elsewhere.test:443 HTTP/1.1\r\nHost: elsewhere.test\r\n\r\n'],
  ])('%s', async (_, bytes) => {
    const before = world.requestCount()
    expect(await exchange(bytes)).toMatch(/^$|^HTTP\/1.1 4/)
    expect(world.requestCount()).toBe(before)
  })

  test.concurrent.each([
    ['when it never starts TLS', ''],
    ['when it speaks plain HTTP', `${post}${rest}`],
  ])('%s', async (_, bytes) => {
    const socket = connectTcp(world.config.listen.port, '127.0.0.1')
    socket.on('error', () => {}).write(bytes)
    await new Promise((resolve) => socket.resume().on('close', resolve))
    expect((await world.gateway.admin('/healthz')).status).toBe(200)
  })
})

test('a connection whose TLS handshake is late is closed, so no request can follow', async () => {
  const tcp = connectTcp(world.config.listen.port, '127.0.0.1').on('error', () => {})
  await once(tcp, 'connect')
  // Opened later and given the same time, so its end shows that the first one's time is up.
  await once(
    connectHttp2(world.url, kiosk().tls).on('error', () => {}),
    'close',
  )
  const before = world.requestCount()
  const late = new Promise((resolve, reject) => {
    if (tcp.destroyed) return reject(new Error('closed'))
    const socket = connect({ host: '127.0.0.1', socket: tcp, ...kiosk().tls })
    socket
      .on('error', reject)
      .on('close', () => reject(new Error('closed')))
      .on('secureConnect', resolve)
  })
  await expect(late).rejects.toThrow(/closed|disconnected|ECONNRESET|EPIPE/)
  expect(world.requestCount()).toBe(before)
})
