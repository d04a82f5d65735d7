import { join } from 'node:path'
import { beforeAll, describe, expect, test } from 'vitest'
import { parse } from 'yaml'
import { envelope } from '../support/caller.js'
import { spiffeId } from '../support/company.js'
import { xfccElement } from '../support/mesh.js'
import { message } from '../support/messages.js'
import { useCluster } from './support/cluster.js'
import { objectsOf, ofKind, useApiServer } from './support/kubernetes.js'
import { root, run } from './support/run.js'

const server = useApiServer(['retail'])
const cluster = useCluster()
const send = (caller, skill, headers, fields) =>
  caller.request('/', { body: envelope('SendMessage', { message: message(skill, fields) }), headers })
const vouchedFor = (name) => ({ 'x-forwarded-client-cert': xfccElement(spiffeId(name, 'cluster.local')) })
const throughEnvoy = (url, name) =>
  cluster.caller(url, undefined, { localAddress: '127.0.0.6', headers: vouchedFor(name) })

describe.each([
  { variant: 'plain', domain: 'corp.example', kinds: [], callerOf: cluster.caller },
  {
    variant: 'istio',
    domain: 'cluster.local',
    kinds: ['authorizationpolicy', 'peerauthentication'],
    callerOf: throughEnvoy,
  },
])('the $variant sidecar', ({ variant, domain, kinds, callerOf }) => {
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

  function startBeside(name) {
    const edit = (config) => {
      config.upstreams = { [`retail/${name}`]: { ...config.upstreams['retail/inventory'], ...cluster[name].upstream } }
    }
    return cluster.start(objects, { domain, edit })
  }

  test('passes a dry run at the restricted level', async () => {
    const always = ['configmap', 'deployment', 'networkpolicy', 'service', 'serviceaccount']
    expect(await server.dryRun(manifests)).toEqual([...always, ...kinds].sort())
  })

  test('leaves no way to the agent but the gateway', () => {
    const { HOST, PORT } = Object.fromEntries(agent.env.map(({ name, value }) => [name, value]))
    const { upstreams } = parse(ofKind(objects, 'ConfigMap').data['gateway.yaml'])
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
    const [inventory, ledger] = await Promise.all([startBeside('inventory'), startBeside('ledger')])
    const kiosk = callerOf(inventory.url, 'retail/kiosk')
    const { task } = (await send(kiosk, 'reserve', {}, { text: 'need input' })).json.result
    const ticket = { 'hopward-chain': cluster.inventory.received.at(-1).ticket }

    const onward = callerOf(ledger.url, 'retail/inventory')
    const before = cluster.ledger.requests.length
    expect((await send(onward, 'record')).reason).toBe('chain_required')
    expect(cluster.ledger.requests.length).toBe(before)

    const second = await send(onward, 'record', ticket)
    expect(second.json.result.task.status.state).toBe('TASK_STATE_COMPLETED')
    await expect
      .poll(() => ledger.gateway.stdout.map((line) => JSON.parse(line)).find(({ id }) => id === second.decision)?.chain)
      .toEqual(['retail/kiosk', 'retail/inventory'])

    await send(kiosk, undefined, {}, { taskId: task.id })
    expect((await send(onward, 'record', ticket)).reason).toBe('chain_ended')
    expect(cluster.ledger.requests.length).toBe(before + 1)
  })

  test('does not believe a caller that only claims a name', async () => {
    const { url } = await startBeside('inventory')
    const before = cluster.inventory.requests.length
    expect((await send(cluster.caller(url), 'reserve', vouchedFor('retail/kiosk'))).reason).toBe('unauthenticated')
    expect(cluster.inventory.requests.length).toBe(before)
  })
})
