import { generateKeyPairSync } from 'node:crypto'
import { expect, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { commonName, signCertificate } from '../../dist/cli/pki/certificate.js'
import { alternativeNames } from '../../dist/cli/pki/extensions.js'
import { parseXfcc } from '../../dist/identity/mesh/xfcc.js'
import { parsePemCertificates } from '../../dist/identity/spiffe/certificate.js'
import { verifySvid } from '../../dist/identity/spiffe/svid.js'
import { bundleOf } from '../../dist/identity/spiffe/trust-bundle.js'
import { NOW } from './support.js'

const spiffeId = 'spiffe://a.test/app'
const life = (from, to) => ({ notBefore: new Date(NOW + from * 1000), notAfter: new Date(NOW + to * 1000) })
const authority = (name, parent, to = 900) => createAuthority({ name, parent, ...life(-900, to) })
const root = authority('root')
const below = (depth) => (depth === 0 ? root : authority(`level ${depth}`, below(depth - 1)))
const leaf = (signer, more) => parsePemCertificates(issue(signer, { uris: [spiffeId], ...life(0, 60), ...more }).cert)
const verify = (chain, bundled = '') =>
  verifySvid(chain, new Map([['a.test', bundleOf(parsePemCertificates(root.cert + bundled))]]), NOW)
const [middle, deep] = [below(1), below(8)]

test.each([
  ['from its first moment', leaf(root), '', 60],
  ['until its intermediate expires', leaf(authority('short', root, 30)), '', 30],
  ['with an intermediate from the bundle', leaf(middle).slice(0, 1), middle.cert, 60],
  ['in a chain of eight', leaf(deep.parent), '', 60],
])('an SVID holds %s', (_, chain, bundled, seconds) => {
  expect(verify(chain, bundled)).toEqual({ spiffeId, expiresAt: NOW + seconds * 1000 })
})

const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' })
const subject = commonName('twice')
const extensions = [spiffeId, `${spiffeId}2`].flatMap((uri) => alternativeNames({ uris: [uri] }))
const namedTwice = signCertificate({ subject, publicKey, extensions, ...life(0, 60) }, { name: subject, privateKey })
const notCa = issue(root, { ...life(0, 60), keyUsage: ['keyCertSign'] })
test.each([
  ['no certificate', [], '1 to 8'],
  ['a chain of nine', leaf(deep), '1 to 8'],
  ['a path that lacks a link', leaf(deep).slice(0, 8), 'current root'],
  ['a CA', leaf(root, { ca: true, keyUsage: ['digitalSignature'] }), 'is a CA'],
  ['a signer of lists', leaf(root, { keyUsage: ['cRLSign'] }), 'is a CA'],
  ['a repeated extension', parsePemCertificates(namedTwice), 'cannot be read'],
  ['no URI', leaf(root, { uris: [] }), '0 URI names'],
  ['two URIs', leaf(root, { uris: [spiffeId, spiffeId] }), '2 URI names'],
  ['another kind of URI', leaf(root, { uris: ['https://a.test/app'] }), 'not a workload'],
  ['an early certificate', leaf(root, life(1, 60)), 'is valid from'],
  ['a certificate at its end', leaf(root, life(-60, 0)), 'is valid from'],
  ['another trust domain', leaf(root, { uris: ['spiffe://b.test/app'] }), 'has no bundle'],
  ["a namesake of the root's", leaf(authority('root')), 'current root'],
  ['an expired intermediate', leaf(authority('old', root, 0)), 'current root'],
  ['a signer that is no CA', leaf({ ...notCa, parent: root }), 'current root'],
])('%s is no SVID', (_, chain, cause, bundled) => expect(verify(chain, bundled)).toMatch(cause))

test.each([
  ['URI=a;Hash=bb,uri=c;URI=d', [{ uri: ['a'], hash: ['bb'] }, { uri: ['c', 'd'] }]],
  [String.raw`Subject="a,b;\"c\\";URI=`, [{ subject: ['a,b;"c\\'], uri: [''] }]],
  ...['', 'URI=a,', 'URI="a,URI=b', 'URI="a"b', 'URI=a"b', ' URI=a', '=a'].map((header) => [header, undefined]),
])('the forwarded certificate header %j is read whole or not at all', (header, expected) => {
  expect(parseXfcc(header)?.map(Object.fromEntries)).toEqual(expected)
})
