import { decodeJwt, exportJWK, generateKeyPair, UnsecuredJWT } from 'jose'
import { describe, expect, test } from 'vitest'
import { issue } from '../../dist/cli/pki/authority.js'
import { envelope } from '../support/caller.js'
import { spiffeId } from '../support/company.js'
import { now } from '../support/issuer.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const world = useWorld({
  policy({ agents }) {
    const oauth = { issuer: 'lab', client: 'regional', claims: { region: 'eu' } }
    agents['retail/regional'] = { identity: { oauth }, startsChains: true }
  },
  config({ issuers }) {
    issuers.corp.profile = 'rfc9068'
  },
})
const send = (caller, options) => caller.send('retail/inventory', message('check-stock'), options)
const bearer = (token) => world.caller(undefined, { token })
const batch = { client_id: 'batch', scope: 'inventory:read' }
const sign = (claims, options) => world.issuers.lab.sign({ ...batch, ...claims }, options)

describe('a token is accepted', () => {
  test.each([
    [
      'from a real OAuth server, as RFC 9068 has it',
      'acme/buyer',
      () => world.issuers.corp.token('acme-buyer', ['inventory:read']),
    ],
    ['from a second issuer whose key has the same id', 'retail/batch', () => sign()],
    ['with the gateway among several audiences', 'retail/batch', () => sign({ aud: ['other', world.url] })],
    ['with the plain type JWT', 'retail/batch', () => sign({}, { header: { typ: 'JWT' } })],
    ['from an issuer whose clock is a little ahead', 'retail/batch', () => sign({ iat: now() + 9, nbf: now() + 9 })],
    [
      'with the claims that the policy asks for',
      'retail/regional',
      () => sign({ client_id: 'regional', region: 'eu' }),
    ],
  ])('%s', async (_, caller, token) => {
    const reply = await send(bearer(token()))
    expect(reply.status).toBe(200)
    expect(await world.audit.find(reply.decision)).toMatchObject({ decision: 'allow', caller })
  })
})

describe('a token is refused with a challenge to fetch a new one', () => {
  async function withOwnKey(header) {
    const { privateKey, publicKey } = await generateKeyPair('ES256')
    return sign({}, { key: privateKey, header: header?.(await exportJWK(publicKey)) })
  }
  async function withWiderScope() {
    const [header, , signature] = (await sign({ scope: '' })).split('.')
    return [header, (await sign()).split('.')[1], signature].join('.')
  }
  const publicKeyAsSecret = () => Buffer.from(JSON.stringify(world.issuers.lab.jwks.keys[0]))

  test.each([
    ['when it has expired', () => sign({ iat: now() - 900, exp: now() - 300 })],
    ['when it has expired and also lacks the scope', () => sign({ iat: now() - 900, exp: now() - 300, scope: '' })],
    ['when it is not valid yet', () => sign({ nbf: now() + 300 })],
    ['when it never expires', () => sign({ exp: undefined })],
    ['when it lasts for years', () => sign({ exp: now() + 100_000_000 })],
    ['when it is for another audience', () => sign({ aud: 'https://other.test' })],
    ['when it has no audience', () => sign({ aud: undefined })],
    ['when its issuer is not configured', () => sign({ iss: 'https://idp.test' })],
    ["when one issuer signs in another's name", () => sign({ iss: world.issuers.corp.url, client_id: 'acme-buyer' })],
    ['when it is signed by another key', () => withOwnKey()],
    ['when it brings its own key', () => withOwnKey((jwk) => ({ jwk }))],
    ['when it is not signed', async () => new UnsecuredJWT(decodeJwt(await sign())).encode()],
    ['when the public key is used as a secret', () => sign({}, { header: { alg: 'HS256' }, key: publicKeyAsSecret() })],
    ['when its claims were changed', withWiderScope],
    ['when it is another kind of token', () => sign({}, { header: { typ: 'dpop+jwt' } })],
    ['when it is bound to a key that was not proved', () => sign({ cnf: { jkt: 'a'.repeat(43) } })],
    ['when it is bound to a certificate that was not shown', () => sign({ cnf: { 'x5t#S256': 'a'.repeat(43) } })],
    ['when it is bound in an unknown way', () => sign({ cnf: { custom: true } })],
    ['when it is no JWT', () => 'opaque-token'],
  ])('%s', async (_, token) => {
    const refusal = await world.expectRefusal('unauthenticated', () => send(bearer(token())))
    expect(refusal.headers['www-authenticate']).toMatch(/^Bearer .*error="invalid_token"/)
  })
})

test('a token that was accepted is refused once it expires', async () => {
  const caller = bearer(sign({ exp: now() + 30 }))
  expect((await send(caller)).status).toBe(200)
  await world.advanceClock(30_000)
  await expect.poll(async () => (await send(caller)).status, { interval: 200 }).toBe(401)
})

test('a key address inside a token is never fetched', async () => {
  const header = { kid: 'unknown', jku: `${world.agents['retail/raw'].origin}/keys` }
  await world.expectRefusal('unauthenticated', () => send(bearer(sign({}, { header }))))
})

test("the gateway's own signed identity is not an access token", async () => {
  await send(world.caller('acme/buyer'))
  const token = world.received('retail/inventory').headers['hopward-identity']
  await world.expectRefusal('unauthenticated', () => send(bearer(token)))
})

test('a token in the address is not read', async () => {
  const path = `/agents/retail/inventory/?access_token=${await sign()}`
  const before = world.requestCount()
  const reply = await world
    .caller()
    .request(path, { body: envelope('SendMessage', { message: message('check-stock') }) })
  expect([400, 401]).toContain(reply.status)
  expect(world.requestCount()).toBe(before)
})

test('a caller without credentials gets a challenge with no error code', async () => {
  const { headers } = await world.expectRefusal('unauthenticated', () => send(world.caller()))
  expect(headers['www-authenticate']).toMatch(/^Bearer/)
  expect(headers['www-authenticate']).not.toContain('error=')
})

test('a valid token with too little scope gets 403 and a challenge that names the scope', async () => {
  const { headers } = await world.expectRefusal('missing_scope', () =>
    send(bearer(sign({ scope: 'inventory:reader' }))),
  )
  expect(headers['www-authenticate']).toContain('error="insufficient_scope"')
  expect(headers['www-authenticate']).toContain('scope="inventory:read"')
})

describe('credentials together', () => {
  const stranger = () => world.issuers.corp.token('stranger', ['inventory:read', 'inventory:write'])

  test.each([{ certificate: null }, { token: null }])('every listed credential is needed: %o', async (without) => {
    const before = world.requestCount()
    const reply = await send(world.caller('retail/storefront', without))
    expect(['unauthenticated', 'unknown_caller']).toContain(reply.reason)
    expect(world.requestCount()).toBe(before)
  })

  test.each([
    ['a client that the policy does not list', () => bearer(stranger())],
    ["a listed client's name from another issuer", () => bearer(sign({ client_id: 'acme-buyer' }))],
    ['a claim that differs from the listed one', () => bearer(sign({ client_id: 'regional', region: 'us' }))],
    ['credentials of two agents', () => world.caller('retail/kiosk', { token: sign() })],
  ])('%s is an unknown caller', async (_, caller) => {
    await world.expectRefusal('unknown_caller', () => send(caller()))
  })

  test('a valid certificate that matches nobody is ignored beside a token that does', async () => {
    const certificate = issue(world.authority, { uris: [spiffeId('retail/unlisted')] })
    expect((await send(world.caller('acme/buyer', { certificate }))).status).toBe(200)
  })

  test('a valid token that matches nobody is ignored, and so are its scopes', async () => {
    const caller = world.caller('retail/kiosk', { token: stranger() })
    expect((await send(caller)).status).toBe(200)
    await world.expectRefusal('missing_scope', () => caller.send('retail/inventory', message('reserve')))
  })

  test.each(['Bearer broken', 'Bearer', 'Negotiate abc'])('"%s" is final beside a good certificate', async (value) => {
    const headers = { authorization: value }
    await world.expectRefusal('unauthenticated', () => send(world.caller('retail/kiosk'), { headers }))
  })
})
