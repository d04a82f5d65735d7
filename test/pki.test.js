import { spawnSync } from 'node:child_process'
import { X509Certificate } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:https'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import forge from 'node-forge'
import { Agent, request } from 'undici'
import { afterEach, beforeEach, describe, expect, test } from 'vitest'
import { createAuthority, issue } from '../dist/cli/pki/authority.js'
import { main } from './support/cli.js'

const ID = 'spiffe://corp.example/ns/retail/sa/orders'
const DAY = 86_400_000

/** Does a mutual TLS handshake, and gives what the server made of the client. */
async function handshake(ca, serverPair, clientPair) {
  const options = { ...serverPair, ca, requestCert: true, rejectUnauthorized: false }
  const server = createServer(options, ({ socket }, response) => {
    response.end(socket.authorized ? socket.getPeerCertificate().subjectaltname : socket.authorizationError)
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const dispatcher = new Agent({ connect: { ...clientPair, ca } })
  try {
    return await (await request(`https://127.0.0.1:${server.address().port}`, { dispatcher })).body.text()
  } finally {
    await dispatcher.close()
    server.close()
  }
}

describe('the authority', () => {
  const present = (root, client) => handshake(root.cert, issue(root, { ips: ['127.0.0.1'] }), client)

  test.each([
    ['ec', 'ec'],
    ['ec', 'rsa'],
    ['rsa', 'ec'],
    ['rsa', 'rsa'],
  ])('with an %s key issues %s certificates that TLS accepts', async (rootType, keyType) => {
    const root = createAuthority({ name: 'Root', keyType: rootType })
    const client = issue(root, { uris: [ID], keyType })
    expect(new X509Certificate(root.cert).publicKey.asymmetricKeyType).toBe(rootType)
    expect(new X509Certificate(client.cert).publicKey.asymmetricKeyType).toBe(keyType)
    expect(await present(root, client)).toBe(`URI:${ID}`)
  })

  test('sends its intermediates after the leaf', async () => {
    const root = createAuthority({ name: 'Root' })
    const team = createAuthority({ name: 'Team', parent: createAuthority({ name: 'Région', parent: root }) })
    const client = issue(team, { uris: [ID] })
    expect(client.cert.match(/BEGIN CERTIFICATE/g)).toHaveLength(3)
    expect(await present(root, client)).toBe(`URI:${ID}`)
  })

  test('gives a leaf the extensions of an X.509-SVID', () => {
    // RSA, so that node-forge's own parser can read it.
    const { cert } = issue(createAuthority({ name: 'Root', keyType: 'rsa' }), { uris: [ID], keyType: 'rsa' })
    const parsed = forge.pki.certificateFromPem(cert)
    expect(parsed.getExtension('basicConstraints').cA).toBe(false)
    expect(parsed.getExtension('extKeyUsage')).toMatchObject({ serverAuth: true, clientAuth: true })
    expect(parsed.getExtension('keyUsage')).toMatchObject({
      critical: true,
      digitalSignature: true,
      keyCertSign: false,
      cRLSign: false,
    })
  })

  test('writes dates on both sides of 2050', () => {
    const dates = { notBefore: new Date('2049-12-31T23:59:59Z'), notAfter: new Date('2050-01-01T00:00:00Z') }
    const { validFrom, validTo } = new X509Certificate(issue(createAuthority({ name: 'Root' }), dates).cert)
    expect({ notBefore: new Date(validFrom), notAfter: new Date(validTo) }).toEqual(dates)
  })
})

describe('hopward certs', () => {
  let cwd
  beforeEach(() => {
    cwd = mkdtempSync(join(tmpdir(), 'hopward-certs-'))
  })
  afterEach(() => rmSync(cwd, { recursive: true }))

  const certs = (...args) => spawnSync(process.execPath, [main, 'certs', ...args], { cwd, encoding: 'utf8' })
  const actions = (...args) => JSON.parse(certs('--json', ...args).stdout).map(({ action }) => action)
  const path = (file) => join(cwd, 'certs', file)
  const read = (file) => readFileSync(path(file), 'utf8')
  const pair = (stem) => ({ cert: read(`${stem}.pem`), key: read(`${stem}.key`) })
  const connectAs = (stem) => handshake(read('corp.example.pem'), pair('gateway'), pair(stem))
  const files = () => readdirSync(cwd, { recursive: true }).filter((file) => statSync(join(cwd, file)).isFile())
  const contents = () => files().map((file) => [file, readFileSync(join(cwd, file), 'utf8')])

  test('makes a working PKI in certs/, with keys for their owner only', async () => {
    const { status, stdout } = certs()
    expect(status).toBe(0)
    expect(stdout).toContain(ID)
    expect(await connectAs('retail/orders')).toBe(`URI:${ID}`)
    const keys = files().filter((file) => file.endsWith('.key'))
    expect(new Set(keys.map((file) => statSync(join(cwd, file)).mode & 0o777))).toEqual(new Set([0o600]))
  })

  test('adds callers under the same authority, and changes nothing else', async () => {
    certs()
    const before = contents()
    const names = ['billing/invoices', 'spiffe://corp.example/ns/billing/sa/invoices', 'spiffe://corp.example/batch']
    expect(actions(...names)).toEqual(['kept', 'kept', 'created', 'created'])
    expect(contents()).toEqual(expect.arrayContaining(before))
    expect(await connectAs('billing/invoices')).toBe('URI:spiffe://corp.example/ns/billing/sa/invoices')
    expect(await connectAs('batch')).toBe('URI:spiffe://corp.example/batch')
  })

  test('takes a folder and a trust domain', () => {
    certs('--dir', 'pki', '--trust-domain', 'bank.test', 'a/b')
    const leaf = new X509Certificate(readFileSync(join(cwd, 'pki/a/b.pem')))
    expect(leaf.subjectAltName).toBe('URI:spiffe://bank.test/ns/a/sa/b')
    expect(leaf.verify(new X509Certificate(readFileSync(join(cwd, 'pki/bank.test.pem'))).publicKey)).toBe(true)
  })

  test('adds hosts to the gateway, and loses none', () => {
    certs('a/b', '--host', 'one.test')
    expect(actions('a/b', '--host', 'two.test', '--host', '192.0.2.1')).toEqual(['kept', 'reissued', 'kept'])
    expect(actions('a/b')).toEqual(['kept', 'kept', 'kept'])
    const gateway = new X509Certificate(read('gateway.pem'))
    for (const host of ['localhost', 'one.test', 'two.test']) expect(gateway.checkHost(host)).toBe(host)
    for (const ip of ['127.0.0.1', '::1', '192.0.2.1']) expect(gateway.checkIP(ip)).toBe(ip)
  })

  test('reissues a certificate that has expired', async () => {
    certs('retail/orders')
    const dates = { notBefore: new Date(Date.now() - 2 * DAY), notAfter: new Date(Date.now() - DAY) }
    const old = issue(pair('corp.example'), { uris: [ID], ...dates })
    writeFileSync(path('retail/orders.pem'), old.cert)
    writeFileSync(path('retail/orders.key'), old.key)
    expect(await connectAs('retail/orders')).toBe('CERT_HAS_EXPIRED')
    expect(actions('retail/orders')).toEqual(['kept', 'kept', 'reissued'])
    expect(await connectAs('retail/orders')).toBe(`URI:${ID}`)
  })

  test.each([
    ['an authority without its key', () => rmSync(path('corp.example.key')), [], /has no .*corp\.example\.key/],
    ['a key without its authority', () => rmSync(path('corp.example.pem')), [], /has no .*corp\.example\.pem/],
    ['a broken authority', () => writeFileSync(path('corp.example.pem'), 'x'), [], /not a PEM certificate/],
    ['the wrong key', () => writeFileSync(path('corp.example.key'), read('gateway.key')), [], /is not the key of/],
    ['another authority’s files', () => {}, ['--trust-domain', 'bank.test'], /was not issued by/],
    ['another identity’s files', () => {}, ['spiffe://corp.example/a/b'], /holds another identity/],
  ])('stops at %s, and writes nothing', (_name, damage, args, cause) => {
    certs('a/b')
    damage()
    const before = contents()
    expect(certs('new/caller', ...args)).toMatchObject({ status: 2, stderr: expect.stringMatching(cause) })
    expect(contents()).toEqual(before)
  })

  test.each([
    [['orders'], /neither tenant\/agent nor/],
    [['../orders'], /neither tenant\/agent nor/],
    [['spiffe://corp.example/a/../../b'], /neither tenant\/agent nor/],
    [['spiffe://other.test/a'], /must start with spiffe:\/\/corp\.example\//],
    [['spiffe://corp.example/corp.example'], /would share/],
    [['--trust-domain', '../Corp'], /not a trust domain/],
    [['--trust-domain', '..'], /not a trust domain/],
    [['--host', 'https://gateway.test'], /not a host name/],
  ])('refuses %j', (args, cause) => {
    expect(certs(...args)).toMatchObject({ status: 2, stderr: expect.stringMatching(cause) })
    expect(files()).toEqual([])
  })
})
