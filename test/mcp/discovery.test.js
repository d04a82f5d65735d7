import { readFileSync } from 'node:fs'
import { decodeJwt } from 'jose'
import { expect, onTestFinished, test } from 'vitest'
import { parseConfig } from '../../dist/config/load.js'
import { scopes } from '../support/company.js'
import { connectMcp } from '../support/mcp-clients.js'
import { rawMcp, STATELESS_ERA } from '../support/mcp-raw.js'
import { BOOKS, STATELESS, STOCK, useMcpWorld } from '../support/mcp-world.js'
import { startOAuthServer } from '../support/oauth-server.js'

const METADATA = '/.well-known/oauth-protected-resource'
const read = { name: 'read-stock', arguments: { item: 'kettle' } }

const world = useMcpWorld(STATELESS, async (config, { issuers, url: audience }) => {
  issuers.partner = await startOAuthServer({ audience, scopes, clients: ['reseller'] })
  config.issuers = { partner: { issuer: issuers.partner.url, audience }, ...config.issuers }
})

const metadata = async (path) => (await world.caller().request(METADATA + path)).json
const adviceFor = async (name) => {
  const { authorization_servers: issuers, scopes_supported: scopes } = await metadata(`/mcp/${name}`)
  return { issuers, scopes }
}
const urls = (...names) => names.map((name) => world.issuers[name].url)
const post = (path, token) => rawMcp(world.caller(undefined, { token }), path, STATELESS_ERA).post('tools/call', read)

function withConfig(edit) {
  onTestFinished(() => world.changeConfig())
  return world.changeConfig(edit)
}

const withReseller = (to) =>
  world.withPolicy(({ agents, allow }) => {
    agents['acme/reseller'] = { identity: { oauth: { issuer: 'partner', client: 'reseller' } }, startsChains: true }
    allow.reseller = { from: ['acme/reseller'], to, crossTenant: true }
  })

test.each([
  ['1.x', 'inventory:read'],
  ['2.x', undefined],
])("the %s client sends its secret to its own server's issuer, and nothing to the other", async (client, scope) => {
  await withReseller([BOOKS])
  for (const [name, clientId, own, other, target] of [
    ['retail/storefront', 'storefront', 'corp', 'partner', STOCK],
    ['acme/reseller', 'reseller', 'partner', 'corp', BOOKS],
  ]) {
    // No expectedIssuer, so the client goes wherever it is sent.
    const credentials = { clientId, clientSecret: world.issuers[own].secret, scope }
    const mcp = await world.mcp(name, { client, target, token: null, credentials })
    expect(await mcp.call('read-stock', read.arguments)).toBe('12 of kettle')
    const origins = mcp.seen.map(({ url }) => new URL(url).origin)
    expect(origins).toContain(world.issuers[own].url)
    expect(origins).not.toContain(world.issuers[other].url)
  }
})

test("issuers follow the policy, with those of the server's own tenant first", async () => {
  expect((await adviceFor(STOCK)).issuers).toEqual(urls('corp', 'lab'))
  expect(await adviceFor(BOOKS)).toEqual({})
  await withReseller([STOCK])
  expect((await adviceFor(STOCK)).issuers).toEqual(urls('corp', 'lab', 'partner'))
  await world.changePolicy(({ deny }) => {
    deny.batch = { from: ['retail/batch'], to: [STOCK] }
  })
  expect((await adviceFor(STOCK)).issuers).toEqual(urls('corp'))
})

test('an issuer is dropped when the rule of its last caller expires', async () => {
  await world.withPolicy(({ allow }) => {
    const until = new Date(Date.now() + 60_000).toISOString()
    allow.books = { from: ['retail/batch'], to: [BOOKS], crossTenant: true, until }
  })
  expect((await adviceFor(BOOKS)).issuers).toEqual(urls('lab'))
  await world.advanceClock(61_000)
  expect(await adviceFor(BOOKS)).toEqual({})
})

test("the scopes are those that all of the first issuer's callers need, in the challenge too", async () => {
  expect((await adviceFor(STOCK)).scopes).toEqual(['inventory:read', 'inventory:write'])
  await world.withPolicy(({ allow }) => {
    allow.buyer = { from: ['acme/buyer'], to: [`${STOCK}/read-stock`], crossTenant: true }
  })
  expect((await adviceFor(STOCK)).scopes).toEqual(['inventory:read'])
  expect((await post(`/mcp/${STOCK}`)).headers['www-authenticate']).toContain('scope="inventory:read",')
})

test('scopes are spelled as the issuer does, and are not named where they may be roles', async () => {
  await withConfig(({ issuers }) => {
    issuers.corp.scopePrefix = issuers.lab.scopePrefix = 'api/'
  })
  expect((await adviceFor(STOCK)).scopes).toEqual(['api/inventory:read', 'api/inventory:write'])
  const { headers } = await post(`/mcp/${STOCK}`, world.issuers.lab.token('batch', []))
  expect(headers['www-authenticate']).toContain('scope="api/inventory:read"')
  await world.changeConfig(({ issuers }) => Object.assign(issuers.corp, { profile: 'keycloak' }))
  expect((await adviceFor(STOCK)).scopes).toBeUndefined()
})

test('an upstream may name its issuers and scopes, or no scopes', async () => {
  await withConfig(({ upstreams }) => {
    Object.assign(upstreams[BOOKS], { issuers: ['lab', 'partner'], scopes: 'api://books/.default' })
    upstreams[STOCK].scopes = []
  })
  expect(await adviceFor(BOOKS)).toEqual({ issuers: urls('lab', 'partner'), scopes: ['api://books/.default'] })
  expect(await adviceFor(STOCK)).toEqual({ issuers: urls('corp', 'lab') })
})

test('an issuer that is not configured cannot be named', () => {
  const text = readFileSync(world.path('gateway.yaml'), 'utf8').replace(`${BOOKS}:\n`, '$&    issuers: [crop]\n')
  const file = { name: world.path('gateway.yaml'), bytes: Buffer.from(text) }
  expect(() => parseConfig(file)).toThrow(/unknown issuer "crop"/)
})

test('unused names answer as real servers do, and the same after a restart', async () => {
  const names = Array.from({ length: 30 }, (_, at) => `tenant${at}/server`)
  const answers = () => Promise.all(names.map(adviceFor))
  const before = await answers()
  const kinds = (all) => new Set(all.map((advice) => JSON.stringify(advice)))
  expect(kinds(before)).toEqual(kinds([await adviceFor(STOCK), await adviceFor(BOOKS)]))
  expect(await Promise.all(names.map((name) => adviceFor(`${name}2`)))).toEqual(before)
  await world.restart()
  expect(await answers()).toEqual(before)
})

test("a moved server's old address is like any unused one", async () => {
  await withConfig(({ upstreams }) => Object.assign(upstreams[STOCK], { path: '/stock' }))
  const seenAt = async (name) => {
    const { status, text, headers } = await post(`/mcp/${name}`)
    const seen = [status, text, headers['www-authenticate'], await metadata(`/mcp/${name}`)]
    return JSON.stringify(seen).replaceAll(name, 'NAME')
  }
  expect(await seenAt(STOCK)).toBe(await seenAt('retail/missing'))
  await world.expectRefusal('not_found', () => world.raw('retail/batch').post('tools/call', read))
})

test('there is no metadata where no server could be', async () => {
  await withConfig(({ upstreams }) => Object.assign(upstreams['retail/orders'], { path: '/orders' }))
  for (const path of ['', '/orders', '/agents/retail/inventory', `/mcp/${STOCK}/more`]) {
    expect((await world.caller().request(METADATA + path)).status).toBe(404)
  }
})

test.each([
  [undefined, [`/mcp/${STOCK}/`, `/mcp/${STOCK}?view=a/b`, `/mcp/${STOCK}/?view=it's`]],
  ['/stock', ['/stock', '/stock/']],
  ['/', ['', '/?view=all']],
])('with path %s, the resource is the URL that was called, and its token works', async (path, called) => {
  await withConfig(({ upstreams }) => Object.assign(upstreams[STOCK], { path, forwardQuery: ['view'] }))
  for (const address of called) {
    const { headers } = await post(address || '/')
    const [, pointer] = /resource_metadata="([^"]+)"/.exec(headers['www-authenticate'])
    expect(pointer).toBe(world.url + METADATA + address.replace(/^\/\?/, '?'))
    const { resource } = (await world.caller().request(pointer.slice(world.url.length))).json
    expect(resource).toBe(world.url + address)
    const token = world.issuers.lab.token('batch', ['inventory:read'], { aud: resource })
    expect((await post(address || '/', token)).message.result.content[0].text).toBe('12 of kettle')
  }
})

test('the official client gets a token for an address with a slash and a query, which works with no other query', async () => {
  await withConfig(({ upstreams }) => Object.assign(upstreams[STOCK], { forwardQuery: ['view'] }))
  const { url: expectedIssuer, secret: clientSecret } = world.issuers.corp
  const credentials = { clientId: 'storefront', clientSecret, expectedIssuer }
  const url = `${world.url}/mcp/${STOCK}/?view=few`
  const mcp = await connectMcp('2.x', world.caller('retail/storefront', { token: null }), url, { credentials })
  expect(await mcp.call('read-stock', read.arguments)).toBe('12 of kettle')
  const token = (await mcp.authProvider.tokens()).access_token
  expect(decodeJwt(token).aud).toBe(url)
  for (const target of [STOCK, `${STOCK}?view=all`]) {
    await world.expectRefusal('unauthenticated', () =>
      world.raw('retail/storefront', { token, target }).post('tools/call', read),
    )
  }
})

test('a query cannot add to the challenge', async () => {
  const { headers } = await post(`/mcp/${STOCK}?a=\\",scope="admin`)
  expect(headers['www-authenticate']).toMatch(/resource_metadata="[^"\\]+\?a=%5C%22,scope=%22admin"$/)
})

test("of two entries with one iss, a server's token belongs to the one that lists its client", async () => {
  await withConfig(({ issuers }) => {
    const other = { ...issuers.lab, audience: 'other', clients: ['other'] }
    const { lab } = issuers
    delete issuers.lab
    Object.assign(issuers, { other, lab })
  })
  const token = world.issuers.lab.token('batch', ['inventory:read'], { aud: `${world.url}/mcp/${STOCK}` })
  expect((await post(`/mcp/${STOCK}`, token)).message.result).toBeDefined()
})
