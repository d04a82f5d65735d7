import { X509Certificate } from 'node:crypto'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { MESH_FORMATS } from '../../dist/identity/mesh/formats.js'
import { parseXfcc } from '../../dist/identity/mesh/xfcc.js'
import { readExtensions } from '../../dist/identity/spiffe/certificate.js'
import { leafId } from '../../dist/identity/spiffe/svid.js'
import { dersOf, forwarded, xfccElement } from '../support/mesh.js'
import { attempt, byteEdits, edit, editBytes, edits, fuzz, spoilt, textOf } from './fuzz.js'

const ID = 'spiffe://corp.test/ns/retail/sa/kiosk'
const OTHER = 'spiffe://corp.test/ns/finance/sa/payments'
const PIECES = [...'",;=\\ :.%a-', '\\"', 'URI=', `;URI=${OTHER}`, 'Subject="', '%2C', '%0A']
const authority = createAuthority({ name: 'corp.test' })
const { cert } = issue(authority, { uris: [ID], dnsNames: ['kiosk.corp.test'] })
const [der] = dersOf(cert)
const read = (format, values) => attempt(() => MESH_FORMATS[format].read(values, { proxies: [] }))

test('x-forwarded-client-cert gives back quoted values whatever they hold', () =>
  fuzz(fc.array(fc.array(textOf(PIECES), { minLength: 1 }), { minLength: 1, maxLength: 3 }), (elements) => {
    const pair = (value) => `DNS="${value.replace(/["\\]/g, '\\$&')}"`
    const header = elements.map((values) => values.map(pair).join(';')).join(',')
    expect(parseXfcc(header).map((element) => element.get('dns'))).toEqual(elements)
    return true
  }))

test("nothing that a caller writes before the proxy's element changes who is named", () =>
  fuzz(spoilt(fc.constantFrom(xfccElement(OTHER), `URI=${OTHER};Subject="CN=a"`), PIECES), (written) => {
    const assertion = read('xfcc', [`${written},${xfccElement(ID)}`])
    if (assertion) expect(assertion.id).toBe(ID)
    return assertion
  }))

test('a Linkerd name is read whole', () =>
  fuzz(spoilt(fc.constant(forwarded.linkerd(cert)['l5d-client-id']), [...PIECES, '/', '/sa/']), (name) => {
    const assertion = read('linkerd', [name])
    if (!assertion) return false
    const [, , domain, , namespace, , account, ...more] = assertion.id.split('/')
    const [start, end] = name.split(/\.serviceaccount\.identity\.[^.]+\./)
    expect([start, end, more]).toEqual([`${account}.${namespace}`, domain, []])
    return true
  }))

test.each(['nginx', 'traefik', 'rfc9440'])('a spoilt %s header never passes for another signed identity', (format) => {
  const [first, ...others] = MESH_FORMATS[format].headers.map((name) => forwarded[format](cert)[name])
  const { publicKey } = new X509Certificate(authority.cert)
  const check = (changes) => {
    const [leaf] = read(format, [edit(first, changes), ...others])?.chain ?? []
    if (!leaf?.verify(publicKey)) return false
    expect(leafId(leaf).id).toBe(ID)
    return true
  }
  return fuzz(edits(fc.constantFrom('', ...PIECES)), check, { accepted: 0.001 })
})

test('names that imitate a list of names are read as they were issued', () =>
  fuzz(
    fc.array(textOf([ID, ', URI:', '"', '\0', ',', 'a'], 3), { minLength: 1, maxLength: 3 }),
    (tails) => {
      const uris = tails.map((tail) => `x:${tail}`)
      expect(readExtensions(dersOf(issue(authority, { uris }).cert)[0]).uris).toEqual(uris)
      return true
    },
    { share: 0.05 },
  ))

test('spoilt DER that we and OpenSSL both read has the same URIs for both', () => {
  const overwrites = byteEdits.map((all) => all.map(([place, , bytes]) => [place, bytes.length, bytes]))
  return fuzz(fc.oneof(overwrites, byteEdits), (changes) => {
    const certificate = attempt(() => new X509Certificate(editBytes(der, changes)))
    const ours = certificate && attempt(() => readExtensions(certificate.raw))
    // OpenSSL forgives a wrong tag on the list of names. We then find no URI, and so no caller.
    if (!ours?.uris.length || !certificate.subjectAltName) return false
    // Node writes a name with odd characters as a JSON string, with its commas escaped.
    const uris = certificate.subjectAltName
      .split(', ')
      .flatMap((name) => (name.startsWith('URI:') ? name.slice(4) : []))
    expect(ours.uris).toEqual(uris.map((uri) => (uri.startsWith('"') ? JSON.parse(uri) : uri)))
    if (certificate.ca) expect(ours.ca).toBe(true)
    return true
  })
})
