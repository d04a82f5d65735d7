import { generateKeyPairSync, randomUUID, sign } from 'node:crypto'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { stringify } from 'yaml'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { freePort, PROXY_CORE, startPinned } from './programs.js'

const MAIN = fileURLToPath(new URL('../../dist/main.js', import.meta.url))
/** On one core, V8's four helper threads would crowd out the one that serves calls. */
const PINNED_FLAGS = ['--v8-pool-size=1']
export const ISSUER = 'https://idp.test'
export const AUDIENCE = 'hopward'
export const AGENT = 'retail/inventory'
export const SUPPLIER = 'retail/supplier'
export const SERVER = 'retail/stock-db'
const SPIFFE_ID = 'spiffe://corp.test/storefront'

const folder = mkdtempSync(join(tmpdir(), 'hopward-bench-'))
process.on('exit', () => rmSync(folder, { recursive: true, force: true }))

export const pathOf = (name) => join(folder, name)

export function write(name, content) {
  mkdirSync(dirname(pathOf(name)), { recursive: true })
  writeFileSync(
    pathOf(name),
    typeof content === 'string' ? content : stringify(content, { aliasDuplicateObjects: false }),
  )
  return pathOf(name)
}

const { privateKey, publicKey } = generateKeyPairSync('rsa', { modulusLength: 2048 })
export const publicKeyFile = write('issuer.pem', publicKey.export({ format: 'pem', type: 'spki' }))
const jwksFile = write(
  'jwks.json',
  JSON.stringify({ keys: [{ ...publicKey.export({ format: 'jwk' }), kid: 'bench' }] }),
)

/** An RS256 token of about 900 bytes. `more` adds or replaces claims. */
export function token(client = 'storefront', scope = 'read write', more = {}) {
  const iat = Math.floor(Date.now() / 1000)
  const claims = {
    iss: ISSUER,
    aud: AUDIENCE,
    sub: client,
    client_id: client,
    scope,
    iat,
    exp: iat + 7200,
    jti: randomUUID(),
  }
  const signed = [
    { alg: 'RS256', typ: 'at+jwt', kid: 'bench' },
    { ...claims, ...more, note: 'x'.repeat(160) },
  ]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.')
  return `${signed}.${sign('sha256', Buffer.from(signed), privateKey).toString('base64url')}`
}

const authority = createAuthority({ name: 'corp.test' })
export const clientTls = { ca: authority.cert, ...issue(authority, { uris: [SPIFFE_ID] }) }

export const smallPolicy = (mtls) => ({
  version: 1,
  tenants: ['retail'],
  agents: {
    'retail/storefront': {
      identity: { oauth: { issuer: 'corp', client: 'storefront' }, ...(mtls && { spiffe: SPIFFE_ID }) },
      startsChains: true,
    },
    [AGENT]: { dispatch: 'by-skill', skills: { 'check-stock': { scopes: ['read'] } } },
  },
  allow: { storefront: { from: 'retail/storefront', to: AGENT } },
})

/** A gateway with everything on: policy, ticket, identity token, audit file, metrics and the embedded store. */
export async function startHopward(
  name,
  agentPort,
  { mtls, policy, targets = [AGENT], extra, under = [], nodeFlags = [] } = {},
) {
  const [port, adminPort] = [await freePort(), await freePort()]
  for (const [file, content] of Object.entries(policy ?? { 'policy.yaml': smallPolicy(mtls) }))
    write(`${name}/policies/${file}`, content)
  const server = issue(authority, { ips: ['127.0.0.1'] })
  const upstream = { url: `http://127.0.0.1:${agentPort}/a2a`, forwardHeaders: ['x-bench-task'] }
  const config = write(`${name}/gateway.yaml`, {
    publicUrl: `${mtls ? 'https' : 'http'}://127.0.0.1:${port}`,
    listen: { port },
    admin: { port: adminPort },
    ...(mtls && {
      tls: { cert: write(`${name}/gateway.pem`, server.cert), key: write(`${name}/gateway.key`, server.key) },
      trustDomains: { 'corp.test': { bundle: write('corp.test.pem', authority.cert) } },
    }),
    issuers: { corp: { issuer: ISSUER, audience: AUDIENCE, jwksFile } },
    upstreams: Object.fromEntries(targets.map((target) => [target, upstream])),
    audit: { file: 'audit.jsonl' },
    ...extra,
  })
  const flags = [...PINNED_FLAGS, ...(process.env.BENCH_NODE_FLAGS?.match(/\S+/g) ?? [])]
  const [command, ...args] = [...under, process.execPath, ...flags, ...nodeFlags, MAIN, 'serve', '--config', config]
  const gateway = await startPinned(PROXY_CORE, adminPort, command, args)

  /** The sum of a metric's samples whose line matches. */
  async function metric(pattern) {
    const lines = (await (await fetch(`http://127.0.0.1:${adminPort}/metrics`)).text()).split('\n')
    return lines.filter((line) => pattern.test(line)).reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0)
  }
  // A refusal can have status 200, so the load generator alone would not notice one. Calls cut off at the end of
  // a round count as caller_left.
  const refusals = () => metric(/^hopward_decisions_total.*decision="deny",reason="(?!caller_left|bad_request)/)
  return {
    ...gateway,
    port,
    metric,
    refusals,
    keysFile: pathOf(`${name}/data/keys.json`),
    auditFile: pathOf(`${name}/audit.jsonl`),
  }
}
