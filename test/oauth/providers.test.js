import { describe, expect, test } from 'vitest'
import { startIssuer } from '../support/issuer.js'
import { useWorld } from '../support/world.js'
import { checkStock, expectCaller, reserve, run, starter } from './calls.js'
import { entraV1, entraV2, guid, providers } from './providers.js'

const world = useWorld({
  policy({ agents }) {
    for (const [issuer, { client, pinned }] of Object.entries(providers)) {
      agents[`retail/${issuer}`] = starter({ oauth: { issuer, client, claims: pinned } })
    }
  },
  async config(config, world) {
    for (const [name, provider] of Object.entries(providers)) {
      const issuer = await startIssuer({ audience: provider.config.audience, alg: 'RS256' })
      world.issuers[name] = issuer
      config.issuers[name] = { ...provider.config, jwksUri: `${issuer.url}/jwks` }
    }
    const keyOf = (name) => world.issuers[name].jwks.keys[0]
    Object.assign(keyOf('entra'), { alg: undefined, issuer: entraV2(guid('1')) })
    Object.assign(keyOf('entra-many'), { alg: undefined, issuer: entraV2('{tenantid}') })
    world.issuers.keycloak.jwks.keys.push({ ...keyOf('okta'), kid: 'encryption', use: 'enc', alg: 'RSA-OAEP' })
    world.issuers.kubernetes.bearer = 'first'
    world.write('cluster-token', 'first\n')
  },
})

function holder(name, changes, header) {
  const { config, claims, typ } = providers[name]
  const token = world.issuers[name].sign({ iss: config.issuer, ...claims, ...changes }, { header: { typ, ...header } })
  return world.caller(undefined, { token })
}

const write = 'inventory:write'
const asV1 = (tenant) => ({ ...providers['entra-v1'].claims, iss: entraV1(tenant), tid: tenant })

describe.each(Object.keys(providers))('a token shaped like those of %s', (name) => {
  const { scopeless } = providers[name]

  test('identifies its agent, with its permissions and no others', async () => {
    await expectCaller(world, `retail/${name}`, (scopeless ? run : checkStock)(holder(name)))
    await world.expectRefusal('missing_scope', () => reserve(holder(name)))
  })

  test("is refused when signed by another provider's key", async () => {
    const { config, claims, typ } = providers[name]
    const other = world.issuers[name === 'okta' ? 'auth0' : 'okta']
    const token = other.sign({ iss: config.issuer, aud: config.audience, ...claims }, { header: { typ } })
    await world.expectRefusal('unauthenticated', () => run(world.caller(undefined, { token })))
  })
})

test.each(Object.keys(providers).filter((name) => providers[name].config.audience))(
  '%s: a token for another audience is refused',
  (name) => world.expectRefusal('unauthenticated', () => run(holder(name, { aud: 'https://other.test' }))),
)

test.each([
  ['keycloak', 'a realm role', { realm_access: { roles: ['offline_access', write] } }],
  ['keycloak', "a role of the gateway's client", { resource_access: { 'agents.test': { roles: [write] } } }],
  ['entra', 'an app role', { roles: [write] }],
  ['okta', 'scp', { scp: ['openid', write] }],
  ['auth0', 'a permission', { scope: undefined, permissions: [write] }],
  ['cognito', "the resource server's scope", { scope: `other/thing agents/${write}` }],
  ['rfc9068', 'a role', { roles: [write] }],
  ['rfc9068', 'an entitlement', { entitlements: [write] }],
  ['custom', 'the second path', { rights: `a ${write}` }],
])('%s: %s satisfies a scope', (name, _, claims) =>
  expectCaller(world, `retail/${name}`, reserve(holder(name, claims))),
)

test.each([
  ['keycloak', "another client's role", { resource_access: { account: { roles: [write] } } }],
  ['keycloak', 'a role with the scope among its words', { realm_access: { roles: [`no ${write}`] } }],
  ['entra', 'a group', { groups: [write] }],
  ['okta', 'a claim of another provider', { roles: [write], permissions: [write] }],
  ['cognito', "another resource server's scope", { scope: `other/${write} other/agents/${write}` }],
  ['google', 'a scope claim', { scope: write }],
  ['custom', 'the usual claim', { scope: write }],
])('%s: %s satisfies no scope', (name, _, claims) =>
  world.expectRefusal('missing_scope', () => reserve(holder(name, claims))),
)

test.each([
  ['keycloak', 'client_id alone', { azp: undefined, client_id: 'app' }],
  ['keycloak', 'the older clientId', { azp: undefined, clientId: 'app' }],
  ['entra', 'a v1 token under a v2 issuer', asV1(guid('1'))],
  ['entra', 'a token without roles', { roles: undefined }],
  ['entra-v1', 'a v2 token under a v1 issuer', { ...providers.entra.claims, iss: entraV2(guid('2')), tid: guid('2') }],
  ['entra-many', 'a v1 token', asV1(guid('3'))],
  ['auth0', 'its RFC 9068 dialect', { azp: undefined, client_id: 'app' }, { typ: 'at+jwt' }],
  ['google', 'an issuer without https://', { iss: 'accounts.google.com' }],
  ['rfc9068', 'the full media type', {}, { typ: 'application/at+jwt' }],
])('%s: accepts %s', (name, _, claims, header) =>
  expectCaller(world, `retail/${name}`, run(holder(name, claims, header))),
)

test.each([
  ['keycloak', 'an ID token', { typ: 'ID' }],
  ['keycloak', 'a refresh token', { typ: 'Refresh' }],
  ['entra', 'an ID token, which names no client', { azp: undefined }],
  ['entra', "another tenant's v1 token", asV1(guid('9'))],
  ['entra-many', 'a tenant that is not listed', { iss: entraV2(guid('9')), tid: guid('9') }],
  ['entra-many', 'a tid that is not that of iss', { iss: entraV2(guid('4')) }],
  ['entra-many', 'a token without tid', { tid: undefined }],
  ['entra-many', 'the template as iss', { iss: entraV2('{tenantid}') }],
  ['okta', "a token for Okta's own API", {}, { typ: 'application/okta-internal-at+jwt' }],
  ['auth0', 'an issuer without its slash', { iss: 'https://auth0.test' }],
  ['cognito', 'an ID token', { token_use: 'id', aud: 'app' }],
  ['cognito', 'a token without token_use', { token_use: undefined }],
  ['cognito', 'a token that is meant for another API', { aud: 'https://other.test' }],
  ['cognito', 'a client that is not listed', { client_id: 'other' }],
  ['rfc9068', 'the plain type JWT', {}, { typ: 'JWT' }],
  ['rfc9068', 'a token with no type', {}, { typ: undefined }],
  ...['sub', 'client_id', 'iat', 'jti'].map((claim) => ['rfc9068', `a token without ${claim}`, { [claim]: undefined }]),
  ['custom', 'a client in the usual claim only', { app: undefined, client_id: 'app' }],
  ['custom', 'a client that is no text', { app: { id: ['app'] } }],
])('%s: refuses %s', (name, _, claims, header) =>
  world.expectRefusal('unauthenticated', () => run(holder(name, claims, header))),
)

test.each([
  ['entra-many', 'the same app in another listed tenant', { iss: entraV2(guid('4')), tid: guid('4') }],
  ['google', 'another account that names it in azp', { sub: '2', azp: providers.google.client }],
  ['kubernetes', 'another service account', { sub: 'system:serviceaccount:retail:other' }],
  ['kubernetes', 'a nested claim that differs', { 'kubernetes.io': { namespace: 'finance' } }],
])('%s: %s is not the agent', (name, _, claims) =>
  world.expectRefusal('unknown_caller', () => run(holder(name, claims))),
)

test("entra: a key that belongs to one tenant does not sign for another's", async () => {
  const issuer = world.issuers['entra-many']
  await issuer.rotate()
  issuer.jwks.keys.at(-1).issuer = entraV2(guid('4'))
  const own = holder('entra-many', { iss: entraV2(guid('4')), tid: guid('4') })
  await expect.poll(async () => (await run(own)).reason, { interval: 200 }).toBe('unknown_caller')
  await world.expectRefusal('unauthenticated', () => run(holder('entra-many')))
})

test('kubernetes: keys are fetched with the current content of tokenFile', async () => {
  world.write('cluster-token', 'second\n')
  world.issuers.kubernetes.bearer = 'second'
  await world.issuers.kubernetes.rotate()
  await expect.poll(async () => (await run(holder('kubernetes'))).status, { interval: 200 }).toBe(200)
})
