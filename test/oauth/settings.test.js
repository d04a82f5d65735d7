import { expect, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { toYaml, useWorld } from '../support/world.js'
import { guid } from './providers.js'

const world = useWorld()
const introspection = { clientId: 'gateway', clientSecret: 'secret' }
const edit = (keys) => (issuers) => Object.assign(issuers.lab, keys)

test.each([
  ['a misspelt profile', edit({ profile: 'keycloack' }), /keycloak/],
  ['Cognito with neither audience nor clients', edit({ profile: 'cognito', audience: undefined }), /clients/],
  ['clients in place of an audience elsewhere', edit({ clients: ['batch'], audience: undefined }), /audience/],
  ['a tenant template without tenants', edit({ profile: 'entra', issuer: 'https://idp.test/{tenantid}' }), /tenants/],
  ['tenants without a template', edit({ profile: 'entra', tenants: [guid('1')] }), /\{tenantid\}/],
  [
    'introspection over plain HTTP beyond loopback',
    edit({ introspection: { ...introspection, url: 'http://idp.test/introspect' } }),
    /unsafePlaintext/,
  ],
  [
    'two issuers that could both own an opaque token',
    ({ corp, lab }) => [corp, lab].map((issuer) => Object.assign(issuer, { introspection })),
    /tokenPrefix/,
  ],
])('the gateway does not start with %s, and says why', async (_, spoil, cause) => {
  const config = structuredClone(world.config)
  spoil(config.issuers)
  const { code, stderr } = await hopward(['serve', '--config', world.write('broken.yaml', toYaml(config))])
  expect(code).not.toBe(0)
  expect(stderr).toMatch(/broken\.yaml:\d+/)
  expect(stderr).toMatch(cause)
})

test.each([
  ['an API key', { apiKey: 'plain-text-secret' }],
  ['a password', { basic: { user: 'reports', password: 'plain-text-secret' } }],
])('a policy that holds %s in place of its hash is refused, without repeating it', async (_, identity) => {
  const policy = world.editedPolicy(({ agents }) => Object.assign(agents['retail/batch'], { identity }))
  const { code, output } = await hopward(['check', world.write('plain.yaml', toYaml(policy))])
  expect(code).not.toBe(0)
  expect(output).toMatch(/sha256|hopward secret/)
  expect(output).not.toContain('plain-text-secret')
})
