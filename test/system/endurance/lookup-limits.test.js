// The rows of the table of limits in docs/configuration.md that bound the gateway's own calls.
import { createServer } from 'node:http'
import { createServer as createTcpServer } from 'node:net'
import { afterAll, expect, test } from 'vitest'
import { agentCard } from '../../support/agent-card.js'
import { service } from '../../support/company.js'
import { listen } from '../../support/loopback.js'
import { startRawAgent } from '../../support/raw-agent.js'
import { useWorld } from '../../support/world.js'
import { onlyRawAgent, sendBody } from './mixed-load.js'
import { callerOver, PROTOCOLS } from './protocols.js'

const MAX_FETCHED = 4 * 1024 * 1024
const questions = []
const introspection = createServer((_, response) => questions.push(response))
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

test.each(PROTOCOLS)('over %s, the 65th introspection under way gets 503', async (protocol) => {
  const caller = await callerOver(protocol, world)
  const ask = (at) => caller.post(sendBody(), { headers: { authorization: `Bearer opaque-${protocol}-${at}` } })
  const waiting = Array.from({ length: 64 }, (_, at) => ask(at))
  await expect.poll(() => questions.length).toBe(64)
  await world.expectRefusal('unavailable', () => ask(64))
  expect(questions).toHaveLength(64)
  for (const response of questions.splice(0)) response.end('{"active":false}')
  expect(new Set((await Promise.all(waiting)).map(({ status }) => status))).toEqual(new Set([401]))
})

test('an agent that never finishes connecting gives 502', async () => {
  const send = async (protocol) =>
    (await callerOver(protocol, world, 'retail/kiosk')).post(sendBody(), { path: '/agents/retail/mute/' })
  for (const reply of await Promise.all(PROTOCOLS.map(send)))
    expect(reply).toMatchObject({ status: 502, reason: 'upstream_failed' })
})
