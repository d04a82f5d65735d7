import { connect } from 'node:http2'
import { beforeEach, expect, onTestFinished, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'
import { withHeldIssuer } from './held-issuer.js'

const SLOTS = 64
const world = useWorld(withHeldIssuer)
const issuer = () => world.issuers.held

// The issuer's answers are held for as long as this machine takes to set a scene, which may be over the gateway's limits.
beforeEach(async () => {
  await world.gateway.setPatient(true)
  return () => world.gateway.setPatient(false)
})

/** One HTTP/2 connection. By default all come from one address, as they do behind a proxy. */
function connection(name, localAddress = '127.0.0.1') {
  const session = connect(world.url, { ...world.caller(name).tls, localAddress, family: 4 })
  onTestFinished(() => session.destroy())
  const headers = { ':method': 'POST', ':path': '/agents/retail/raw/', 'content-type': 'application/json' }
  const send = (token) =>
    new Promise((resolve) => {
      const stream = session.request({ ...headers, 'a2a-version': '1.0', authorization: `Bearer ${token}` })
      stream.on('response', (head) => resolve(head[':status'])).on('error', resolve)
      stream.resume().end(envelope('SendMessage', { message: message('run') }))
    })
  return {
    session,
    send,
    sendMany: (prefix, length) => Promise.all(Array.from({ length }, (_, at) => send(`${prefix}-${at}`))),
    /** A token that is refused without the issuer comes back after those before it have joined the queue. */
    arrived: () => send('hopward_misplaced'),
  }
}

function hold() {
  Object.assign(issuer(), { holding: true, asked: [] })
  onTestFinished(() => issuer().release())
}

/** Frees one slot at a time, and gives the tokens that were asked about in them. */
async function nextAsked(count) {
  const before = issuer().asked.length
  for (let at = 1; at <= count; at++) {
    issuer().held.shift()()
    await expect.poll(() => issuer().asked.length, { interval: 5 }).toBe(before + at)
  }
  return issuer().asked.slice(before)
}

async function fillSlots(junk, prefix, count) {
  hold()
  const statuses = junk.sendMany(prefix, count)
  await expect.poll(() => issuer().asked.length).toBe(SLOTS)
  await junk.arrived()
  return { statuses }
}

test('200 new tokens at once all work, and the issuer is asked 64 at a time', async () => {
  const { statuses } = await fillSlots(connection(), 'good-burst', 200)
  expect(issuer().asked).toHaveLength(SLOTS)
  issuer().release()
  expect(
    [...new Set(await statuses)],
    world.audit
      .text()
      .match(/"detail":"[^"]*/g)
      ?.join(),
  ).toEqual([200])
})

test("a new token does not wait behind a stranger's junk from the same address", async () => {
  const { statuses } = await fillSlots(connection(), 'junk-one', 90)
  const honest = connection()
  const status = honest.send('good-new')
  await honest.arrived()
  expect(await nextAsked(2)).toContain('good-new')
  issuer().release()
  expect(await status).toBe(200)
  // Junk that is still under way would take the next test's slots.
  await statuses
})

test.each([
  ['a certificate', 'good-certified', async () => connection('retail/kiosk')],
  [
    'a connection with a good record',
    'good-recorded',
    async () => {
      const honest = connection()
      await honest.send('good-earlier')
      return honest
    },
  ],
  [
    'a token that was accepted before',
    'good-again',
    async () => {
      await connection().send('good-again')
      await world.advanceClock(30_000)
      return connection()
    },
  ],
])('%s gets its turn ahead of junk on many connections and addresses', async (_, token, open) => {
  const honest = await open()
  await fillSlots(connection(), `junk-${token}`, SLOTS)
  for (let at = 0; at < 6; at++) {
    const junk = connection(undefined, `127.0.0.${1 + Math.max(at - 2, 0)}`)
    void junk.send(`junk-${token}-alone-${at}`)
    await junk.arrived()
  }
  void honest.send(token)
  await honest.arrived()
  expect(await nextAsked(2)).toContain(token)
  const left = SLOTS + 7
  issuer().release()
  await expect.poll(() => issuer().asked.length).toBe(left)
})

test('the issuer is not asked for a caller that has hung up', async () => {
  const junk = connection()
  await fillSlots(junk, 'junk-gone', 80)
  junk.session.destroy()
  const honest = connection()
  await honest.arrived()
  issuer().release()
  expect(await honest.send('good-after')).toBe(200)
  expect(issuer().asked.slice(SLOTS)).toEqual(['good-after'])
})

test('a question is asked again if the issuer drops its connection', async () => {
  issuer().resetOnce.add('good-reset')
  expect(await connection().send('good-reset')).toBe(200)
})
