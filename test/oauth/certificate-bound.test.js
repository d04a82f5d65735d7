import { createHash, X509Certificate } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { scopes, spiffeId } from '../support/company.js'
import { startOAuthServer } from '../support/oauth-server.js'
import { useWorld } from '../support/world.js'
import { checkStock, expectCaller, starter } from './calls.js'

const formats = ['jwt', 'opaque']
const id = spiffeId('retail/unlisted')

const useBindingWorld = (options) =>
  useWorld({
    ...options,
    policy({ agents }) {
      for (const issuer of formats) {
        for (const client of ['bound', 'plain'])
          agents[`retail/${issuer}-${client}`] = starter({ oauth: { issuer, client } })
      }
    },
    async config(config, { issuers, url: audience }) {
      for (const format of formats) {
        const server = await startOAuthServer({
          audience,
          scopes,
          format,
          clients: ['plain'],
          certificateBound: ['bound'],
        })
        issuers[format] = server
        config.issuers[format] = { issuer: server.url, audience, requireBinding: true }
      }
      config.issuers.opaque.introspection = issuers.opaque.introspector
    },
  })

const svid = (authority) => issue(authority, { uris: [id] })
const thumbprint = ({ cert }) => createHash('sha256').update(new X509Certificate(cert).raw).digest('base64url')
const boundTo = ({ cert }, server) => server.token('bound', ['inventory:read'], { certificate: cert })

describe('over TLS', () => {
  const world = useBindingWorld()
  const send = (token, certificate) => checkStock(world.caller(undefined, { token, certificate }))

  test.each(formats)('a bound %s token works with its certificate only, also once it is known', async (format) => {
    const certificate = svid(world.authority)
    const token = await boundTo(certificate, world.issuers[format])
    await expectCaller(world, `retail/${format}-bound`, send(token, certificate))

    for (const other of [undefined, svid(world.authority)]) {
      const { headers, record } = await world.expectRefusal('unauthenticated', () => send(token, other))
      expect(headers['www-authenticate']).toContain('error="invalid_token"')
      expect(record.detail).toContain('certificate')
    }
  })

  test('a binding does not make an untrusted certificate good', async () => {
    const certificate = svid(createAuthority({ name: 'corp.test' }))
    await world.expectRefusal('unauthenticated', () => send(boundTo(certificate, world.issuers.jwt), certificate))
  })

  test.each(formats)('requireBinding refuses an unbound %s token, even beside a certificate', (format) =>
    world.expectRefusal('unauthenticated', () =>
      send(world.issuers[format].token('plain', ['inventory:read']), svid(world.authority)),
    ),
  )

  test('a token with two bindings needs both', async () => {
    const certificate = svid(world.authority)
    const cnf = { 'x5t#S256': thumbprint(certificate), jkt: 'a'.repeat(43) }
    const token = world.issuers.lab.token('batch', ['inventory:read'], { cnf })
    await world.expectRefusal('unauthenticated', () => send(token, certificate))
  })
})

describe.each(['xfcc', 'nginx', 'traefik', 'rfc9440'])('behind a proxy that sends %s', (header) => {
  const world = useBindingWorld({ mesh: { header } })
  const send = (token, certificate, headers) => checkStock(world.caller(undefined, { token, certificate, headers }))

  test.each(formats)('a bound %s token works with its certificate only', async (format) => {
    const certificate = svid(world.authority)
    const token = await boundTo(certificate, world.issuers[format])
    await expectCaller(world, `retail/${format}-bound`, send(token, certificate))
    await world.expectRefusal('unauthenticated', () => send(token, svid(world.authority)))
    await world.expectRefusal('unauthenticated', () => send(token))
  })

  if (header === 'xfcc') {
    test("only the Hash of the proxy's own element counts", async () => {
      const certificate = svid(world.authority)
      const token = await boundTo(certificate, world.issuers.jwt)
      const hash = Buffer.from(thumbprint(certificate), 'base64url').toString('hex')
      const sendWith = (value) => send(token, undefined, { 'x-forwarded-client-cert': value })

      await expectCaller(world, 'retail/jwt-bound', sendWith(`Hash=${hash};URI=${id}`))
      for (const value of [`URI=${id}`, `Hash=${hash};URI=${id},URI=${id}`]) {
        await world.expectRefusal('unauthenticated', () => sendWith(value))
      }
    })
  }
})
