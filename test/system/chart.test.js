import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { parse } from 'yaml'
import { agentNetworkPolicy, chart, documented, minimal, render } from './support/helm.js'
import { objectsOf, ofKind, useApiServer } from './support/kubernetes.js'
import { root } from './support/run.js'

const rendered = async (values, flags) => objectsOf(await render(values, undefined, flags))
const WITH_ISTIO = ['--api-versions', 'security.istio.io/v1']
const monitorPrincipals = ['cluster.local/ns/agents/sa/peer']
const withConfig = (keys) => ({ config: { ...minimal.config, ...keys } })
const withStore = (keys) => ({ keys: documented.keys, store: { ...documented.store, ...keys } })
const mesh = {
  tls: {},
  ...withConfig({ mesh: { header: 'xfcc', from: ['127.0.0.6'], trustDomains: ['corp.example'] } }),
}
const peers = [{ podSelector: { matchLabels: { role: 'peer' } } }]
const everything = {
  ...documented,
  image: { ...documented.image, digest: `sha256:${'a'.repeat(64)}`, pullSecrets: [{ name: 'pull' }] },
  store: { ...documented.store, username: 'gateway', clientSecret: 'hopward-tls', retention: '90d' },
  service: { type: 'LoadBalancer', port: 8443, annotations: { team: 'a: b' } },
  route: { kind: 'Ingress', className: 'nginx' },
  serviceMonitor: { enabled: true, labels: { release: 'prometheus' } },
  networkPolicy: { callers: peers, monitors: peers, egress: [{ to: peers }] },
  env: [{ name: 'OTEL_SERVICE_NAME', value: 'edge' }],
  volumes: [{ name: 'spire', csi: { driver: 'csi.spiffe.io', readOnly: true } }],
  volumeMounts: [{ name: 'spire', mountPath: '/run/spire' }],
  podLabels: { team: 'platform', 'app.kubernetes.io/name': 'other' },
  podAnnotations: { note: 'true' },
  nodeSelector: { pool: 'edge' },
  tolerations: [{ key: 'edge', operator: 'Exists' }],
}

describe('on a real API server, at the restricted level', () => {
  const server = useApiServer(['agents', 'retail'])
  const always = ['configmap', 'deployment', 'networkpolicy', 'service', 'serviceaccount']
  const replicated = ['poddisruptionbudget', 'service', 'servicemonitor']

  test.each([
    ['the fewest values', minimal, ['persistentvolumeclaim']],
    ['the documented values', documented, [...replicated, 'tlsroute']],
    ['the optional values', everything, [...replicated, 'ingress']],
    [
      'ambient',
      { ...everything, networkPolicy: { ...everything.networkPolicy, istioAmbient: true, monitorPrincipals } },
      [...replicated, 'ingress', 'authorizationpolicy'],
    ],
    ['a mesh and an existing claim', { ...minimal, ...mesh, persistence: { existingClaim: 'old' } }, []],
  ])('%s pass', async (_, values, kinds) => {
    expect(await server.dryRun(await render(values))).toEqual([...always, ...kinds].sort())
  })

  test('the longest release name passes', async () => {
    expect(await server.dryRun(await render(documented, 'a'.repeat(53)))).toContain('servicemonitor')
  })

  test("the documented policy for an agent's pods passes", async () => {
    expect(await server.dryRun([agentNetworkPolicy])).toEqual(['networkpolicy'])
  })

  test('a weaker pod or a misspelt field would not', async () => {
    const objects = await rendered(documented)
    const [deployment, route] = [ofKind(objects, 'Deployment'), ofKind(objects, 'TLSRoute')]
    delete deployment.spec.template.spec.securityContext.seccompProfile
    await expect(server.dryRun([deployment])).rejects.toThrow('would violate PodSecurity "restricted')
    route.spec.hostname = 'agents.test'
    await expect(server.dryRun([route])).rejects.toThrow('unknown field')
  })
})

test.each([
  ['replicas that share nothing', { replicas: 2 }, 'several replicas need'],
  ['replicas without a store', { replicas: 2, keys: documented.keys }, 'several replicas need'],
  ['replicas without keys', { replicas: 2, store: documented.store }, 'several replicas need'],
  ['a store without keys', { store: documented.store }, 'store.url needs keys.secret'],
  ['a password in a URL', { keys: documented.keys, store: { url: 'rediss://:pw@store.test' } }, 'passwordSecret'],
  ['a Cluster without an address', { store: { cluster: true } }, 'need store.url'],
  ['a Cluster with Sentinels', withStore({ cluster: true, sentinel: { name: 'main' } }), 'not both'],
  ['nodes of a single server', withStore({ nodes: ['store.test:6379'] }), 'store.nodes needs'],
  ['a password in a node', withStore({ cluster: true, nodes: [':pw@store.test:6379'] }), 'nodes'],
  ['Sentinels without a name', withStore({ sentinel: { passwordSecret: 'watchers' } }), 'sentinel.name is required'],
  ["a Sentinel's password as a value", withStore({ sentinel: { name: 'main', password: 'pw' } }), 'password'],
  ['a store under config', withConfig({ store: { url: 'redis://store.test' } }), 'sets config.store itself'],
  ['no image', { image: {} }, 'image.repository is required'],
  ['no public URL', { config: {} }, 'config.publicUrl is required'],
  ['no policy', { policies: {} }, 'policies.configMap is required'],
  ['no certificate', { tls: {} }, 'tls.secret is required'],
  ['a mesh beside TLS', { config: mesh.config }, 'keep one of them'],
  ['a route around the mesh', { ...mesh, route: documented.route }, 'through the mesh'],
  ['a load balancer around the mesh', { ...mesh, service: { type: 'LoadBalancer' } }, 'through the mesh'],
  ['a route without a parent', { route: { kind: 'TLSRoute' } }, 'route.parentRefs is required'],
  ['an Ingress without a class', { route: { kind: 'Ingress' } }, 'route.className is required'],
  ['a monitor that is shut out', { serviceMonitor: { enabled: true } }, 'needs networkPolicy.monitors'],
  [
    'a monitor that Istio cannot match',
    { networkPolicy: { istioAmbient: true, monitors: peers } },
    'monitorPrincipals',
  ],
  ['a misspelt value', { replicaCount: 2 }, 'replicaCount'],
])('the chart refuses %s', async (_, values, cause) => {
  await expect(render({ ...minimal, ...values })).rejects.toThrow(cause)
})

test("a Cluster and Sentinels reach the configuration, and the Sentinels' password comes from its Secret", async () => {
  const nodes = ['one.test:26379', 'two.test:26379']
  const storeIn = (objects) => parse(ofKind(objects, 'ConfigMap').data['gateway.yaml']).store
  const ofCluster = storeIn(await rendered({ ...minimal, ...withStore({ cluster: true, nodes }) }))
  expect(ofCluster).toMatchObject({ cluster: true, nodes })
  expect(ofCluster).not.toHaveProperty('sentinel')

  const sentinel = { name: 'main', username: 'watcher' }
  const objects = await rendered({
    ...minimal,
    ...withStore({ nodes, sentinel: { ...sentinel, passwordSecret: 'watchers' } }),
  })
  const { env } = ofKind(objects, 'Deployment').spec.template.spec.containers[0]
  const { name } = env.find(({ valueFrom }) => valueFrom.secretKeyRef.name === 'watchers')
  expect(storeIn(objects)).toMatchObject({ nodes, sentinel: { ...sentinel, password: `\${${name}}` } })
  expect(storeIn(objects).password).not.toContain(name)
})

test('the embedded store has a lasting volume, and one pod at a time', async () => {
  const objects = await rendered(minimal)
  const { strategy, template } = ofKind(objects, 'Deployment').spec
  const { name, annotations } = ofKind(objects, 'PersistentVolumeClaim').metadata
  expect(strategy.type).toBe('Recreate')
  expect(template.spec.volumes).toContainEqual({ name: 'data', persistentVolumeClaim: { claimName: name } })
  expect(template.spec.containers[0].securityContext.readOnlyRootFilesystem).toBe(true)
  expect(annotations['helm.sh/resource-policy']).toBe('keep')
})

test('metrics are closed unless a monitor is named, and never on the public Service', async () => {
  expect(ofKind(await rendered(minimal), 'NetworkPolicy').spec.ingress).toEqual([{ ports: [{ port: 8443 }], from: [] }])
  const objects = await rendered(everything)
  const { matchLabels } = ofKind(objects, 'ServiceMonitor').spec.selector
  const isScraped = ({ metadata }) =>
    Object.entries(matchLabels).every(([key, value]) => metadata.labels[key] === value)
  const services = objects.filter(({ kind }) => kind === 'Service')
  const seen = services.map((one) => [one.spec.type, isScraped(one), ...one.spec.ports.map((port) => port.targetPort)])
  expect(seen.sort()).toEqual([
    [undefined, true, 'admin'],
    ['LoadBalancer', false, 'calls'],
  ])
})

test.each([
  ['an Istio mesh', mesh, {}, true, WITH_ISTIO],
  ['xfcc without Istio', mesh, {}, false],
  ['the ambient label', { podLabels: { 'istio.io/dataplane-mode': 'ambient' } }, {}, true],
  ['istioAmbient on', {}, { istioAmbient: true }, true],
  ['istioAmbient off', mesh, { istioAmbient: false }, false, WITH_ISTIO],
  ['no mesh', {}, {}, false, WITH_ISTIO],
])("with %s, ambient's tunnel is open to the listed peers only, or to none", async (_, values, more, open, flags) => {
  const egress = [{ to: peers, ports: [{ port: 443 }] }, { to: peers }]
  const networkPolicy = { callers: peers, monitors: peers, monitorPrincipals, egress, ...more }
  const objects = await rendered({ ...minimal, ...values, networkPolicy }, flags)
  expect(objects.some(({ kind }) => kind === 'AuthorizationPolicy')).toBe(open)
  const { spec } = ofKind(objects, 'NetworkPolicy')
  const ports = (port) => [{ port }, ...(open ? [{ port: 15008 }] : [])]
  const probes = ['169.254.7.127/32', 'fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128']
  expect(spec.ingress).toEqual([
    { from: peers, ports: ports(8443) },
    { from: peers, ports: ports(9090) },
    ...(open ? [{ from: probes.map((cidr) => ({ ipBlock: { cidr } })), ports: [{ port: 9090 }] }] : []),
  ])
  expect(spec.egress.slice(1)).toEqual([{ to: peers, ports: ports(443) }, { to: peers }])
})

const namespace = { namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'monitoring' } } }

test.each([
  ['nobody by default', {}, {}],
  ['a namespace', { monitors: [namespace] }, { notNamespaces: ['monitoring'] }],
  ['a range', { monitors: [{ ipBlock: { cidr: '10.1.0.0/24' } }] }, { notIpBlocks: ['10.1.0.0/24'] }],
  [
    'some pods, and not their namespace',
    { monitors: [{ ...namespace, ...peers[0] }], monitorPrincipals },
    { notPrincipals: monitorPrincipals },
  ],
  ['nobody if the monitors are outside the mesh', { monitors: peers, monitorPrincipals: [] }, {}],
])("ambient's tunnel leads to metrics for %s", async (_, networkPolicy, exempt) => {
  const objects = await rendered({ ...minimal, ...mesh, networkPolicy }, WITH_ISTIO)
  expect(ofKind(objects, 'AuthorizationPolicy').spec).toEqual({
    selector: ofKind(objects, 'Deployment').spec.selector,
    action: 'DENY',
    rules: [
      { to: [{ operation: { notPorts: ['8443', '9090'] } }], from: [{ source: { principals: ['*'] } }] },
      { to: [{ operation: { ports: ['9090'] } }], from: [{ source: { principals: ['*'], ...exempt } }] },
    ],
  })
})

test('Istio is told to forward HTTP/2, and Linkerd is left to detect the protocol', async () => {
  const protocol = async (values) =>
    ofKind(await rendered({ ...minimal, ...values }), 'Service').spec.ports[0].appProtocol
  const linkerd = { ...mesh, ...withConfig({ mesh: { ...mesh.config.mesh, header: 'linkerd' } }) }
  expect([await protocol(mesh), await protocol(linkerd), await protocol({})]).toEqual(['http2', undefined, undefined])
})

test('routes pass TLS through for the public host', async () => {
  const port = withConfig({ publicUrl: 'https://agents.test:8443' })
  expect(ofKind(await rendered({ ...documented, ...port }), 'TLSRoute').spec.hostnames).toEqual(['agents.test'])
  const { metadata, spec } = ofKind(await rendered({ ...everything, ...port }), 'Ingress')
  expect(metadata.annotations['nginx.ingress.kubernetes.io/ssl-passthrough']).toBe('true')
  expect(spec.rules[0].host).toBe('agents.test')
})

test('a longer shutdown replaces the pods, and gets its time', async () => {
  const pod = async (values) => ofKind(await rendered(values), 'Deployment').spec.template
  const [before, after] = [await pod(minimal), await pod({ ...minimal, shutdown: { timeoutSeconds: 300 } })]
  expect(after.metadata.annotations).not.toEqual(before.metadata.annotations)
  expect(after.spec.terminationGracePeriodSeconds).toBeGreaterThan(305)
})

test("the default image tag is the package's version", () => {
  const read = (...path) => parse(readFileSync(join(...path), 'utf8'))
  expect(read(chart, 'Chart.yaml').appVersion).toBe(read(root, 'package.json').version)
})
