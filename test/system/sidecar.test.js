import { createServer, request } from 'node:http'
import { join } from 'node:path'
import { createServer as everything } from '@modelcontextprotocol/server-everything/dist/server/index.js'
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { parse } from 'yaml'
import { envelope } from '../support/caller.js'
import { spiffeId } from '../support/company.js'
import { listen, reservePort } from '../support/loopback.js'
import { startMcpServer } from '../support/mcp-servers.js'
import { xfccElement } from '../support/mesh.js'
import { message } from '../support/messages.js'
import { useCluster } from './support/cluster.js'
import { describeClusterPages } from './support/cluster-pages.js'
import { objectsOf, ofKind, useApiServer } from './support/kubernetes.js'
import { root, run, SLOW, serve } from './support/run.js'

const UNCHANGED = 'test/system/unchanged/agent.js'

const server = useApiServer(['retail'])
const cluster = useCluster()
const send = (caller, skill, headers, fields) =>
  caller.request('/', { body: envelope('SendMessage', { message: message(skill, fields) }), headers })
const vouchedFor = (name) => ({ 'x-forwarded-client-cert': xfccElement(spiffeId(name, 'cluster.local')) })
const throughEnvoy = (url, name) =>
  cluster.caller(url, undefined, { localAddress: '127.0.0.6', headers: vouchedFor(name) })

/** Stands in for the Envoys between two pods: it names the caller, from the address that the gateway believes. */
async function startEnvoy(url, name) {
  const proxy = createServer((incoming, outgoing) => {
    const { method, headers } = incoming
    const options = { method, headers: { ...headers, ...vouchedFor(name) }, localAddress: '127.0.0.6' }
    const relay = (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers))
    incoming.pipe(request(url + incoming.url, options, relay).on('error', () => outgoing.destroy()))
  })
  const { origin, stop } = await listen(proxy)
  onTestFinished(stop)
  return origin
}

/** An agent that imports nothing of Hopward, under OpenTelemetry's auto-instrumentation. */
async function startUnchanged(settings) {
  const quiet = ['TRACES_EXPORTER', 'METRICS_EXPORTER', 'LOGS_EXPORTER', 'NODE_RESOURCE_DETECTORS']
  const variables = [
    ...Object.entries(settings).map((pair) => pair.join('=')),
    ...quiet.map((name) => `OTEL_${name}=none`),
  ]
  const command = [process.execPath, '--require', '@opentelemetry/auto-instrumentations-node/register', UNCHANGED]
  const { stop } = await serve('env', [...variables, ...command], (output) => output.includes('running'), { cwd: root })
  onTestFinished(stop)
}

describe.each([
  { variant: 'plain', domain: 'corp.example', kinds: [], callerOf: cluster.caller, wayTo: (url) => url },
  {
    variant: 'istio',
    domain: 'cluster.local',
    kinds: ['authorizationpolicy', 'peerauthentication'],
    callerOf: throughEnvoy,
    wayTo: startEnvoy,
  },
])('the $variant sidecar', ({ variant, domain, kinds, callerOf, wayTo }) => {
  let manifests
  let objects
  let pod
  let agent

  beforeAll(async () => {
    manifests = await run('kubectl', ['kustomize', join(root, 'deploy/sidecar', variant)])
    objects = objectsOf(manifests)
    pod = ofKind(objects, 'Deployment').spec.template.spec
    agent = pod.containers.find(({ name }) => name === 'agent')
  })

  /** The manifests with another name, and the addresses of this test. `ledger` is that agent's sidecar. */
  async function startBeside(name, { upstream = cluster[name].upstream, ledger, more, ...options } = {}) {
    const holder = `retail/${name}`
    const url = ledger && (await wayTo(ledger.url, holder))
    const edit = (config) => {
      config.upstreams = { [holder]: { ...config.upstreams['retail/inventory'], ...upstream } }
      config.outbound = { [holder]: config.outbound['retail/inventory'] }
      config.peers = url && { 'retail/ledger': { ...config.peers['retail/ledger'], url } }
      more?.(config)
    }
    const started = await cluster.start(objects, { domain, holder, edit, ...options })
    const outbound = `http://127.0.0.1:${started.config.outbound[holder].port}`
    return {
      ...started,
      outbound,
      records: () => started.gateway.stdout.map((line) => JSON.parse(line)).filter(({ kind }) => !kind),
    }
  }

  test('passes a dry run at the restricted level', async () => {
    const always = ['configmap', 'deployment', 'networkpolicy', 'service', 'serviceaccount']
    expect(await server.dryRun(manifests)).toEqual([...always, ...kinds].sort())
  })

  test('leaves no way to the agent but the gateway', () => {
    const { HOST, PORT, LEDGER_URL } = Object.fromEntries(agent.env.map(({ name, value }) => [name, value]))
    const { upstreams, outbound } = parse(ofKind(objects, 'ConfigMap').data['gateway.yaml'])
    expect(new URL(LEDGER_URL).host).toBe(`127.0.0.1:${outbound['retail/inventory'].port}`)
    expect(HOST).toBe('127.0.0.1')
    expect(new URL(upstreams['retail/inventory'].url).host).toBe(`${HOST}:${PORT}`)
    expect(ofKind(objects, 'Service').spec.ports.map((port) => port.targetPort)).toEqual(['calls'])
    const open = ofKind(objects, 'NetworkPolicy').spec.ingress.flatMap((rule) => rule.ports)
    const tunnel = variant === 'istio' ? [15008] : []
    expect([...new Set(open.map(({ port }) => port))]).toEqual([8443, 9090, ...tunnel])
    if (variant === 'plain') return
    const { action, rules } = ofKind(objects, 'AuthorizationPolicy').spec
    expect([action, rules[0]]).toEqual(['DENY', { to: [{ operation: { notPorts: ['8443', '9090'] } }] }])
    expect(ofKind(objects, 'Service').spec.ports[0].appProtocol).toBe('http2')
  })

  test("gives the agent no way to the gateway's secrets", () => {
    expect(pod).toMatchObject({ automountServiceAccountToken: false, shareProcessNamespace: false })
    expect([agent.volumeMounts, agent.envFrom, ...agent.env.map((one) => one.valueFrom)].filter(Boolean)).toEqual([])
    expect(new Set(pod.containers.map((one) => one.securityContext.runAsUser)).size).toBe(2)
  })

  test('carries a chain to another sidecar, which refuses a call without it or after its end', async () => {
    const ledger = await startBeside('ledger')
    const inventory = await startBeside('inventory', { ledger })
    const kiosk = callerOf(inventory.url, 'retail/kiosk')
    const { task } = (await send(kiosk, 'reserve', {}, { text: 'need input' })).json.result
    const { baggage } = cluster.inventory.received.at(-1).headers

    const body = envelope('SendMessage', { message: message('record') })
    const onward = (headers) => cluster.caller(inventory.outbound).request('/agents/retail/ledger/', { body, headers })
    const before = cluster.ledger.requests.length
    expect((await onward()).reason).toBe('chain_required')
    expect(cluster.ledger.requests.length).toBe(before)

    const second = await onward({ baggage })
    expect(second.json.result.task.status.state).toBe('TASK_STATE_COMPLETED')
    await expect
      .poll(() => ledger.records().find(({ id }) => id === second.decision)?.chain)
      .toEqual(['retail/kiosk', 'retail/inventory'])

    await send(kiosk, undefined, {}, { taskId: task.id })
    expect((await onward({ baggage })).reason).toBe('chain_ended')
    expect(cluster.ledger.requests.length).toBe(before + 1)
  })

  test(
    'carries concurrent chains between unchanged agents, which hold only URLs',
    async () => {
      const tools = await startMcpServer({ server: () => everything().server, replies: 'sse' })
      onTestFinished(() => tools.stop())
      const [inventoryPort, ledgerPort, ownPort] = [await reservePort(), await reservePort(), await reservePort()]
      const at = (port) => ({ url: `http://127.0.0.1:${port}/a2a` })
      const identity = { spiffe: spiffeId('retail/ledger', domain) }
      const policy = {
        agents: { 'retail/ledger': { identity, skills: { record: { mayCall: ['retail/tools/echo'] } } } },
        mcpServers: { 'retail/tools': { tools: { echo: {} } } },
      }
      // Under a mesh, a sidecar reaches itself at its public address.
      const own = variant === 'istio' && { publicUrl: await wayTo(`http://127.0.0.1:${ownPort}`, 'retail/ledger') }
      const more = (config) => {
        config.upstreams['retail/tools'] = tools.upstream
        Object.assign(config, own, { listen: { port: ownPort } })
      }
      const ledger = await startBeside('ledger', { ...policy, upstream: at(ledgerPort), more })
      const inventory = await startBeside('inventory', { ...policy, upstream: at(inventoryPort), ledger })
      const { LEDGER_URL, OTEL_PROPAGATORS } = Object.fromEntries(agent.env.map(({ name, value }) => [name, value]))
      const NEXT_URL = inventory.outbound + new URL(LEDGER_URL).pathname
      const TOOLS_URL = `${ledger.outbound}/mcp/retail/tools`
      await Promise.all([
        startUnchanged({ NAME: 'inventory', SKILL: 'reserve', PORT: inventoryPort, NEXT_URL, OTEL_PROPAGATORS }),
        startUnchanged({ NAME: 'ledger', SKILL: 'record', PORT: ledgerPort, TOOLS_URL, OTEL_PROPAGATORS }),
      ])
      // The gateways started first, and ask again for a card that they could not read.
      const kiosk = callerOf(inventory.url, 'retail/kiosk')
      for (const caller of [kiosk, callerOf(ledger.url, 'retail/kiosk')]) {
        const status = async () => (await caller.request('/.well-known/agent-card.json')).status
        await expect.poll(status, { timeout: 30_000 }).toBe(200)
      }

      const words = ['kettle', 'toaster', 'mixer', 'grill']
      const replies = await Promise.all(words.map((text) => send(kiosk, undefined, {}, { text })))
      const chainIds = replies.map((reply, turn) => {
        const { metadata, next } = reply.json.result.task.status.message.parts[0].data
        expect(next).toMatchObject({ metadata: { hopward: { chainId: metadata.hopward.chainId } } })
        expect(next.next).toEqual({ text: `Echo: ${words[turn]}` })
        return metadata.hopward.chainId
      })
      expect(new Set(chainIds).size).toBe(words.length)
      const toolCalls = () => ledger.records().filter(({ operation }) => operation === 'tools/call')
      await expect
        .poll(() =>
          toolCalls()
            .map(({ chainId }) => chainId)
            .sort(),
        )
        .toEqual(chainIds.sort())
      expect(toolCalls()[0].chain).toEqual(['retail/kiosk', 'retail/inventory', 'retail/ledger'])
    },
    SLOW,
  )

  test('does not believe a caller that only claims a name', async () => {
    const { url } = await startBeside('inventory')
    const before = cluster.inventory.requests.length
    expect((await send(cluster.caller(url), 'reserve', vouchedFor('retail/kiosk'))).reason).toBe('unauthenticated')
    expect(cluster.inventory.requests.length).toBe(before)
  })
})

test("a gateway with only outbound and peers holds a first caller's certificate, and needs no shared keys or store", async () => {
  const objects = objectsOf(await run('kubectl', ['kustomize', join(root, 'deploy/sidecar/plain')]))
  const asIngress = (config) =>
    Object.assign(config, { upstreams: { 'retail/ledger': cluster.ledger.upstream }, outbound: {}, peers: {} })
  const ingress = await cluster.start(objects, { edit: asIngress })
  const edit = (config) => {
    for (const key of ['upstreams', 'tls', 'trustDomains', 'keys', 'store']) delete config[key]
    config.outbound = { 'retail/kiosk': config.outbound['retail/inventory'] }
    config.peers['retail/ledger'].url = ingress.url
  }
  const { config } = await cluster.start(objects, { holder: 'retail/kiosk', edit })
  const kiosk = cluster.caller(`http://127.0.0.1:${config.outbound['retail/kiosk'].port}`)
  const { json } = await kiosk.send('retail/ledger', message('record'))
  expect(json.result.task.status.state).toBe('TASK_STATE_COMPLETED')
  expect(cluster.ledger.received.at(-1).headers.baggage).toBeUndefined()
})

describeClusterPages(server)
