import { createLocalJWKSet, jwtVerify } from 'jose'
import { describe, expect, test } from 'vitest'
import { BOOKS, SETUPS, STOCK, useMcpWorld } from '../support/mcp-world.js'

const kettle = { item: 'kettle' }
const README = 'file:///public/readme'
const COSTS = 'file:///secret/costs'

describe.each(SETUPS.map((setup) => [setup.name, setup]))('%s', (_name, setup) => {
  const world = useMcpWorld(setup)

  describe('an allowed caller', () => {
    test('uses tools, prompts and resources, and each use is audited', async () => {
      const mcp = await world.mcp('retail/storefront')
      expect(await mcp.call('read-stock', { item: 'やかん' })).toBe('12 of やかん')
      expect(mcp.seen.at(-1).headers.get('content-type')).toContain(setup.replies === 'sse' ? 'event-stream' : 'json')
      expect(world.stock.last('tools/call').headers['mcp-protocol-version']).toBe(setup.revision)
      expect(await mcp.prompt('översikt')).toBe('översikt of kettle')
      expect(await mcp.read(COSTS)).toBe(`text of ${COSTS}`)
      expect(await mcp.read('file:///public/items/kettle')).toBe('text of file:///public/items/kettle')
      for (const skill of ['read-stock', 'prompt:översikt', 'resource:costs', 'resource:catalog']) {
        const record = await world.audit.find((each) => each.skill === skill)
        expect(record).toMatchObject({ decision: 'allow', caller: 'retail/storefront', target: STOCK })
      }
      expect(world.audit.text()).not.toContain('やかん')
    })

    test('answers a question from the server', async () => {
      expect(await (await world.mcp('retail/storefront')).call('write-off')).toBe('written off: broken')
    })

    if (setup.replies === 'sse') {
      test('sees progress before the result exists', async () => {
        const mcp = await world.mcp('retail/storefront')
        expect(await mcp.call('slow-count', {}, { onprogress: () => world.stock.finishCount() })).toBe('counted')
      })
    }

    test('cancels a call', async () => {
      const mcp = await world.mcp('retail/storefront')
      const stop = new AbortController()
      world.stock.ran.length = 0
      const call = mcp.call('slow-count', {}, { signal: stop.signal })
      await expect.poll(() => world.stock.ran).toEqual(['slow-count'])
      stop.abort()
      await expect(call).rejects.toThrow()
      await expect.poll(() => world.stock.ran).toEqual(['slow-count', 'cancelled'])
    })

    test('is offered the server’s tasks', async () => {
      const capabilities = (await world.mcp('retail/storefront')).client.getServerCapabilities()
      expect(capabilities).toHaveProperty('tools')
      expect(JSON.stringify(capabilities)).toContain('tasks')
    })
  })

  describe('authorization', () => {
    test('each kind of item needs its scopes', async () => {
      const mcp = await world.mcp('retail/storefront', { scopes: ['inventory:read'] })
      await world.expectRefusal('missing_scope', () => mcp.call('write-stock', { ...kettle, count: 1 }))
      await world.expectRefusal('missing_scope', () => mcp.prompt('reorder'))
      await world.expectRefusal('missing_scope', () => mcp.read(COSTS))
      await world.expectRefusal('missing_scope', () => mcp.subscribe(COSTS))
      expect(await mcp.call('read-stock', kettle)).toBe('12 of kettle')
    })

    test('what the policy does not list is refused, whether the server has it or not', async () => {
      const mcp = await world.mcp('retail/storefront')
      for (const name of ['drop-tables', 'missing', 'Read-Stock', 'summary', 'prompt:summary', 'resource:catalog']) {
        await world.expectRefusal('not_allowed', () => mcp.call(name, kettle))
      }
      for (const name of ['debug', 'read-stock']) await world.expectRefusal('not_allowed', () => mcp.prompt(name))
      for (const uri of ['file:///secret/keys', 'file:///publicity/plan', `${COSTS}/more`]) {
        await world.expectRefusal('not_allowed', () => mcp.read(uri))
        await world.expectRefusal('not_allowed', () => mcp.subscribe(uri))
      }
    })

    test('lists hold what the caller may use', async () => {
      expect(await (await world.mcp('retail/storefront')).lists()).toEqual({
        tools: ['read-stock', 'write-stock', 'write-off', 'slow-count'],
        prompts: ['summary', 'översikt', 'reorder'],
        resources: [README, COSTS],
        templates: ['file:///public/items/{item}'],
      })
      expect(await (await world.mcp('retail/kiosk')).lists()).toEqual({
        tools: ['read-stock'],
        prompts: ['summary', 'översikt'],
        resources: [README],
        templates: ['file:///public/items/{item}'],
      })
    })

    test('a completion needs its prompt or template', async () => {
      const mcp = await world.mcp('retail/kiosk')
      const prompt = (name) => mcp.complete({ type: 'ref/prompt', name })
      const template = (uri) => mcp.complete({ type: 'ref/resource', uri })
      expect(await prompt('summary')).toEqual(['kettle'])
      expect(await template('file:///public/items/{item}')).toEqual(['kettle'])
      await world.expectRefusal('missing_scope', () => prompt('reorder'))
      await world.expectRefusal('not_allowed', () => prompt('debug'))
      await world.expectRefusal('not_allowed', () => template('file:///secret/items/{item}'))
      await world.expectRefusal('not_allowed', () => template('file:///public{item}'))
    })

    test('a subscriber hears of its resource, and not of one that it may not read', async () => {
      const mcp = await world.mcp('retail/kiosk')
      await mcp.subscribe(README)
      await world.stock.updated(COSTS)
      await world.stock.updated(README)
      await expect.poll(() => mcp.updates).toContain(README)
      expect(mcp.updates).toEqual([README])
    })

    test('inputs and require apply to a tool’s arguments', async () => {
      const mcp = await world.mcp('retail/storefront')
      expect(await mcp.call('write-stock', { ...kettle, count: 1000 })).toBe('1000 of kettle')
      const large = { ...kettle, count: 1001 }
      const { record } = await world.expectRefusal('missing_scope', () => mcp.call('write-stock', large))
      expect(record.rule).toBe('require.large-writes')
      for (const count of [undefined, '5000', 1.5, null, [5000]]) {
        await world.expectRefusal('bad_input', () => mcp.call('write-stock', { ...kettle, count }))
      }
      const trusted = await world.mcp('retail/storefront', { scopes: ['inventory:write', 'orders:high-value'] })
      expect(await trusted.call('write-stock', large)).toBe('1001 of kettle')
    })

    test('a handshake needs a known caller who may use something', async () => {
      const token = world.issuers.corp.token('stranger', ['inventory:read'])
      await world.expectRefusal('unauthenticated', () => world.mcp())
      await world.expectRefusal('unknown_caller', () => world.mcp(undefined, { token }))
      await world.expectRefusal('missing_scope', () => world.mcp('retail/storefront', { scopes: ['orders:read'] }))
      await world.expectRefusal('not_delegable', () => world.mcp('retail/orders'))
      await world.expectRefusal('chain_invalid', () => world.mcp('retail/inventory', { ticket: 'forged' }))
    })

    test('a new deny stops a client that is already connected', async () => {
      const mcp = await world.mcp('retail/storefront')
      await world.withPolicy(({ deny }) => {
        deny.frozen = { from: ['retail/storefront'], to: [`${STOCK}/read-stock`, `${STOCK}/resource:costs`] }
      })
      await world.expectRefusal('denied', () => mcp.call('read-stock', kettle))
      await world.expectRefusal('denied', () => mcp.read(COSTS))
      expect(await mcp.lists()).toMatchObject({
        tools: ['write-stock', 'write-off', 'slow-count'],
        resources: [README],
      })
    })
  })

  describe('tenants', () => {
    test('another tenant’s server looks like one that does not exist', async () => {
      await world.expectRefusal('not_found', () => world.mcp('acme/buyer'))
      await world.expectRefusal('not_found', () => world.mcp('retail/storefront', { target: BOOKS }))
      await world.expectRefusal('not_found', () => world.mcp('retail/storefront', { target: 'retail/missing' }))
    })

    test('a rule that crosses tenants opens only what it names', async () => {
      await world.withPolicy(({ allow }) => {
        allow.partner = {
          from: ['acme/buyer'],
          to: [`${STOCK}/read-stock`, `${STOCK}/prompt:summary`],
          crossTenant: true,
        }
      })
      const mcp = await world.mcp('acme/buyer')
      expect(await mcp.call('read-stock', kettle)).toBe('12 of kettle')
      expect(await mcp.lists()).toEqual({ tools: ['read-stock'], prompts: ['summary'], resources: [], templates: [] })
      await world.expectRefusal('not_allowed', () => mcp.call('write-stock', { ...kettle, count: 0 }))
      await world.expectRefusal('not_allowed', () => mcp.read(README))
    })

    test('being let in by an agent does not open that agent’s tools to a partner', async () => {
      const mcp = await world.mcp('retail/inventory', { ticket: await world.ticketFor('acme/buyer', 'check-stock') })
      expect(await mcp.call('read-stock', kettle)).toBe('12 of kettle')
      await world.withPolicy(({ allow }) => delete allow['stock-for-acme'])
      await world.expectRefusal('not_allowed', () => mcp.call('read-stock', kettle))
    })
  })

  describe('delegation', () => {
    const serving = async (skill) =>
      world.mcp('retail/inventory', { ticket: await world.ticketFor('retail/storefront', skill) })

    test('an agent gets only what the skill that it serves may call', async () => {
      const checking = await serving('check-stock')
      expect(await checking.call('read-stock', kettle)).toBe('12 of kettle')
      expect(await checking.lists()).toMatchObject({ tools: ['read-stock'], prompts: ['summary'], resources: [README] })
      await world.expectRefusal('not_delegable', () => checking.call('write-stock', { ...kettle, count: 0 }))
      await world.expectRefusal('not_delegable', () => checking.prompt('reorder'))
      await world.expectRefusal('not_delegable', () => checking.read(COSTS))
      expect(await (await serving('reserve')).call('write-stock', { ...kettle, count: 0 })).toBe('0 of kettle')
    })

    test('without a ticket an agent may connect and list, and use nothing', async () => {
      const mcp = await world.mcp('retail/inventory')
      expect(await mcp.lists()).toMatchObject({ tools: ['read-stock', 'write-stock'], prompts: ['summary'] })
      await world.expectRefusal('chain_required', () => mcp.call('read-stock', kettle))
      await world.expectRefusal('chain_required', () => mcp.prompt('summary'))
      await world.expectRefusal('chain_required', () => mcp.read(README))
      await world.expectRefusal('chain_required', () => mcp.subscribe(README))
    })

    test('calls, gets, reads and subscribes spend the chain’s budget, and are not hops', async () => {
      await world.withPolicy((policy) => Object.assign(policy.limits, { maxCallsPerChain: 4, maxHops: 1 }))
      const mcp = await serving('check-stock')
      await mcp.lists()
      await mcp.call('read-stock', kettle)
      await mcp.prompt('summary')
      await mcp.read(README)
      await mcp.subscribe(README)
      await world.expectRefusal('chain_budget', () => mcp.call('read-stock', kettle))
    })

    test('the server is told who calls for whom, and gets no ticket', async () => {
      const mcp = await world.mcp('retail/inventory', { ticket: await world.ticketFor('acme/buyer', 'check-stock') })
      await mcp.call('read-stock', kettle)
      const { headers } = world.stock.last('tools/call')
      const keys = createLocalJWKSet((await world.caller().request('/.well-known/jwks.json')).json)
      const { payload } = await jwtVerify(headers['hopward-identity'], keys, { issuer: world.url, audience: STOCK })
      expect(payload).toMatchObject({
        sub: 'retail/inventory',
        tenant: 'acme',
        chain: ['acme/buyer', 'retail/inventory'],
        skills: ['read-stock'],
      })
      expect(headers).not.toHaveProperty('hopward-chain')
    })
  })

  test('no credential of any caller reached the server', async () => {
    const headers = { cookie: 'secret=1', 'hopward-identity': 'secret', 'hopward-other': 'secret' }
    await (await world.mcp('retail/storefront', { headers })).call('read-stock', kettle)
    for (const request of world.stock.requests) {
      expect(request.headers).not.toHaveProperty('authorization')
      expect(JSON.stringify(Object.values({ ...request.headers, 'mcp-name': '' }))).not.toContain('secret')
    }
  })
})
