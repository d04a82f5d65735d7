import { createServer } from 'node:http'
import { gzipSync } from 'node:zlib'
import { expect, test } from 'vitest'
import { MAX_FETCHED_BYTES } from '../../dist/core/net/fetch-json.js'
import { fetchMetadata } from '../../dist/identity/oauth/discovery.js'
import { hopward } from '../support/cli.js'
import { now } from '../support/issuer.js'
import { listen, reservePort } from '../support/loopback.js'
import { toYaml, useWorld } from '../support/world.js'
import { checkStock, expectCaller, starter } from './calls.js'

const claims = { client_id: 'app', scope: 'inventory:read' }
const WITHOUT_KEYS = ['undiscoverable', 'keyless', 'guarded', 'unreachable', 'named']
const INTROSPECTED = ['keyed', 'keys-down', ...WITHOUT_KEYS]
const OTHERS = ['gzipped', 'inflating', 'mangled', 'token']
const authorizations = {}
const iss = {}

const world = useWorld({
  policy({ agents }) {
    for (const issuer of [...INTROSPECTED, ...OTHERS])
      agents[`retail/${issuer}`] = starter({ oauth: { issuer, client: 'app' } })
  },
  async config({ issuers }) {
    const answer = ({ url, headers }, response) => {
      const [, name, rest] = url.split('/')
      authorizations[url] = headers.authorization
      const send = (body) => response.end(JSON.stringify(body))
      const sendGzip = (bytes) => response.writeHead(200, { 'content-encoding': 'gzip' }).end(bytes)
      if (name === 'introspect') return send({ ...claims, active: true, aud: world.url, exp: now() + 60 })
      if (!iss[name] || name === 'undiscoverable') return response.writeHead(404).end()
      if (name === 'guarded') return response.writeHead(403).end()
      if (rest !== 'jwks') {
        return send({ issuer: iss[name], ...(name !== 'keyless' && { jwks_uri: `${keys.origin}/${name}/jwks` }) })
      }
      const jwks = JSON.stringify(world.issuers.lab.jwks)
      if (name === 'keys-down') return response.writeHead(500).end()
      if (name === 'gzipped') return sendGzip(gzipSync(jwks))
      if (name === 'inflating') return sendGzip(gzipSync(jwks + ' '.repeat(MAX_FETCHED_BYTES)))
      return name === 'mangled' ? sendGzip(jwks) : response.end(jwks)
    }
    const [home, keys] = [await listen(createServer(answer)), await listen(createServer(answer))]
    Object.assign(world.issuers, { home, keys })
    for (const name of [...INTROSPECTED, ...OTHERS]) iss[name] = `${home.origin}/${name}`
    Object.assign(iss, { unreachable: `http://127.0.0.1:${await reservePort()}`, named: 'urn:corp:idp' })
    for (const [name, issuer] of Object.entries(iss)) issuers[name] = { issuer, audience: world.url }
    for (const name of INTROSPECTED) {
      const url = `${home.origin}/introspect`
      issuers[name].introspection = { url, clientId: 'gateway', clientSecret: 'secret', tokenPrefix: `${name}_` }
    }
    issuers.token.tokenFile = world.write('token', 'for-the-issuer')
  },
})

const withJwt = (name) =>
  checkStock(world.caller(undefined, { token: world.issuers.lab.sign({ ...claims, iss: iss[name] }) }))
const withOpaque = (name) => checkStock(world.caller(undefined, { token: `${name}_token` }))
const isUp = (issuer) => world.gateway.metric('hopward_issuer_up', { issuer })
const errorsOf = (name) => world.gateway.logs.filter(({ issuer, level }) => issuer === name && level !== 'info')

test('with introspection.url, keys are still discovered', async () => {
  await expectCaller(world, 'retail/keyed', withJwt('keyed'))
  await expectCaller(world, 'retail/keyed', withOpaque('keyed'))
})

test.each([
  ['undiscoverable', 'unauthenticated'],
  ['keyless', 'unauthenticated'],
  ['named', 'unauthenticated'],
  ['guarded', 'unavailable'],
  ['unreachable', 'unavailable'],
])('an issuer that is %s serves opaque tokens and raises no alarm, and a JWT is %s', async (name, reason) => {
  await world.expectRefusal(reason, () => withJwt(name))
  await expectCaller(world, `retail/${name}`, withOpaque(name))
  expect([await isUp(name), errorsOf(name), (await world.gateway.admin('/readyz')).status]).toEqual([1, [], 200])
})

test('keys that discovery names but that cannot be fetched do raise one', async () => {
  await world.expectRefusal('unavailable', () => withJwt('keys-down'))
  await expectCaller(world, 'retail/keys-down', withOpaque('keys-down'))
  expect([await isUp('keys-down'), errorsOf('keys-down').length]).toEqual([0, 1])
})

test('a gzipped answer is read', () => expectCaller(world, 'retail/gzipped', withJwt('gzipped')))

test.each([
  ['inflating', `sent over ${MAX_FETCHED_BYTES} bytes`],
  ['mangled', 'sent broken gzip'],
])('an answer that is %s is not', async (name, cause) => {
  expect((await world.expectRefusal('unavailable', () => withJwt(name))).record.detail).toContain(cause)
})

test('tokenFile does not follow discovery to another address', async () => {
  await expectCaller(world, 'retail/token', withJwt('token'))
  expect(authorizations['/token/.well-known/openid-configuration']).toBe('Bearer for-the-issuer')
  expect(authorizations).toHaveProperty(['/token/jwks'], undefined)
})

test("a cluster's token is not offered to a public issuer", async () => {
  const cluster = { profile: 'kubernetes', issuer: iss.unreachable.replace('http', 'https'), audience: 'hopward' }
  const issuers = { ...world.config.issuers, cluster: { ...cluster, tokenFile: 'token' } }
  const file = world.write('public.yaml', toYaml({ ...world.config, issuers }))
  const { code, stderr } = await hopward(['serve', '--config', file])
  expect([code, stderr]).toEqual([2, expect.stringContaining('only for the API server')])
})

test.each([
  [{}, 'has no "issuer"'],
  [{ issuer: null }, 'has no "issuer"'],
  [[], 'has no "issuer"'],
  [{ issuer: 'https://idp.test/' }, 'names the issuer "https://idp.test/"; write exactly that'],
])('the discovery document %j is refused with its cause', async (document, cause) => {
  await expect(fetchMetadata(async () => document, new URL('https://idp.test'), 'https://idp.test')).rejects.toThrow(
    cause,
  )
})
