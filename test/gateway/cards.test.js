import { describe, expect, test } from 'vitest'
import { reservePort } from '../support/loopback.js'
import { message, skillsOf } from '../support/messages.js'
import { startRawAgent } from '../support/raw-agent.js'
import { startSdkAgent } from '../support/sdk-agent.js'
import { useWorld } from '../support/world.js'

const inside = 'http://inventory.cluster.test'
const boastfulCard = {
  name: 'Lager 倉庫',
  url: `${inside}/v03`,
  supportedInterfaces: [
    { url: `${inside}/a2a`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' },
    { url: `${inside}/ws`, protocolBinding: 'WEBSOCKET', protocolVersion: '1.0' },
  ],
  securitySchemes: { agentsOwnKey: { apiKeySecurityScheme: { location: 'header', name: 'x-key' } } },
  securityRequirements: [{ schemes: { agentsOwnKey: { list: [] } } }],
  signatures: [{ protected: 'e30', signature: 'the-agents-signature' }],
  debugConsole: `${inside}/console`,
}

let latePort
const world = useWorld({
  policy({ agents }) {
    agents['retail/helpdesk'].public = true
  },
  agents: {
    'retail/inventory': { start: startRawAgent, skills: ['check-stock', 'reserve', 'debug'], card: boastfulCard },
    'retail/raw': { cardPath: '/cards/raw.json' },
  },
  async config({ upstreams }, { agents }) {
    upstreams['retail/raw'].cardUrl = `${agents['retail/raw'].origin}/cards/raw.json`
    latePort = await reservePort()
    upstreams['retail/helpdesk'].url = `http://127.0.0.1:${latePort}/a2a`
  },
})

describe('the public card', () => {
  const fetchCard = (options) => world.caller().card('retail/inventory', options)
  // Two signatures of one card need not be the same bytes.
  const content = ({ json }) => ({ ...json, signatures: json.signatures.length })

  test("keeps the agent's description of itself, and lists only public skills", async () => {
    const { json: card, headers } = await fetchCard()
    expect(headers['content-type']).toMatch(/^application\/json/)
    expect(card).toMatchObject({
      name: 'Lager 倉庫',
      version: '1.2.3',
      capabilities: { streaming: true, extendedAgentCard: true },
      skills: [{ id: 'check-stock', description: 'Does check-stock' }],
    })
  })

  test('is the same for a caller that may do more', async () => {
    expect(content(await world.caller('retail/storefront').card('retail/inventory'))).toEqual(
      content(await fetchCard()),
    )
  })

  test('offers only the guarded address, whatever the request or the agent claims', async () => {
    const headers = {
      'x-forwarded-host': 'elsewhere.test',
      'x-forwarded-proto': 'http',
      forwarded: 'host=elsewhere.test',
    }
    const { json: card, text } = await fetchCard({ headers })
    expect(card.supportedInterfaces).toEqual([
      { url: `${world.url}/agents/retail/inventory/`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' },
    ])
    expect(text).not.toMatch(/cluster\.test|elsewhere\.test/)
  })

  test("states the gateway's security schemes and scopes, and none of the agent's", async () => {
    const { json: card, text } = await fetchCard()
    const schemes = Object.values(card.securitySchemes)
    expect(schemes).toContainEqual({ mtlsSecurityScheme: expect.anything() })
    expect(JSON.stringify(schemes)).toContain(world.issuers.corp.url)
    for (const requirement of card.securityRequirements) {
      expect(Object.keys(card.securitySchemes)).toEqual(expect.arrayContaining(Object.keys(requirement.schemes)))
    }
    expect(JSON.stringify(card.skills[0].securityRequirements)).toContain('inventory:read')
    expect(text).not.toMatch(/agentsOwnKey|the-agents-signature|inventory:write/)
  })

  test('can be cached and revalidated', async () => {
    const { headers } = await fetchCard()
    expect(headers['cache-control']).toMatch(/max-age=[1-9]/)
    expect(headers['cache-control']).not.toMatch(/private|no-store/)
    expect(await fetchCard({ headers: { 'if-none-match': headers.etag } })).toMatchObject({ status: 304, text: '' })
    expect((await fetchCard({ headers: { 'if-none-match': '"another"' } })).status).toBe(200)
  })

  test('is also at the older address', async () => {
    const older = await world.caller().request('/agents/retail/inventory/.well-known/agent.json')
    expect(content(older)).toEqual(content(await fetchCard()))
  })
})

describe("a private agent's card", () => {
  const visible = ({ status, text, headers }) => ({ status, text, challenge: headers['www-authenticate'] })

  test.each([
    ['without credentials', undefined, 'unauthenticated'],
    ['that no rule lets in', 'acme/buyer', 'not_found'],
  ])('looks like no agent at all to a caller %s', async (_, name, reason) => {
    const hidden = await world.expectRefusal(reason, () => world.caller(name).card('retail/orders'))
    const missing = await world.expectRefusal(reason, () => world.caller(name).card('retail/nobody'))
    expect(visible(hidden)).toEqual(visible(missing))
  })

  test('differs by caller, and is never cached', async () => {
    const storefronts = await world.caller('retail/storefront').card('retail/orders')
    const kiosks = await world.caller('retail/kiosk').card('retail/orders')
    expect(skillsOf(storefronts.json)).toEqual(['place-order', 'track-order'])
    expect(skillsOf(kiosks.json)).toEqual(['place-order'])
    expect(kiosks.headers['cache-control']).toBe('private, no-store')
  })
})

test('an extended card is never cached', async () => {
  const reply = await world.caller('acme/buyer').rpc('retail/inventory', 'GetExtendedAgentCard')
  expect(skillsOf(reply.json.result)).toEqual(['check-stock'])
  expect(reply.headers['cache-control']).toContain('no-store')
})

test('a skill that the policy lacks is hidden and reported', async () => {
  const reply = await world.caller('retail/storefront').rpc('retail/inventory', 'GetExtendedAgentCard', {})
  expect(skillsOf(reply.json.result)).toEqual(['check-stock', 'reserve'])
  expect(await world.gateway.metric('hopward_card_drift', { target: 'retail/inventory' })).toBe(1)
  expect(await world.gateway.metric('hopward_card_drift', { target: 'retail/orders' })).toBe(0)
  await expect.poll(() => JSON.stringify(world.gateway.logs)).toMatch(/retail\/inventory[^}]*debug/)
})

test('calls go to the configured address, not to the one in the card', async () => {
  expect((await world.caller('acme/buyer').send('retail/inventory', message('check-stock'))).status).toBe(200)
  expect(world.agents['retail/inventory'].requests.at(-1).url).toBe('/rpc')
})

test('a card may live at an address of its own', async () => {
  expect(skillsOf((await world.caller('retail/kiosk').card('retail/raw')).json)).toEqual(['run'])
})

test('an agent that is down at start-up stops nothing, and is served once it is up', async () => {
  expect((await world.gateway.admin('/readyz')).status).toBe(200)
  expect(await world.caller().card('retail/helpdesk')).toMatchObject({ status: 502, reason: 'upstream_failed' })

  world.agents.late = await startSdkAgent({ name: 'helpdesk', skills: ['ask', 'refund'], port: latePort })
  const fetchCard = () => world.caller().card('retail/helpdesk')
  await expect.poll(async () => (await fetchCard()).status, { interval: 200 }).toBe(200)
  expect(skillsOf((await fetchCard()).json)).toEqual([])
})

test('cards follow the policy', async () => {
  const { etag } = (await world.caller().card('retail/inventory')).headers
  await world.changePolicy(({ agents }) => {
    agents['retail/inventory'].skills.reserve.public = true
    agents['retail/helpdesk'].public = false
  })
  const reply = await world.caller().card('retail/inventory', { headers: { 'if-none-match': etag } })
  expect(skillsOf(reply.json)).toEqual(['check-stock', 'reserve'])
  await world.expectRefusal('unauthenticated', () => world.caller().card('retail/helpdesk'))
})
