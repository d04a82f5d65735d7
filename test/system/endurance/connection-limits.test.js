// The rows of the table of limits in docs/configuration.md that close a connection or keep it open.
import { once } from 'node:events'
import { connect as connectHttp2 } from 'node:http2'
import { connect } from 'node:tls'
import { describe, expect, onTestFinished, test } from 'vitest'
import { envelope } from '../../support/caller.js'
import { FRAME, frame, PREFACE } from '../../support/http2-frames.js'
import { message } from '../../support/messages.js'
import { task } from '../../support/raw-agent.js'
import { useWorld } from '../../support/world.js'
import { onlyRawAgent } from './mixed-load.js'
import { AGENT, PATH } from './protocols.js'

const worldWith = (limits) => useWorld({ policy: onlyRawAgent, config: (config) => Object.assign(config, { limits }) })

const END_STREAM_AND_HEADERS = 5
/** GET https://a/, in HPACK. */
const GET = Buffer.from([0x82, 0x87, 0x84, 0x01, 0x01, 0x61])
const WHOLE_REQUEST = Buffer.concat([PREFACE, frame(FRAME.headers, END_STREAM_AND_HEADERS, 1, GET)])

async function expectClosedAfter(world, protocol, bytes, expect) {
  const socket = connect({
    host: '127.0.0.1',
    port: world.config.listen.port,
    ca: world.authority.cert,
    ALPNProtocols: [protocol],
  })
  try {
    await once(socket, 'secureConnect')
    socket
      .on('error', () => {})
      .resume()
      .write(bytes)
    await expect.poll(() => socket.closed, { timeout: 10_000 }).toBe(true)
  } finally {
    socket.destroy()
  }
}

describe('headersTimeout closes a connection', () => {
  const world = worldWith({ headersTimeout: '500ms' })

  test.concurrent.for([
    ['http/1.1', 'that says nothing', ''],
    ['h2', 'that says nothing', ''],
    ['h2', 'whose first headers never end', Buffer.concat([PREFACE, frame(FRAME.headers, 0, 1, GET)])],
  ])('in %s %s', ([protocol, , bytes], { expect }) => expectClosedAfter(world, protocol, bytes, expect))
})

describe('idleTimeout', () => {
  const world = worldWith({ idleTimeout: '300ms', keepAliveInterval: '100ms' })

  test.concurrent.for([
    ['http/1.1', 'after a request', 'GET /.well-known/jwks.json HTTP/1.1\r\nHost: a\r\n\r\n'],
    ['h2', 'after a request', WHOLE_REQUEST],
    ['h2', 'that is stuck in its headers', Buffer.concat([WHOLE_REQUEST, frame(FRAME.headers, 0, 3, GET)])],
  ])('closes a connection in %s %s', ([protocol, , bytes], { expect }) =>
    expectClosedAfter(world, protocol, bytes, expect),
  )

  test('spares a quiet HTTP/2 stream, which gets pings and comments', async () => {
    world.agents[AGENT].answerNext(({ event }) => event({ task: task() }))
    const session = connectHttp2(world.url, world.caller('retail/kiosk').tls)
    onTestFinished(() => session.destroy())
    const seen = { pings: 0, comments: 0 }
    session.on('ping', () => seen.pings++)
    const stream = session.request({
      ':method': 'POST',
      ':path': PATH,
      'a2a-version': '1.0',
      'content-type': 'application/json',
    })
    stream.setEncoding('utf8').on('data', (text) => text.startsWith(':') && seen.comments++)
    stream.end(envelope('SendStreamingMessage', { message: message('run') }))
    await expect.poll(() => Math.min(seen.pings, seen.comments)).toBeGreaterThan(6)
    expect(session.closed).toBe(false)
  })
})
