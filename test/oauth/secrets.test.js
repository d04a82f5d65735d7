import { createHash } from 'node:crypto'
import { expect, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { spiffeId } from '../support/company.js'
import { useWorld } from '../support/world.js'
import { checkStock, expectCaller, reserve, starter } from './calls.js'

const make = async (...args) => JSON.parse((await hopward(['secret', ...args, '--json'])).stdout)
const [key, nextKey, pairedKey, password, nextPassword] = await Promise.all([
  make('api-key'),
  make('api-key'),
  make('api-key'),
  make('basic', '--user', 'reports'),
  make('basic', '--user', 'reports'),
])
const hash = (secret) => `sha256:${createHash('sha256').update(secret).digest('hex')}`
const scopes = ['inventory:read']

const world = useWorld({
  policy({ agents }) {
    agents['retail/keyed'] = starter({ ...key.identity }, { scopes })
    agents['retail/reports'] = starter({ ...password.identity }, { scopes })
    agents['retail/colon'] = starter({ basic: { user: 'zoë', password: hash('a:b:ü') } }, { scopes })
    agents['retail/paired'] = starter({ ...pairedKey.identity, spiffe: spiffeId('retail/paired') }, { scopes })
  },
})

const apiKey = (secret) => ({ 'x-api-key': secret })
const basic = (user, secret) => ({ authorization: `Basic ${Buffer.from(`${user}:${secret}`).toString('base64')}` })
const send = (headers, name) => checkStock(world.caller(name, { headers }))

test('a secret is long and new each time, and its policy entry holds only its hash', () => {
  expect(key.identity).toEqual({ apiKey: hash(key.secret) })
  expect(password.identity).toEqual({ basic: { user: 'reports', password: hash(password.secret) } })
  expect(new Set([key, nextKey, password, nextPassword].map(({ secret }) => secret)).size).toBe(4)
  expect(Math.min(key.secret.length, password.secret.length)).toBeGreaterThanOrEqual(32)
})

test('without --json, the secret and its entry are printed', async () => {
  const { code, output } = await hopward(['secret', 'api-key'])
  expect(code).toBe(0)
  expect(output.split(/\s+/).map(hash)).toContain(/apiKey: "?(sha256:\w+)/.exec(output)[1])
})

test.each([[[]], [['--user', 'a:b']]])('a password is not made without a usable user: %j', async (args) => {
  const { code, stderr } = await hopward(['secret', 'basic', ...args])
  expect(code).not.toBe(0)
  expect(stderr).toMatch(/user/)
})

test.each([
  ['retail/keyed', apiKey(key.secret)],
  ['retail/reports', basic('reports', password.secret)],
  ['retail/colon', basic('zoë', 'a:b:ü')],
])("%s signs in, with the policy's scopes, and the agent never sees its secret", async (name, headers) => {
  await expectCaller(world, name, send(headers))
  expect(world.received('retail/inventory').headers).not.toHaveProperty(Object.keys(headers)[0])
  await world.expectRefusal('missing_scope', () => reserve(world.caller(undefined, { headers })))
})

test.each([
  ['a wrong key', apiKey(nextKey.secret)],
  ['an empty key', apiKey('')],
  ["a key's hash", apiKey(key.identity.apiKey)],
  ['a password as a key', apiKey(password.secret)],
  ['a wrong password', basic('reports', nextPassword.secret)],
  ["a password's hash", basic('reports', password.identity.basic.password)],
  ["another user's password", basic('zoë', password.secret)],
  ['an unknown user', basic('nobody', password.secret)],
  ['a secret in place of the user', basic(password.secret, '')],
  ['Basic without a colon', { authorization: `Basic ${btoa(password.secret)}` }],
  ['Basic that is not base64', { authorization: 'Basic !!!' }],
])('%s gets 401, even beside a good certificate', async (_, headers) => {
  await world.expectRefusal('unauthenticated', () => send(headers))
  await world.expectRefusal('unauthenticated', () => send(headers, 'retail/kiosk'))
})

test('a key that is listed with a certificate needs it', async () => {
  await expectCaller(world, 'retail/paired', send(apiKey(pairedKey.secret), 'retail/paired'))
  const before = world.requestCount()
  for (const reply of [await send(apiKey(pairedKey.secret)), await send({}, 'retail/paired')]) {
    expect(['unauthenticated', 'unknown_caller']).toContain(reply.reason)
  }
  expect(world.requestCount()).toBe(before)
})

test('the secrets of two agents are refused together', () =>
  world.expectRefusal('unknown_caller', () => send({ ...apiKey(key.secret), ...basic('reports', password.secret) })))

test('no secret and no hash is written down or passed on', async () => {
  const passedOn = world.agents['retail/inventory'].received.flatMap(({ headers }) =>
    Object.values(headers).flatMap((value) => [
      value,
      ...value.split('.').map((part) => `${Buffer.from(part, 'base64url')}`),
    ]),
  )
  const written = [
    world.audit.text(),
    JSON.stringify(world.gateway.logs),
    await world.gateway.metrics(),
    ...passedOn,
  ].join()
  for (const { secret } of [key, nextKey, pairedKey, password, nextPassword]) {
    expect(written).not.toContain(secret)
    expect(written).not.toContain(hash(secret).slice(7, 23))
  }
})

async function advertised() {
  const { securitySchemes, securityRequirements } = (await world.caller().card('retail/inventory')).json
  return { securitySchemes, ways: securityRequirements.map(({ schemes }) => Object.keys(schemes).sort().join('+')) }
}

test('a card names exactly the schemes in force', async () => {
  const { securitySchemes, ways } = await advertised()
  expect(Object.keys(securitySchemes).sort()).toEqual(['api-key', 'basic', 'mtls', 'oauth-corp', 'oauth-lab'])
  expect(securitySchemes['api-key'].apiKeySecurityScheme).toMatchObject({ location: 'header', name: 'X-API-Key' })
  expect(securitySchemes.basic.httpAuthSecurityScheme.scheme).toMatch(/^basic$/i)
  expect(ways).toEqual(expect.arrayContaining(['api-key', 'basic', 'api-key+mtls']))

  await world.changePolicy(({ agents }) => {
    for (const name of ['keyed', 'reports', 'colon', 'paired']) delete agents[`retail/${name}`]
  })
  expect(Object.keys((await advertised()).securitySchemes).sort()).toEqual(['mtls', 'oauth-corp', 'oauth-lab'])
})

test('secrets rotate through a list, with no restart', async () => {
  const allow = (keys, passwords) =>
    world.changePolicy(({ agents }) => {
      agents['retail/keyed'].identity = { apiKey: keys.map(({ secret }) => hash(secret)) }
      agents['retail/reports'].identity = {
        basic: { user: 'reports', password: passwords.map(({ secret }) => hash(secret)) },
      }
    })
  const attempts = [key, nextKey].map(({ secret }) => apiKey(secret))
  attempts.push(...[password, nextPassword].map(({ secret }) => basic('reports', secret)))
  const statuses = () => Promise.all(attempts.map(async (headers) => (await send(headers)).status))

  await allow([key, nextKey], [password, nextPassword])
  expect(await statuses()).toEqual([200, 200, 200, 200])
  await allow([nextKey], [nextPassword])
  expect(await statuses()).toEqual([401, 200, 401, 200])
})
