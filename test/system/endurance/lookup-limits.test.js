// The rows of the table of limits in docs/configuration.md that bound the gateway's own calls.
import { createServer } from 'node:http'
import { connect } from 'node:http2'
import { createServer as createTcpServer } from 'node:net'
import { text } from 'node:stream/consumers'
import { afterAll, expect, onTestFinished, test } from 'vitest'
import { agentCard } from '../../support/agent-card.js'
import { service } from '../../support/company.js'
import { listen } from '../../support/loopback.js'
import { startRawAgent } from '../../support/raw-agent.js'
import { useWorld } from '../../support/world.js'
import { onlyRawAgent, sendBody } from './mixed-load.js'
import { callerOver, PROTOCOLS } from './protocols.js'

const MAX_FETCHED = 4 * 1024 * 1024
const questions = []
let answer = (response) => questions.push(response)
const introspection = createServer((_, response) => answer(response))
const mute = createTcpServer((socket) => socket.on('error', () => {}).resume())
afterAll(() => mute.close())

const cardOf = (size) => ({
  start: startRawAgent,
  wholeCard(url) {
    const card = agentCard({ name: 'sized', url, skills: ['run'], description: '' })
    return { ...card, description: 'x'.repeat(size - JSON.stringify(card).length) }
  },
})

const world = useWorld({
  policy(policy) {
    onlyRawAgent(policy)
    for (const name of ['retail/fits', 'retail/over', 'retail/mute']) policy.agents[name] = service(name, { run: {} })
  },
  agents: {
    'retail/fits': cardOf(MAX_FETCHED),
    'retail/over': cardOf(MAX_FETCHED + 1),
    'retail/mute': { start: startRawAgent },
  },
  async config({ issuers, upstreams }, world) {
    world.issuers.introspection = await listen(introspection)
    issuers.corp.introspection = {
      url: world.issuers.introspection.origin,
      clientId: 'gateway',
      clientSecret: 'unused',
      cacheFor: '5m',
    }
    issuers.lab.refreshKeys = '1s'
    const cardUrl = `${world.agents['retail/mute'].origin}/.well-known/agent-card.json`
    upstreams['retail/mute'] = { url: `https://127.0.0.1:${(await listen(mute)).port}/rpc`, cardUrl }
  },
})

test('a card may be 4 MiB', async () => {
  const kiosk = world.caller('retail/kiosk')
  expect((await kiosk.card('retail/fits')).status).toBe(200)
  expect((await kiosk.card('retail/over')).reason).toBe('upstream_failed')
})

test('a JWKS over 4 MiB is not used, and the last good one is kept', async () => {
  const { lab } = world.issuers
  const known = await callerOver('HTTP/1.1', world, 'retail/batch')
  expect((await known.post(sendBody())).status).toBe(200)
  lab.jwks = { keys: [], filler: 'x'.repeat(MAX_FETCHED) }
  const issuerUp = async () => {
    expect((await known.post(sendBody())).status).toBe(200)
    return world.gateway.metric('hopward_issuer_up', { issuer: 'lab' })
  }
  await expect.poll(issuerUp, { interval: 100 }).toBe(0)
  expect((await known.post(sendBody())).status).toBe(200)
})

test.each(PROTOCOLS)('over %s, the 65th introspection waits for its turn', async (protocol) => {
  const caller = await callerOver(protocol, world)
  const ask = (at) => caller.post(sendBody(), { headers: { authorization: `Bearer opaque-${protocol}-${at}` } })
  const waiting = Array.from({ length: 65 }, (_, at) => ask(at))
  for (const count of [64, 1]) {
    await expect.poll(() => questions.length).toBe(count)
    for (const response of questions.splice(0)) response.end('{"active":false}')
  }
  expect(new Set((await Promise.all(waiting)).map(({ status }) => status))).toEqual(new Set([401]))
})

test('past 800 waiting introspections, whoever has most gets 503, and no junk pushes out a good answer', async () => {
  const { tls } = world.caller()
  const sessions = [0, 1, 2, 3].map(() => connect(world.url, tls))
  onTestFinished(() => {
    for (const session of sessions) session.destroy()
  })
  const head = { ':method': 'POST', ':path': '/agents/retail/raw/', 'content-type': 'application/json' }
  const ask = (at, token) =>
    new Promise((resolve) => {
      const stream = sessions[at].request({ ...head, 'a2a-version': '1.0', authorization: `Bearer ${token}` })
      stream.on('response', (headers) => resolve(headers[':status'])).on('error', resolve)
      stream.resume().end(sendBody())
    })
  const junk = Array.from({ length: 64 + 801 }, (_, at) => ask(at % 3, `junk-${at}`))
  expect(await Promise.race(junk)).toBe(503)
  const honest = ask(3, 'good')
  await ask(3, 'hopward_misplaced')

  const exp = Math.floor(Date.now() / 1000) + 600
  const accepted = { active: true, aud: world.url, client_id: 'stranger', exp }
  let askedAboutGood = 0
  answer = async (response) => {
    const isGood = (await text(response.req)).startsWith('token=good')
    if (isGood) askedAboutGood++
    response.end(JSON.stringify(isGood ? accepted : { active: false }))
  }
  for (const response of questions.splice(0)) answer(response)
  // The token is verified, and the policy knows nobody by it.
  const status = await honest
  expect(status).not.toBe(503)
  expect((await Promise.all(junk)).filter((one) => one === 503)).toHaveLength(2)

  for (let round = 0; round < 26; round++) {
    await Promise.all(Array.from({ length: 800 }, (_, at) => ask(at % 3, `junk-${round}-${at}`)))
  }
  expect(await ask(3, 'good')).toBe(status)
  expect(askedAboutGood).toBe(1)
}, 120_000)

test('an agent that never finishes connecting gives 502', async () => {
  const send = async (protocol) =>
    (await callerOver(protocol, world, 'retail/kiosk')).post(sendBody(), { path: '/agents/retail/mute/' })
  for (const reply of await Promise.all(PROTOCOLS.map(send)))
    expect(reply).toMatchObject({ status: 502, reason: 'upstream_failed' })
})
