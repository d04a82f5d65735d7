import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { connect as connectHttp2 } from 'node:http2'
import { connect as connectTcp } from 'node:net'
import { connect } from 'node:tls'
import { expect, onTestFinished, test, vi } from 'vitest'
import { issue } from '../../dist/cli/pki/authority.js'
import { FRAME, frame, PREFACE } from '../support/http2-frames.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const world = useWorld({ config: (config) => Object.assign(config, { limits: { headersTimeout: '3s' } }) })

/** All that the gateway answers to these bytes, until it hangs up. */
function exchange(bytes) {
  const socket = connect({ host: '127.0.0.1', port: world.config.listen.port, ca: world.authority.cert })
  let answer = ''
  socket.on('error', () => {}).on('data', (chunk) => (answer += chunk))
  socket.write(bytes)
  return new Promise((resolve) => socket.on('close', () => resolve(answer)))
}

const post = 'POST /agents/retail/raw/ HTTP/1.1\r\nHost: gateway.test\r\nX-Note: confidential\r\n'

test.concurrent.each([
  ['headers that are too large', 431, 'too_large', `${post}X-Big: ${'x'.repeat(66_000)}\r\n\r\n`],
  ['two lengths', 400, 'bad_request', `${post}Content-Length: 1\r\nContent-Length: 2\r\n\r\n`],
  ['no HTTP at all', 400, 'bad_request', 'confidential\r\n\r\n'],
  ['no Host', 400, 'bad_request', 'GET /confidential HTTP/1.1\r\n\r\n'],
  ['a Host that is no host', 400, 'bad_request', 'GET / HTTP/1.1\r\nHost: a b\r\nConnection: close\r\n\r\n'],
  ['an unknown expectation', 417, 'bad_request', `${post}Expect: confidential\r\n\r\n`],
  ['a wish for a tunnel', 405, 'bad_request', 'CONNECT elsewhere.test:443 HTTP/1.1\r\nHost: elsewhere.test\r\n\r\n'],
])('a request with %s is refused with %i, and has a record', async (_, status, reason, bytes) => {
  const answer = await exchange(bytes)
  expect(answer).toContain(`HTTP/1.1 ${status} `)
  const record = await world.audit.find(/hopward-decision: (\S+)/i.exec(answer)[1])
  expect(record).toMatchObject({ decision: 'deny', reason, status, caller: null, peer: '127.0.0.1' })
  expect(world.audit.text()).not.toContain('confidential')
  expect(world.requestCount()).toBe(0)
})

test('a connection gets one record for any amount of nonsense or for headers that never end, and none for silence', async () => {
  const before = world.audit.records().length
  await Promise.all([exchange('nonsense\r\n\r\n'.repeat(20_000)), exchange(post), exchange('')])
  await world.audit.find((await world.caller().send('retail/raw', message('run'))).decision)
  const added = world.audit.records().slice(before)
  expect(added.map(({ status }) => status).sort()).toEqual([400, 401, 408])
})

test.each([
  ['too many headers', 431, Object.fromEntries(Array.from({ length: 130 }, (_, at) => [`x-${at}`, 'x']))],
  ['an unknown expectation', 417, { expect: 'more' }],
])('an HTTP/2 request with %s has a record', async (_, status, headers) => {
  const session = connectHttp2(world.url, { ca: world.authority.cert, servername: '' })
  onTestFinished(() => session.destroy())
  const [answer] = await once(session.request({ ':path': '/agents/retail/raw/', ...headers }), 'response')
  expect(answer[':status']).toBe(status)
  expect(await world.audit.find(answer['hopward-decision'])).toMatchObject({ decision: 'deny', status })
  expect(world.requestCount()).toBe(0)
})

/** The records that `act` leaves, once there are this many and a later call has had its own. */
async function recordsOf(count, act) {
  const before = world.audit.records().length
  await act()
  await vi.waitUntil(() => world.audit.records().length >= before + count, { timeout: 20_000 })
  const { decision } = await world.caller().send('retail/raw', message('run'))
  await world.audit.find(decision)
  expect(world.requestCount()).toBe(0)
  return world.audit
    .records()
    .slice(before)
    .filter(({ id }) => id !== decision)
}

const closed = (emitter) => new Promise((resolve) => emitter.on('error', () => {}).once('close', resolve))
const headersOf = (count, bytes) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`x-${at}`, randomBytes(bytes / 2).toString('hex')]))

test.each([
  ['300 headers', 431, headersOf(300, 2)],
  ['140 KB of headers', 431, headersOf(14, 10_000)],
  ['300 KB of headers', 431, headersOf(30, 10_000)],
  ['one header of 140 KB', 400, headersOf(1, 140_000)],
  ['2,000 headers', 400, headersOf(2000, 2)],
])('an HTTP/2 request with %s, far past the limit, has one record', async (_, status, headers) => {
  const records = await recordsOf(1, async () => {
    const session = connectHttp2(world.url, { ca: world.authority.cert, servername: '', maxSendHeaderBlockLength: 1e6 })
    await once(
      session.on('error', () => {}),
      'remoteSettings',
    )
    await closed(session.request({ ':path': '/agents/retail/raw/', ...headers }).resume())
    session.destroy()
  })
  expect(records).toMatchObject([{ decision: 'deny', status, caller: null, peer: '127.0.0.1' }])
})

test('a flood of unreadable requests on one HTTP/2 connection has a record and an answer for each', async () => {
  const session = connectHttp2(world.url, { ca: world.authority.cert, servername: '' })
  onTestFinished(() => session.destroy())
  const refuse = async () => (await once(session.request({ expect: 'more' }), 'response'))[0]['hopward-decision']
  let ids
  const records = await recordsOf(300, async () => {
    ids = await Promise.all(Array.from({ length: 300 }, refuse))
  })
  expect(records.map(({ id }) => id).sort()).toEqual(ids.sort())
})

const address = () => ({ host: '127.0.0.1', port: world.config.listen.port })
const shake = (options) => closed(connect({ ...address(), ca: world.authority.cert, ...options }).resume())

test.each([
  [
    'a certificate chain that is too long',
    () => {
      const { cert, key } = issue(world.authority, { uris: ['spiffe://corp.test/confidential'] })
      return shake({ key, cert: cert + world.authority.cert.repeat(400) })
    },
  ],
  ['no cipher in common', () => shake({ maxVersion: 'TLSv1.2', ciphers: 'AES128-SHA' })],
  ['plain HTTP', () => closed(connectTcp(address()).end(`${post}\r\n`).resume())],
])('a TLS handshake that is refused for %s has one record', async (_, act) => {
  expect(await recordsOf(1, act)).toMatchObject([
    { decision: 'deny', binding: 'TLS', peer: '127.0.0.1', detail: expect.stringContaining('ERR_SSL_') },
  ])
  expect(world.audit.text()).not.toContain('confidential')
})

test('a probe that sends nothing, a client that distrusts the gateway and an unused HTTP/2 session leave no record', async () => {
  const unused = async () => {
    const session = connectHttp2(world.url, { ca: world.authority.cert, servername: '' })
    await once(session, 'remoteSettings')
    session.close()
    await closed(session)
  }
  const probe = () => closed(connectTcp(address()).end().resume())
  expect(await recordsOf(0, () => Promise.all([probe(), shake({ ca: undefined }), unused()]))).toEqual([])
})

test('a sound HTTP/2 request that crosses a GOAWAY leaves no record', async () => {
  const path = '/.well-known/jwks.json'
  const fields = Buffer.from([0x82, 0x87, 4, path.length, ...Buffer.from(path), 1, 6, ...Buffer.from('a.test')])
  const [request, goAway] = [frame(FRAME.headers, 5, 1, fields), frame(FRAME.goaway, 0, 0, Buffer.alloc(8))]
  const raw = (frames) => {
    const socket = connect({ ...address(), ca: world.authority.cert, ALPNProtocols: ['h2'] })
    socket.end(Buffer.concat([PREFACE, ...frames]))
    return closed(socket.resume())
  }
  const hasty = async () => {
    const session = connectHttp2(world.url, { ca: world.authority.cert, servername: '' })
    await once(session, 'remoteSettings')
    session
      .request({ ':path': path })
      .on('error', () => {})
      .resume()
    session.close()
    await closed(session)
  }
  expect(await recordsOf(0, () => Promise.all([hasty(), raw([request, goAway]), raw([goAway, request])]))).toEqual([])
})

const forged = (claims) =>
  [{ alg: 'ES256' }, claims, 'signature']
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.')

async function recordOf(name, token) {
  const call = () => world.caller(name, { token }).send('retail/raw', message('run'))
  return (await world.expectRefusal('unauthenticated', call)).record
}

test('a caller whose token fails is named by its certificate, and by what the token claims', async () => {
  const token = forged({ client_id: 'shop', sub: 'user-7', email: 'confidential' })
  const record = await recordOf('retail/orders', token)
  expect(record).toMatchObject({
    status: 401,
    caller: null,
    spiffeId: world.policy.agents['retail/orders'].identity.spiffe,
    unverified: { client: 'shop', subject: 'user-7' },
  })
  expect(record).not.toHaveProperty('subject')
  for (const secret of ['confidential', token]) expect(world.audit.text()).not.toContain(secret)
})

test("a failed token's claims are cut short and cleaned, and an opaque one shows nothing", async () => {
  const { unverified } = await recordOf(undefined, forged({ azp: 'x'.repeat(9000), sub: 'a\u001b\u202e\ud800' }))
  expect(unverified).toEqual({ client: 'x'.repeat(128), subject: 'a\uFFFD\uFFFD\uFFFD' })
  for (const token of ['opaque', forged({ sub: { not: 'text' } })]) {
    expect(await recordOf(undefined, token)).not.toHaveProperty('unverified')
  }
})

// Last, since it uses up this address's records and stops the gateway.
test('a flood of connections is capped and counted, and stopping adds no record for busy HTTP/2 clients', async () => {
  const before = world.audit.records().length
  const refused = () => world.gateway.metric('hopward_decisions_total', { target: 'unknown', reason: 'bad_request' })
  const counted = (await refused()) || 0
  for (let batch = 0; batch < 10; batch++)
    await Promise.all(Array.from({ length: 20 }, () => closed(connectTcp(address()).end('GET /').resume())))
  const summary = /hopward-decision: (\S+)/i.exec(await exchange('nonsense\r\n\r\n'))[1]
  expect(await refused()).toBe(counted + 201)

  const ask = (session) => session.request({ ':path': '/.well-known/jwks.json' }).resume()
  const sessions = Array.from({ length: 8 }, () =>
    connectHttp2(world.url, { ca: world.authority.cert, servername: '' }).on('error', () => {}),
  )
  await Promise.all(sessions.map((session) => closed(ask(session))))
  const busy = sessions.flatMap((session) =>
    Array.from({ length: 4 }, async () => {
      while (!session.closed && !session.destroyed) await closed(ask(session))
    }),
  )
  await Promise.all([world.gateway.stop('SIGTERM'), ...busy])

  const added = world.audit.records().slice(before)
  expect(added.filter(({ count }) => !count).length).toBeLessThanOrEqual(60)
  expect(added.reduce((sum, { count = 1 }) => sum + count, 0)).toBe(201)
  expect(added.find(({ id }) => id === summary)).toMatchObject({
    peer: '127.0.0.1',
    detail: expect.stringMatching(/By cause, .*not valid HTTP.*: 1\. By address, 127\.0\.0\.1: \d+$/),
  })
  expect(world.requestCount()).toBe(0)
})
