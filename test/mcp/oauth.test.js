import { InsufficientScopeError } from '@modelcontextprotocol/client'
import { decodeJwt } from 'jose'
import { describe, expect, test } from 'vitest'
import { BOOKS, ERAS, STATELESS, STOCK, useMcpWorld } from '../support/mcp-world.js'

const metadataPath = (name) => `/.well-known/oauth-protected-resource/mcp/${name}`
const kettle = { item: 'kettle' }
const read = { name: 'read-stock', arguments: kettle }

describe.each(ERAS)('a stock $client client', (setup) => {
  const world = useMcpWorld(setup)
  function withOwnToken(scope) {
    const { url, secret } = world.issuers.corp
    const credentials = { clientId: 'storefront', clientSecret: secret, scope, expectedIssuer: url }
    return world.mcp('retail/storefront', { token: null, credentials })
  }

  test('finds the issuer, and gets a token for this server that goes no further', async () => {
    const mcp = await withOwnToken('inventory:read')
    expect(await mcp.call('read-stock', kettle)).toBe('12 of kettle')
    expect(mcp.seen[0].status).toBe(401)
    expect(mcp.seen.map(({ url }) => url)).toEqual(
      expect.arrayContaining([world.url + metadataPath(STOCK), `${world.issuers.corp.url}/token`]),
    )
    const token = (await mcp.authProvider.tokens()).access_token
    expect(decodeJwt(token).aud).toBe(`${world.url}/mcp/${STOCK}`)
    expect(JSON.stringify(world.stock.requests)).not.toContain(token)
    expect(world.audit.text()).not.toContain(token)
  })

  test('understands that it lacks a scope', async () => {
    const mcp = await world.mcp('retail/storefront', { scopes: ['inventory:read'] })
    const { cause } = await world.expectRefusal('missing_scope', () => mcp.call('write-stock', { ...kettle, count: 1 }))
    if (setup === STATELESS) expect(cause).toBeInstanceOf(InsufficientScopeError)
    expect(cause).toMatchObject(setup === STATELESS ? { requiredScope: 'inventory:write' } : { code: 403 })
  })
})

describe('challenges and audiences', () => {
  const world = useMcpWorld(STATELESS)
  const pointer = (name) => `resource_metadata="${world.url}${metadataPath(name)}"`

  test.each([STOCK, 'retail/missing'])(
    'the metadata and the challenge do not tell whether %s exists',
    async (target) => {
      const { status, json } = await world.caller().request(metadataPath(target))
      expect(status).toBe(200)
      expect(json.authorization_servers).toContain(world.issuers.corp.url)
      const real = (await world.caller().request(metadataPath(STOCK))).json
      expect(json).toEqual({ ...real, resource: json.resource })
      expect(json.resource).toBe(`${world.url}/mcp/${target}`)
      for (const token of [null, 'not-a-token']) {
        const { headers } = await world.expectRefusal('unauthenticated', () =>
          world.raw(undefined, { target, token }).post('tools/list'),
        )
        expect(headers['www-authenticate']).toMatch(/^Bearer /)
        expect(headers['www-authenticate']).toContain(pointer(target))
      }
    },
  )

  test('too little scope is answered with all that the call needs', async () => {
    const call = { name: 'write-stock', arguments: { ...kettle, count: 5000 } }
    const { headers } = await world.expectRefusal('missing_scope', () =>
      world.raw('retail/batch').post('tools/call', call),
    )
    for (const part of ['error="insufficient_scope"', 'scope="inventory:write orders:high-value"', pointer(STOCK)]) {
      expect(headers['www-authenticate']).toContain(part)
    }
  })

  test('a token for one server works there and nowhere else', async () => {
    await world.withPolicy(({ allow }) => {
      allow.books = { from: ['retail/batch'], to: [BOOKS], crossTenant: true }
    })
    const aud = `${world.url}/mcp/${STOCK}`
    const token = await world.issuers.lab.token('batch', ['inventory:read'], { aud })
    expect((await world.raw('retail/batch', { token }).post('tools/call', read)).status).toBe(200)
    await world.expectRefusal('unauthenticated', () =>
      world.raw('retail/batch', { token, target: BOOKS }).post('tools/call', read),
    )
    await world.expectRefusal('unauthenticated', () =>
      world.caller('retail/batch', { token }).rpc('retail/inventory', 'ListTasks', {}),
    )
    for (const near of [`${aud}2`, `${aud}/more`, `${world.url}/mcp`, `https://elsewhere.test/mcp/${STOCK}`]) {
      await world.expectRefusal('unauthenticated', () =>
        world.raw('retail/batch', { claims: { aud: near } }).post('tools/call', read),
      )
    }
  })

  test('a server gets its own credential in place of the caller’s', async () => {
    await world.withPolicy(({ allow }) => {
      allow.books = { from: ['retail/batch'], to: [BOOKS], crossTenant: true }
    })
    await world.raw('retail/batch', { target: BOOKS }).post('tools/call', read)
    expect(world.agents[BOOKS].last('tools/call').headers.authorization).toBe('Bearer for-the-books')
  })

  test('a token in the query is no credential', async () => {
    const target = `${STOCK}?access_token=${await world.issuers.lab.token('batch', ['inventory:read'])}`
    await world.expectRefusal('unauthenticated', () => world.raw(undefined, { target }).post('tools/call', read))
  })
})
