import { expect, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { kiosk } from '../support/spiffe.js'
import { toYaml, useWorld } from '../support/world.js'

const world = useWorld({ mesh: { header: 'xfcc' } })
const mesh = (fields) => (config) => Object.assign(config.mesh, fields)
const set = (fields) => (config) => Object.assign(config, fields)
const pin =
  (spiffeId) =>
  ({ upstreams }) =>
    Object.assign(upstreams['retail/orders'], { url: 'https://127.0.0.1:1/a2a', tls: { spiffeId } })
const bundle =
  (text) =>
  ({ trustDomains }) =>
    Object.assign(trustDomains['corp.test'], { bundle: world.write('bundle.json', text) })

test.each([
  ['both mesh and tls', set({ tls: { cert: 'certs/gateway.pem', key: 'certs/gateway.key' } }), /mesh/],
  ['an unknown header format', mesh({ header: 'envoy' }), /xfcc/],
  ['no proxy address', mesh({ from: [] }), /from/],
  ['a host name as a proxy address', mesh({ from: ['proxy.test'] }), /from/],
  ['a prefix that is too long', mesh({ from: ['127.0.0.1/33'] }), /from/],
  ['an empty prefix', mesh({ from: ['127.0.0.1/'] }), /from/],
  ['no trust domain for the mesh', mesh({ trustDomains: [] }), /trustDomains/],
  ['a proxy that is no SPIFFE ID', mesh({ proxies: ['ingress'] }), /proxies/],
  ['Traefik and a domain without a bundle', mesh({ header: 'traefik', trustDomains: ['other.test'] }), /other\.test/],
  ['a pinned ID that is none', pin('orders'), /spiffeId/],
  ['a pinned ID whose domain has no bundle', pin(kiosk.replace('corp', 'other')), /other\.test/],
  ['a Workload API without an address', set({ workloadApi: {} }), /SPIFFE_ENDPOINT_SOCKET/],
  ['a SPIFFE bundle without keys', bundle('{}'), /bundle\.json/],
  ['half a SPIFFE bundle', bundle('{"keys": ['), /bundle\.json/],
])('the gateway does not start with %s, and says why', async (_, spoil, cause) => {
  const config = { ...structuredClone(world.config), dataDir: 'other-data' }
  spoil(config)
  const file = world.write('broken.yaml', toYaml(config))
  const env = { ...process.env, SPIFFE_ENDPOINT_SOCKET: undefined }
  const { code, stderr } = await hopward(['serve', '--config', file], { env })
  expect(stderr).toMatch(cause)
  expect(stderr).not.toMatch(/^\s+at |EADDRINUSE/m)
  expect(code).toBe(2)
})
