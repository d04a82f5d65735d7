import { decodeJwt } from 'jose'
import { beforeAll, expect, test } from 'vitest'
import { scopes } from '../support/company.js'
import { now } from '../support/issuer.js'
import { message, stateOf } from '../support/messages.js'
import { startOAuthServer } from '../support/oauth-server.js'
import { useWorld } from '../support/world.js'
import { checkStock, expectCaller, starter } from './calls.js'
import { dpopKey, tokenHash } from './dpop-key.js'

const world = useWorld({
  policy({ agents }) {
    agents['retail/opaque'] = starter({ oauth: { issuer: 'opaque', client: 'app' } })
  },
  async config(config, { issuers, url: audience }) {
    issuers.opaque = await startOAuthServer({ audience, scopes, clients: ['app'], format: 'opaque' })
    const introspection = issuers.opaque.introspector
    config.issuers.opaque = { issuer: issuers.opaque.url, audience, introspection, requireBinding: true }
  },
})

let key
let token
beforeAll(async () => {
  key = await dpopKey()
  token = await key.tokenFrom(world.issuers.corp, 'acme-buyer')
})

const address = () => `${world.url}/agents/retail/inventory/`
const prove = (claims, header, by = key) => by.proof({ htu: address(), ath: tokenHash(token), ...claims }, header)
const holder = (dpop, authorization = `DPoP ${token}`) => world.caller(undefined, { headers: { authorization, dpop } })
const send = async (proof, authorization) => checkStock(holder(await proof, authorization))

test('a bound token works with a fresh proof each time, and neither reaches the agent', async () => {
  await expectCaller(world, 'acme/buyer', send(prove()))
  await expectCaller(world, 'acme/buyer', send(prove(), `dpop ${token}`))
  expect(world.received('retail/inventory').headers).not.toHaveProperty('dpop')
  expect(world.received('retail/inventory').headers).not.toHaveProperty('authorization')
})

test.each(['PS256', 'EdDSA'])('a proof may be signed with %s', async (alg) => {
  const own = await dpopKey(alg)
  const bound = await own.tokenFrom(world.issuers.corp, 'acme-buyer')
  await expectCaller(world, 'acme/buyer', send(prove({ ath: tokenHash(bound) }, {}, own), `DPoP ${bound}`))
})

const withCnf = (cnf) => world.issuers.lab.token('batch', ['inventory:read'], { cnf })
const sendBound = (bound) => send(prove({ ath: tokenHash(bound) }), `DPoP ${bound}`)

test("Keycloak's note in cnf is taken, and the key must still be proved", async () => {
  const bound = await withCnf({ ...decodeJwt(token).cnf, 'kc-jkt-type': 'DPoP' })
  await expectCaller(world, 'retail/batch', sendBound(bound))
  await world.expectRefusal('unauthenticated', () => send(undefined, `Bearer ${bound}`))
  const thief = await dpopKey()
  await world.expectRefusal('unauthenticated', () => send(prove({ ath: tokenHash(bound) }, {}, thief), `DPoP ${bound}`))
})

test.each([
  { 'kc-jkt-type': 'Client-Attestation' },
  { 'kc-jkt-type': 'DPoP', kid: 'another' },
  { 'kc-jkt-type': 'DPoP', jkt: undefined },
])('a cnf with %j is refused', async (members) => {
  const bound = await withCnf({ ...decodeJwt(token).cnf, ...members })
  const { record } = await world.expectRefusal('unauthenticated', () => sendBound(bound))
  expect(record.detail).toContain('does not check')
})

test("the query is no part of a proof's address", async () => {
  const path = '/agents/retail/inventory/?A2A-Version=1.0'
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'ListTasks', params: {} })
  await expectCaller(world, 'acme/buyer', holder(await prove()).request(path, { body }))
})

test.each([
  ['is missing', () => undefined],
  ['is no JWT', () => 'proof'],
  ['is for another method', () => prove({ htm: 'GET' })],
  ['is for another agent', () => prove({ htu: `${world.url}/agents/retail/orders/` })],
  ['is for another host', () => prove({ htu: 'https://other.test/agents/retail/inventory/' })],
  ['is for no address', () => prove({ htu: 'inventory' })],
  ['is for another token', () => prove({ ath: tokenHash('other') })],
  ['is old', () => prove({ iat: now() - 120 })],
  ['is from the future', () => prove({ iat: now() + 120 })],
  ['is another kind of JWT', () => prove({}, { typ: 'JWT' })],
  ['holds a private key', () => prove({}, { jwk: key.privateJwk })],
  ['is not signed by the key that it names', async () => prove({}, { jwk: key.jwk }, await dpopKey())],
  ...['ath', 'jti', 'iat', 'htm', 'htu'].map((claim) => [`has no ${claim}`, () => prove({ [claim]: undefined })]),
])('a proof that %s is refused', async (_, proof) => {
  const { headers } = await world.expectRefusal('unauthenticated', () => send(proof()))
  expect(headers['www-authenticate']).toMatch(/DPoP .*error="invalid_dpop_proof"/)
})

test('a sound proof from another key is refused', () =>
  world.expectRefusal('unauthenticated', async () => send(prove({}, {}, await dpopKey()))))

test('two proofs are refused', async () => {
  const before = world.requestCount()
  expect([400, 401]).toContain((await send(Promise.all([prove(), prove()]))).status)
  expect(world.requestCount()).toBe(before)
})

test('a bound token is no bearer token, with or without a proof', async () => {
  await world.expectRefusal('unauthenticated', () => send(undefined, `Bearer ${token}`))
  await world.expectRefusal('unauthenticated', () => send(prove(), `Bearer ${token}`))
})

test('an unbound token is refused under the DPoP scheme', async () => {
  const plain = await world.issuers.corp.token('acme-buyer', ['inventory:read'])
  await world.expectRefusal('unauthenticated', () => send(prove({ ath: tokenHash(plain) }), `DPoP ${plain}`))
})

test('a proof works once, also when it is sent many times at once', async () => {
  const proof = await prove()
  const replies = await Promise.all(Array.from({ length: 8 }, () => send(proof)))
  expect(replies.map(({ status }) => status).sort()).toEqual([200, ...Array(7).fill(401)])
})

test('a jti works once, whatever its iat', async () => {
  await expectCaller(world, 'acme/buyer', send(prove({ jti: 'used-once', iat: now() - 5 })))
  await world.expectRefusal('unauthenticated', () => send(prove({ jti: 'used-once' })))
})

test('a stream goes on after its proof is spent', async () => {
  const client = world.client(undefined, 'retail/inventory', {
    headers: { authorization: `DPoP ${token}`, dpop: await prove() },
  })
  const events = client.stream(message('check-stock', { text: 'hold' }))
  const { task } = (await events.next()).value
  await world.changePolicy(({ limits }) => Object.assign(limits, { maxHops: 4 }))
  world.agents['retail/inventory'].release(task.id)
  await events.next()
  expect(stateOf((await events.next()).value)).toBe('COMPLETED')
})

test('an opaque token is bound too, and requireBinding refuses one that is not', async () => {
  const bound = await key.tokenFrom(world.issuers.opaque, 'app')
  await expectCaller(world, 'retail/opaque', send(prove({ ath: tokenHash(bound) }), `DPoP ${bound}`))
  await world.expectRefusal('unauthenticated', () => send(undefined, `Bearer ${bound}`))

  const plain = await world.issuers.opaque.token('app', ['inventory:read'])
  const { record } = await world.expectRefusal('unauthenticated', () => send(undefined, `Bearer ${plain}`))
  expect(record.detail).toMatch(/requireBinding|bound/)
})

test('a used proof is still refused after a restart', async () => {
  const proof = await prove()
  expect((await send(proof)).status).toBe(200)
  await world.restart()
  await world.expectRefusal('unauthenticated', () => send(proof))
  await expect.poll(async () => (await send(prove())).status, { interval: 200 }).toBe(200)
})
