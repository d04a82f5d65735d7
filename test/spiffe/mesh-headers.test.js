import { once } from 'node:events'
import { connect } from 'node:http2'
import { describe, expect, test } from 'vitest'
import { createAuthority } from '../../dist/cli/pki/authority.js'
import { envelope } from '../support/caller.js'
import { spiffeId } from '../support/company.js'
import { forwarded, xfccElement } from '../support/mesh.js'
import { message } from '../support/messages.js'
import { addScanner, checkStock, kiosk, scanner, seenAs, svid } from '../support/spiffe.js'
import { useWorld } from '../support/world.js'

const partner = createAuthority({ name: 'partner.test' })
const formats = Object.keys(forwarded)

describe.each(formats)('a listener for %s', (header) => {
  const world = useWorld({
    mesh: { header, from: ['10.9.0.0/16', '127.0.0.0/30'] },
    policy: addScanner,
    config(config, world) {
      config.trustDomains['partner.test'] = { bundle: world.write('certs/partner.pem', partner.cert) }
    },
  })
  const headersOf = (format) => forwarded[format](svid(world.authority, kiosk).cert)
  const changed = (change) =>
    Object.fromEntries(
      Object.entries(headersOf(header)).map(([name, value]) => [name, value === 'SUCCESS' ? value : change(value)]),
    )
  const refuses = (caller, headers) => world.expectRefusal('unauthenticated', () => checkStock(caller, { headers }))

  test('names the caller, and keeps the header from the agent', async () => {
    expect(await seenAs(world, world.caller('retail/kiosk'))).toBe('retail/kiosk')
    const { headers } = world.received('retail/inventory')
    for (const name of Object.keys(headersOf(header))) expect(headers).not.toHaveProperty(name)
  })

  test('reads each request on a shared connection by itself', async () => {
    const proxy = world.caller()
    const orders = forwarded[header](svid(world.authority, spiffeId('retail/nobody')).cert)
    expect(await seenAs(world, proxy, { headers: headersOf(header) })).toBe('retail/kiosk')
    await refuses(proxy)
    await world.expectRefusal('unknown_caller', () => checkStock(proxy, { headers: orders }))
  })

  test('takes a token alone, or together with the header', async () => {
    expect(await seenAs(world, world.caller('acme/buyer'))).toBe('acme/buyer')
    expect(await seenAs(world, world.caller('retail/storefront'))).toBe('retail/storefront')
  })

  test('ignores the header from another address, and the audit record says so', async () => {
    const headers = { 'x-forwarded-for': '127.0.0.1', forwarded: 'for=127.0.0.1' }
    const { record } = await refuses(world.caller('retail/kiosk', { localAddress: '127.0.0.9' }), headers)
    expect(record.detail).toMatch(/127\.0\.0\.9|mesh\.from/)
    const buyer = world.caller('acme/buyer', { localAddress: '127.0.0.9', headers: headersOf(header) })
    expect(await seenAs(world, buyer)).toBe('acme/buyer')
  })

  test('refuses a trust domain that the proxy may not assert, though it has a bundle', async () => {
    const { record } = await refuses(world.caller(undefined, { certificate: svid(partner, scanner) }))
    expect(record.detail).toContain('partner.test')
  })

  test.each([
    ['malformed', () => '%zz"'],
    ['repeated', (value) => [value, value]],
  ])('refuses a %s header, whatever token comes with it', async (_, change) => {
    await refuses(world.caller(), changed(change))
    await refuses(world.caller('acme/buyer'), changed(change))
  })

  test('reads the header over HTTP/2 too, and refuses it repeated', async () => {
    const session = connect(world.url)
    async function send(headers) {
      const usual = { ':method': 'POST', 'a2a-version': '1.0', 'content-type': 'application/json' }
      const request = session.request({ ':path': '/agents/retail/inventory/', ...usual, ...headers })
      request.end(envelope('SendMessage', { message: message('check-stock') }))
      const [reply] = await once(request.resume(), 'response')
      return { status: reply[':status'], reason: reply['hopward-reason'], decision: reply['hopward-decision'] }
    }
    expect(await world.audit.find((await send(headersOf(header))).decision)).toMatchObject({
      decision: 'allow',
      caller: 'retail/kiosk',
    })
    await world.expectRefusal('unauthenticated', () => send(changed((value) => [value, value])))
    session.destroy()
  })

  test("believes no other format's header", async () => {
    for (const other of formats.filter((format) => format !== header)) await refuses(world.caller(), headersOf(other))
  })
})

describe('x-forwarded-client-cert', () => {
  const [ingress, edge, orders] = ['edge/ingress', 'edge/outer', 'retail/orders'].map((name) => spiffeId(name))
  const world = useWorld({
    mesh: { header: 'xfcc', proxies: [ingress, edge] },
    config: (config) => delete config.trustDomains,
  })
  const hops = (...ids) => ids.map((id) => xfccElement(id)).join(',')
  const from = (value, name) => world.caller(name, { headers: { 'x-forwarded-client-cert': value } })

  test.each([
    ['the last element', hops(orders, kiosk)],
    ['the element before a proxy', hops(orders, kiosk, ingress)],
    ['the element before two proxies', hops(kiosk, edge, ingress)],
    ['the last element, when a proxy is named earlier', hops(orders, ingress, kiosk)],
    ["a waypoint's short element", `By=${ingress};URI=${kiosk}`],
    ['keys in any case', `by=${ingress};uri=${kiosk}`],
    ['a quoted ID', `URI="${kiosk}"`],
    ['repeated DNS names', `URI=${kiosk};DNS=a.test;DNS=b.test`],
    ['a subject that holds separators and an ID', `URI=${kiosk};Subject="O=a\\",URI=${orders};CN=\\"b"`],
  ])('the caller is found in %s', async (_, value) => {
    expect(await seenAs(world, from(value))).toBe('retail/kiosk')
  })

  test.each([
    ['only proxies', hops(edge, ingress)],
    ['a last element without an ID', `${hops(kiosk)},By=${ingress};Subject="";URI=`],
    ['an element without an ID before the proxy', `${hops(kiosk)},By=${ingress};URI=,${hops(ingress)}`],
    ['the ID under By', `By=${kiosk}`],
    ['the ID inside a subject', `Subject="CN=a;URI=${kiosk}"`],
    ['two IDs in one element', `URI=${kiosk};URI=${orders}`],
    ["an open quote that would swallow the proxy's element", `URI=${kiosk};Subject=",${hops(orders)}`],
    ['an escape that would do the same', `URI=${kiosk};Subject="\\,By=${ingress};URI=${orders}`],
    ['an empty last element', `${hops(kiosk)},`],
    ['a dot segment', hops('spiffe://corp.test/ns/x/../retail/sa/kiosk')],
    ['a domain that only starts like a listed one', hops(spiffeId('retail/kiosk', 'corp.test.other.test'))],
    ['another scheme', hops(kiosk.replace('spiffe', 'https'))],
  ])('nobody is named by %s', async (_, value) => {
    await world.expectRefusal('unauthenticated', () => checkStock(from(value)))
  })

  test('a caller with a token and no certificate comes through the ingress', async () => {
    expect(await seenAs(world, from(hops(ingress), 'acme/buyer'))).toBe('acme/buyer')
  })
})

describe('l5d-client-id', () => {
  const world = useWorld({ mesh: { header: 'linkerd' }, config: (config) => delete config.trustDomains })

  test.each([
    'kiosk.retail.serviceaccount.identity.linkerd.corp.test.other.test',
    'kiosk.retail.deployment.identity.linkerd.corp.test',
    'retail.serviceaccount.identity.linkerd.corp.test',
    'kiosk/x.retail.serviceaccount.identity.linkerd.corp.test',
  ])('%s names nobody', async (id) => {
    const caller = world.caller(undefined, { headers: { 'l5d-client-id': id } })
    await world.expectRefusal('unauthenticated', () => checkStock(caller))
  })
})
