import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { Socket } from 'node:net'
import { join } from 'node:path'
import { connect, createServer } from 'node:tls'
import { calculateJwkThumbprint } from 'jose'
import { afterAll, expect, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { configSchema } from '../../dist/config/schema.js'
import { digestSecret } from '../../dist/core/credentials.js'
import { logToStderr } from '../../dist/core/log.js'
import { Authenticator } from '../../dist/identity/authenticator.js'
import { checkProof } from '../../dist/identity/oauth/dpop.js'
import { readClaims } from '../../dist/identity/oauth/token-claims.js'
import { openIdentity } from '../../dist/identity/open.js'
import { spend } from '../../dist/store/store.js'
import { dpopKey, tokenHash } from '../oauth/dpop-key.js'
import { startIssuer } from '../support/issuer.js'
import { dersOf } from '../support/mesh.js'
import { createJwtAuthority, spiffeBundle } from '../support/spiffe.js'
import { NOW, scratch, verdict } from './support.js'

const publicUrl = 'https://gateway.test'
const spiffeId = 'spiffe://a.test/app'
const TENANT = '11111111-1111-4111-8111-111111111111'
const { folder, store } = scratch()
const [idp, key, jwtAuthority] = await Promise.all([startIssuer({ audience: 'gw' }), dpopKey(), createJwtAuthority()])
const jkt = await calculateJwkThumbprint(key.jwk)
const root = createAuthority({ name: 'root' })
writeFileSync(join(folder, 'bundle'), spiffeBundle(root, jwtAuthority))
writeFileSync(join(folder, 'jwks'), JSON.stringify(idp.jwks))

const issuer = (more) => ({ issuer: idp.url, audience: ['gw', 'alias'], jwksFile: 'jwks', ...more })
const configOf = (more) =>
  configSchema(folder).parse({
    ...{ publicUrl, policies: '.', trustDomains: { 'a.test': { bundle: 'bundle' } }, jwtSvids: {}, ...more },
    issuers: {
      plain: issuer(),
      strict: issuer({ issuer: 'https://strict.test', requireBinding: true, clients: ['app'], scopePrefix: 'gw/' }),
      pool: issuer({ issuer: 'https://pool.test', profile: 'cognito', audience: [], clients: ['app'] }),
      multi: issuer({ issuer: 'https://multi.test/{tenantid}', tenants: [TENANT] }),
    },
  })
const stopping = new AbortController()
const { trust, tokens } = await openIdentity(configOf(), { signal: stopping.signal, report() {} }, logToStderr)
afterAll(() => Promise.all([stopping.abort(), idp.stop()]))
const useOnce = (name, expiresAt) => spend(store, { name, expiresAt }, 1)

const T = NOW / 1000
const read = (claims, name = 'plain') => {
  const found = tokens.issuers.find((one) => one.name === name)
  return readClaims(found, { aud: 'gw', client_id: 'app', exp: T + 1, ...claims }, publicUrl, NOW)
}
const multi = { iss: `https://multi.test/${TENANT}` }

test.each([
  [{}, { issuer: 'plain', subject: 'app', scopes: [], actors: 0, onlyFor: undefined, expiresAt: NOW + 1000 }],
  [{ exp: T + 86_430, iat: T + 30, nbf: T + 30, sub: 'me' }, { subject: 'me' }],
  [{ aud: ['other', 'alias'], tid: 'any' }, { onlyFor: undefined }],
  [{ aud: ['other', `${publicUrl}/mcp/a/`, publicUrl] }, { onlyFor: [`${publicUrl}/mcp/a`, publicUrl] }],
  [{ client_id: undefined, azp: 'second' }, { client: 'second' }],
  [{ scope: 'a  b a' }, { scopes: ['a', 'b'] }],
  [{ scope: ['a b', 1] }, { scopes: ['a b'] }],
  [{ act: { act: { act: null } } }, { actors: 2 }],
  [{ cnf: { jkt: 'k', 'x5t#S256': 'c' } }, { boundTo: { key: 'k', certificate: 'c' } }],
  [{ cnf: { jkt: 'k' }, scope: 'gw/a other' }, { scopes: ['a', 'other'] }, 'strict'],
  [{ aud: undefined, token_use: 'access' }, { onlyFor: undefined, client: 'app' }, 'pool'],
  [{ ...multi, tid: TENANT }, { issuerUrl: multi.iss }, 'multi'],
])('the claims %j are accepted', (claims, facts, name) => expect(read(claims, name)).toMatchObject(facts))

test.each([
  [{ exp: `${T + 1}` }, 'no expiry'],
  [{ exp: T }, 'has expired'],
  [{ exp: T + 86_431 }, 'maxTokenLifetime'],
  [{ iat: T + 31 }, 'future'],
  [{ nbf: T + 31 }, 'future'],
  [{ aud: undefined }, 'audience is missing, not gw or alias'],
  [{ aud: `${publicUrl}.other.test` }, /audience is .*other.test/],
  [{ client_id: '' }, 'names no client'],
  ...[null, {}, 'k', { jwk: 'k' }, { jkt: '' }, { jkt: 'k', kid: 'k' }].map((cnf) => [{ cnf }, 'does not check']),
  [{ act: { act: 'me' } }, 'not an object'],
  [{}, 'requireBinding', 'strict'],
  [{ client_id: 'other' }, 'not in clients', 'strict'],
  [{ token_use: 'id' }, 'send an access token', 'pool'],
  [{ token_use: 'access' }, 'not absent', 'pool'],
  [{ ...multi, tid: 'other' }, 'tid', 'multi'],
])('the claims %j are refused', (claims, cause, name) => expect(read(claims, name)).toMatch(cause))

const url = `${publicUrl}/a`
const proofOf = (claims, header) => key.proof({ htu: url, ath: tokenHash('token'), iat: T, ...claims }, header)
const check = async (proof, now = NOW, keyThumbprint = jkt) =>
  verdict(await checkProof({ proof: await proof, method: 'POST', url, token: 'token', keyThumbprint }, useOnce, now))

test.each([
  [{ htu: `${url}?a#b`, iat: T - 60 }, /^ok$/],
  [{ htm: 'GET' }, /^unauthenticated invalid_dpop_proof: .*method/],
  ...[`${url}/b`, 'plain', [url]].map((htu) => [{ htu }, `, not ${url}`]),
  [{ htu: `${url}/b?secret` }, /is for \S+\/a\/b\W*, not/],
  [{ ath: tokenHash('other') }, 'another token'],
  ...[T - 61, T + 61, undefined].map((iat) => [{ iat }, 'not recent']),
  ...['', 1].map((jti) => [{ jti }, 'no jti']),
  [{}, 'cannot be verified', { typ: 'jwt' }],
])('a DPoP proof with %j gives %s', async (claims, expected, header) => {
  expect(await check(proofOf(claims, header))).toMatch(expected)
})

test("a DPoP proof must be there, and be signed by the token's key", async () => {
  expect(await check(undefined)).toMatch('is missing')
  expect(await check(proofOf(), NOW, 'other')).toMatch('another key')
})

test.each([0, 59, 60, 119])('a DPoP proof made at second %i is good once in its whole window', async (second) => {
  const proof = await proofOf({ iat: T + second })
  expect(await check(proof, NOW + (second - 60) * 1000)).toBe('ok')
  expect(await check(proof, NOW + (second + 60) * 1000)).toMatch('used before')
})

test('the store keeps a used DPoP proof for as long as it is acceptable, and not much longer', async () => {
  const expiries = new Set()
  const noting = (name, expiresAt) => expiries.add(expiresAt) && useOnce(name, expiresAt)
  const request = { proof: await proofOf({ iat: T + 60 }), method: 'POST', url, token: 'token', keyThumbprint: jkt }
  expect(await checkProof(request, noting, NOW)).toBeUndefined()
  expect(Math.max(...expiries)).toBeGreaterThan(NOW + 120_000)
  expect(Math.max(...expiries)).toBeLessThanOrEqual(NOW + 240_000)
})

async function present(headers, { resource, socket = new Socket(), settings, now = Date.now() } = {}) {
  let retired = false
  const request = {
    ...{ method: 'POST', path: '/a', socket, peer: '127.0.0.1', isRepeated: () => false },
    header: (name) => headers[name],
    retireConnection: () => (retired = true),
  }
  const authenticator = new Authenticator(configOf(settings), trust.bundles, tokens, useOnce)
  return Object.assign(await authenticator.authenticate(request, resource && new URL(resource), now), { retired })
}
const bearer = async (claims, scheme = 'Bearer') => ({
  authorization: `${scheme} ${await idp.token('app', [], claims)}`,
})
const basic = (pair) => ({ authorization: `basic  ${btoa(pair)}` })
const mesh = (header) => ({ settings: { mesh: { header, from: '127.0.0.1', trustDomains: 'a.test' } } })
const xfcc = (hash) => ({ 'x-forwarded-client-cert': `URI=${spiffeId};Hash=${hash.repeat(64)}` })
const bound = await bearer({ cnf: { 'x5t#S256': Buffer.alloc(32).toString('base64url') } })
const narrow = await bearer({ aud: `${publicUrl}/mcp/a` })
const keyBound = await bearer({ cnf: { jkt } }, 'DPoP')
const jwtSvid = await jwtAuthority.sign({ sub: spiffeId, aud: publicUrl })
const forwarded = (signer) => ({
  'client-cert': `:${dersOf(issue(signer, { uris: [spiffeId] }).cert)[0].toString('base64')}:`,
})
const client = { token: { client: 'app' } }

test.each([
  ['nothing', {}, { workloads: [], secrets: [], absence: undefined, retired: false }],
  ['an API key', { 'x-api-key': 'k' }, { secrets: [{ digest: digestSecret('k') }] }],
  ['a password', basic('u:p:q'), { secrets: [{ user: 'u', digest: digestSecret('p:q') }] }],
  ['a password without a user', basic('k'), { secrets: [{ user: ' ' }] }],
  ['a token', await bearer(), client],
  ['a JWT-SVID', { authorization: `Bearer ${jwtSvid}` }, { workloads: [{ spiffeId }] }],
  ['a token for this server', narrow, client, { resource: `${publicUrl}/mcp/a/` }],
  ['a token with its certificate', { ...bound, ...xfcc('0') }, { ...client, workloads: [{ spiffeId }] }, mesh('xfcc')],
  ['an unbound token beside a certificate', { ...(await bearer()), ...xfcc('0') }, client, mesh('xfcc')],
  ['a forwarded certificate', forwarded(root), { workloads: [{ spiffeId }] }, mesh('rfc9440')],
  ['no mesh header', {}, { workloads: [], absence: expect.stringContaining('there is no') }, mesh('xfcc')],
])('a request presents %s', async (_, headers, expected, options) => {
  expect(await present(headers, options)).toMatchObject(expected)
})

test.each([
  ...['Bearer', 'Bearer a b', 'Digest a', 'x Basic a'].map((one) => [one, { authorization: one }, 'with one value']),
  ['an expired token', await bearer({ exp: 1 }), 'unauthenticated invalid_token: the token has expired'],
  ['an unbound token as DPoP', await bearer({}, 'DPoP'), 'send it as Bearer'],
  ['a bound token as Bearer', await bearer({ cnf: { jkt } }), 'send it as DPoP'],
  ['a bound token without a proof', keyBound, 'is missing'],
  ["a server's token at an agent", narrow, 'something else'],
  ["a server's token at another", narrow, 'something else', { resource: `${publicUrl}/mcp/b` }],
  ['a token without its certificate', bound, 'none was presented'],
  ['a token with another certificate', { ...bound, ...xfcc('1') }, 'another certificate', mesh('xfcc')],
  [
    'a forwarded certificate of another CA',
    forwarded(createAuthority({ name: 'root' })),
    'current root',
    mesh('rfc9440'),
  ],
  ['a broken mesh header', xfcc('"'), /^unauthenticated: .*cannot be used/, mesh('xfcc')],
])('%s is refused', async (_, headers, cause, options) =>
  expect(verdict(await present(headers, options))).toMatch(cause),
)

test('a DPoP proof is checked against the public URL', async () => {
  const dpop = await key.proof({ htu: url, ath: tokenHash(keyBound.authorization.slice(5)), jti: randomUUID() })
  expect(await present({ ...keyBound, dpop })).toMatchObject(client)
})

test("a connection is retired once it could idle past its certificate's end", async () => {
  const end = (Math.floor(Date.now() / 1000) + 3600) * 1000
  const tls = { ca: root.cert, ...issue(root, { uris: [spiffeId], ips: ['127.0.0.1'], notAfter: new Date(end) }) }
  const server = createServer({ ...tls, requestCert: true }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const caller = connect({ ...tls, host: '127.0.0.1', port: server.address().port })
  const [socket] = await once(server, 'secureConnection')
  try {
    const at = (now) => present({}, { socket, now })
    expect(await at(end - 75_000)).toMatchObject({ workloads: [{ spiffeId }], retired: false })
    expect(await at(end - 74_999)).toMatchObject({ workloads: [{ spiffeId }], retired: true })
    expect(await at(end)).toMatchObject({ reason: 'unauthenticated', retired: true })
  } finally {
    for (const open of [caller, socket]) open.destroy()
    server.close()
  }
})
