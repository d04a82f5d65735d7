import { randomUUID } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll } from 'vitest'
import { createAuthority, issue } from '../../../dist/cli/pki/authority.js'
import { createCaller } from '../../support/caller.js'
import { hopward } from '../../support/cli.js'
import { spiffeId } from '../../support/company.js'
import { reservePort } from '../../support/loopback.js'
import { startSdkAgent } from '../../support/sdk-agent.js'
import { toYaml } from '../../support/world.js'
import { startPod } from './pod.js'
import { serve, useFolder } from './run.js'

function policyFor(domain, more) {
  const agent = (name, fields) => [name, { identity: { spiffe: spiffeId(name, domain) }, ...fields }]
  const agents = Object.fromEntries([
    agent('retail/kiosk', { startsChains: true }),
    agent('retail/inventory', { skills: { reserve: { mayCall: ['retail/ledger/record'] } } }),
    agent('retail/ledger', { skills: { record: {} } }),
    ...Object.entries(more),
  ])
  return { version: 1, tenants: ['retail'], agents, allow: { retail: { from: ['retail/*'], to: ['retail/*'] } } }
}

/** What the docs have a user provide: two agents, Valkey with TLS and a password, and the Secrets and ConfigMaps. */
export function useCluster() {
  const folder = useFolder()
  const file = (name) => join(folder, name)
  const authority = createAuthority({ name: 'corp.example' })
  const { cert, key } = issue(authority, { ips: ['127.0.0.1'] })
  const tls = { 'tls.crt': cert, 'tls.key': key }
  const bundle = { 'ca.crt': authority.cert }
  const password = randomUUID()
  let valkey

  const cluster = {
    /** A caller with this agent's certificate, or with none. */
    caller(url, name, options) {
      const certificate = name && issue(authority, { uris: [spiffeId(name, 'corp.example')] })
      return createCaller({ url, tls: { ca: authority.cert, ...certificate }, ...options })
    },
    /** `holder` is the agent whose certificate the pod is given. */
    start(
      objects,
      { domain = 'corp.example', holder = 'retail/inventory', agents = {}, mcpServers, apiServer, edit } = {},
    ) {
      const identity = issue(authority, { uris: [spiffeId(holder, domain)] })
      const configMap = {
        'corp-bundle': bundle,
        'hopward-policies': { 'retail.yaml': toYaml({ ...policyFor(domain, agents), mcpServers }) },
      }
      const secret = {
        'hopward-tls': tls,
        'inventory-hopward-tls': tls,
        'inventory-identity': { 'tls.crt': identity.cert, 'tls.key': identity.key },
        'hopward-keys': { 'keys.json': readFileSync(file('keys.json')) },
        'hopward-store': { url: cluster.storeUrl, password, ...bundle },
      }
      return startPod(objects, { configMap, secret, apiServer }, folder, edit)
    },
  }

  beforeAll(async () => {
    await hopward(['keys', 'new', '--out', file('keys.json')])
    for (const [name, text] of Object.entries({ ...tls, ...bundle })) writeFileSync(file(name), text)
    const port = await reservePort()
    const args = [
      ...['--bind', '127.0.0.1', '--port', '0', '--tls-port', `${port}`, '--dir', folder, '--requirepass', password],
      ...['--tls-cert-file', file('tls.crt'), '--tls-key-file', file('tls.key'), '--tls-ca-cert-file', file('ca.crt')],
      ...['--tls-auth-clients', 'optional'],
    ]
    valkey = await serve('valkey-server', args, (output) => output.includes('Ready to accept connections'))
    cluster.storeUrl = `rediss://127.0.0.1:${port}`
    cluster.inventory = await startSdkAgent({ name: 'retail/inventory', skills: ['reserve'] })
    cluster.ledger = await startSdkAgent({ name: 'retail/ledger', skills: ['record'] })
  })
  afterAll(() => Promise.all([valkey, cluster.inventory, cluster.ledger].map((server) => server?.stop())))
  return cluster
}
