import { expect, test } from 'vitest'
import { walk } from '../support/chains.js'
import { BOOKS, STATELESS, STOCK, useMcpWorld } from '../support/mcp-world.js'
import { addPeople, PORTAL, STAFF, someone, TREASURY } from '../support/people-world.js'

const world = useMcpWorld(
  {
    ...STATELESS,
    policy(policy) {
      addPeople(policy)
      policy.allow['treasury-reads'] = { from: [PORTAL], to: [BOOKS], crossTenant: true, people: 'treasury' }
    },
  },
  (config) => Object.assign(config.upstreams['retail/raw'], { path: '/' }),
)

const directory = (name, options, path = '/agents') => world.caller(name, options).request(path)
const names = ({ json }) => [...json.agents, ...json.mcpServers].map(({ name }) => name)

test('the directory lists only what the caller may use, and is audited', async () => {
  const before = world.requestCount()
  const reply = await directory('acme/buyer')
  const url = `${world.url}/agents/retail/inventory/`
  expect(reply.json).toEqual({
    agents: [{ name: 'retail/inventory', url, cardUrl: `${url}.well-known/agent-card.json`, skills: ['check-stock'] }],
    mcpServers: [],
  })
  expect(reply.headers['cache-control']).toBe('private, no-store')
  const record = await world.audit.find(reply.decision)
  expect(record).toMatchObject({ decision: 'allow', caller: 'acme/buyer', operation: 'ListAgents', target: null })
  expect(world.requestCount()).toBe(before)
})

test('its addresses work, also that of an agent at the root', async () => {
  const caller = world.caller('retail/storefront')
  const { json } = await caller.request('/agents/')
  expect(json.agents.find(({ name }) => name === 'retail/raw').url).toBe(`${world.url}/`)
  for (const { name, cardUrl } of json.agents) expect((await (await caller.fetch(cardUrl)).json()).name).toBe(name)
  expect(json.mcpServers).toEqual([{ name: STOCK, url: `${world.url}/mcp/${STOCK}` }])
})

test('a stranger gets no directory, not even of public agents', async () => {
  await world.expectRefusal('unauthenticated', () => directory())
})

test('it follows the person, the scopes and bans', async () => {
  expect(names(await directory(PORTAL, someone(TREASURY)))).toContain(BOOKS)
  expect(names(await directory(PORTAL, someone(STAFF)))).not.toContain(BOOKS)
  expect(names(await directory('acme/buyer', { scopes: ['help:ask'] }))).toEqual([])
  await world.withPolicy((policy) => {
    policy.deny.closed = { from: ['acme/buyer'], to: ['retail/inventory'] }
  })
  expect(names(await directory('acme/buyer'))).toEqual([])
})

test('with a ticket it shows what that chain may call, and a bad ticket is refused', async () => {
  const ORDERS = 'retail/orders'
  const { ticket } = await walk(world, ['retail/storefront', `${ORDERS}/place-order`])
  expect(names(await directory(ORDERS, { ticket }))).toEqual(['retail/inventory'])
  const tracking = await walk(world, ['retail/storefront', `${ORDERS}/track-order`])
  expect(names(await directory(ORDERS, { ticket: tracking.ticket }))).toEqual([])
  await world.expectRefusal('chain_invalid', () => directory(ORDERS, { ticket: 'forged' }))
})
