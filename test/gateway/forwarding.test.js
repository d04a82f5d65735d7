import { expect, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const world = useWorld({
  env: { ORDERS_KEY: 'the-agents-own-key' },
  config({ upstreams }) {
    Object.assign(upstreams['retail/orders'], {
      // biome-ignore lint/suspicious/noTemplateCurlyInString: the gateway fills this in
      headers: { authorization: 'Bearer ${ORDERS_KEY}' },
      forwardHeaders: ['X-Cost-Centre'],
      tenant: 'shop-7',
    })
  },
})
const storefront = () => world.caller('retail/storefront')

async function seenByInventory(headers, fields) {
  const reply = await storefront().send('retail/inventory', message('check-stock', fields), { headers })
  expect(reply.status, reply.text).toBe(200)
  return world.agents['retail/inventory'].requests.at(-1)
}

test("an agent gets none of the caller's credentials or stray headers", async () => {
  const stray = [
    'cookie',
    'proxy-authorization',
    'x-forwarded-for',
    'x-forwarded-client-cert',
    'x-http-method-override',
    'x-cost-centre',
    'hopward-identity',
    'hopward_identity',
    'hopward_chain',
    'hopward-tenant',
  ]
  const { headers } = await seenByInventory(Object.fromEntries(stray.map((name) => [name, 'from-the-caller'])))
  expect(JSON.stringify(headers)).not.toContain('from-the-caller')
  expect(headers).not.toHaveProperty('authorization')
  expect(headers.host).toBe(new URL(world.agents['retail/inventory'].origin).host)
})

test("naming the gateway's headers in Connection does not remove them", async () => {
  const { headers } = await seenByInventory({ connection: 'Hopward-Identity, hopward-chain, traceparent' })
  expect(Object.keys(headers)).toEqual(expect.arrayContaining(['hopward-identity', 'hopward-chain', 'traceparent']))
})

test("the caller's `metadata.hopward` is replaced, and its other metadata kept", async () => {
  const hopward = { chainId: 'from-the-caller', parentTaskId: 'from-the-caller', admin: 'from-the-caller' }
  const { text } = await seenByInventory({}, { metadata: { hopward, locale: 'de' } })
  expect(text).not.toContain('from-the-caller')
  expect(JSON.parse(text).params.message.metadata).toMatchObject({
    locale: 'de',
    hopward: { chainId: expect.any(String) },
  })
})

test("a request's own `metadata.hopward` does not reach the agent either", async () => {
  const params = {
    message: message('check-stock'),
    metadata: { hopward: { chainId: 'from-the-caller' }, locale: 'de' },
  }
  await storefront().rpc('retail/inventory', 'SendMessage', params)
  const { text } = world.agents['retail/inventory'].requests.at(-1)
  expect(text).not.toContain('from-the-caller')
  expect(JSON.parse(text).params.metadata.locale).toBe('de')
})

test.each([undefined, 'broken', `00-${'0'.repeat(32)}-${'0'.repeat(16)}-01`])(
  'a new trace starts when the traceparent is %s',
  async (traceparent) => {
    const { headers, text } = await seenByInventory({ traceparent })
    const { traceId } = JSON.parse(text).params.message.metadata.hopward
    expect(traceId).toMatch(/^(?!0+$)[0-9a-f]{32}$/)
    expect(headers.traceparent).toMatch(new RegExp(`^00-${traceId}-[0-9a-f]{16}-0[01]$`))
  },
)

test('the protocol version and requested extensions go to the agent', async () => {
  const { headers } = await seenByInventory({ 'a2a-extensions': 'https://extensions.test/one' })
  expect(headers).toMatchObject({ 'a2a-version': '1.0', 'a2a-extensions': 'https://extensions.test/one' })
})

test("an upstream's entry adds the agent's own credential and the headers that it lists", async () => {
  await storefront().send('retail/orders', message('track-order'), { headers: { 'x-cost-centre': 'c-1' } })
  expect(world.received('retail/orders').headers).toMatchObject({
    authorization: 'Bearer the-agents-own-key',
    'x-cost-centre': 'c-1',
  })
})

test("the A2A tenant comes from the upstream's entry, never from the caller", async () => {
  async function tenantSeenBy(target, skill) {
    const body = envelope('SendMessage', { tenant: 'finance', message: message(skill) })
    expect((await storefront().request(`/agents/${target}/`, { body })).status).toBe(200)
    return JSON.parse(world.agents[target].requests.at(-1).text).params.tenant
  }
  expect(await tenantSeenBy('retail/orders', 'track-order')).toBe('shop-7')
  expect(await tenantSeenBy('retail/inventory', 'check-stock')).toBeUndefined()
})

test("a query does not reach the agent's address", async () => {
  const body = envelope('SendMessage', { message: message('check-stock') })
  await storefront().request('/agents/retail/inventory/?tenant=finance', { body })
  expect(new Set(world.agents['retail/inventory'].requests.map(({ url }) => url))).toEqual(new Set(['/a2a']))
})

test('connections to an agent are reused', async () => {
  const caller = storefront()
  for (let call = 0; call < 10; call++) await caller.send('retail/raw', message('run'))
  const { requests } = world.agents['retail/raw']
  expect(requests).toHaveLength(10)
  expect(new Set(requests.map(({ remotePort }) => remotePort)).size).toBeLessThanOrEqual(3)
})

test('a request to switch protocols is served as plain HTTP, and the agent never hears of it', async () => {
  const { headers } = await seenByInventory({ connection: 'Upgrade', upgrade: 'websocket' })
  expect(headers).not.toHaveProperty('upgrade')
})
