import { afterAll, describe, expect, onTestFinished, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { grpc, jsonRpc } from '../support/bindings/index.js'
import { spiffeId } from '../support/company.js'
import { collect, message } from '../support/messages.js'
import { checkStock, gatewayId, inSeconds, kiosk, seenAs, spiffeBundle, svid } from '../support/spiffe.js'
import { startTlsAgent } from '../support/tls-agent.js'
import { startWorkloadApi } from '../support/workload-api.js'
import { useWorld } from '../support/world.js'

const AGENT = 'retail/inventory'
const agentId = spiffeId(AGENT)
const root = createAuthority({ name: 'company' })
const below = (parent, name, options) => createAuthority({ name, parent, ...options })
const [anchor, sibling] = [below(root, 'agents'), below(root, 'printers')]
const expired = below(root, 'old', { notBefore: inSeconds(-120), notAfter: inSeconds(-60) })

const alone = ({ cert, key }) => ({ key, cert: cert.slice(0, cert.indexOf('-----BEGIN', 1)) })
const padded = ({ cert, key }) => ({ key, cert: cert + anchor.cert + root.cert })
const insiders = [
  ['alone', (id) => alone(svid(anchor, id))],
  ['with the whole chain', (id) => padded(alone(svid(anchor, id)))],
  ['through a further intermediate', (id) => svid(below(anchor, 'team'), id)],
]
const outsiders = [
  ['a sibling', (id) => svid(sibling, id)],
  ['a sibling, with the anchor and the root attached', (id) => padded(svid(sibling, id))],
  ["a sibling with the anchor's name", (id) => padded(svid(below(root, 'agents'), id))],
  ['the root above', (id) => padded(svid(root, id))],
]

const ready = async (world) => (await world.gateway.admin('/readyz')).status

/** `world.setBundle` replaces the bundle. With files, another domain has the root, so that TLS alone would let a sibling in. */
function useAnchoredWorld(source, options) {
  const world = useWorld({
    ...options,
    async config(config) {
      config.trustDomains['office.test'] = { bundle: world.write('office.pem', root.cert) }
      if (source === 'the Workload API') {
        const svids = [{ id: gatewayId, ...svid(anchor, gatewayId) }]
        world.api = await startWorkloadApi({ svids, bundle: anchor.cert })
        world.setBundle = (one) => world.api.update({ bundle: one.cert })
        config.workloadApi = { socket: world.api.socket }
        config.trustDomains = {}
      } else {
        world.setBundle = (one) => world.write('certs/corp.test.pem', source === 'PEM' ? one.cert : spiffeBundle(one))
        world.setBundle(anchor)
      }
      options.config?.(config)
    },
  })
  afterAll(() => world.api?.stop())
  return world
}

function testCallers(world) {
  const holder = (certificate) => world.caller(undefined, { certificate })
  test.each(insiders)('takes a caller that shows its SVID %s', async (_, make) => {
    expect(await seenAs(world, holder(make(kiosk)))).toBe('retail/kiosk')
  })
  test.each(outsiders)('refuses a caller from %s', async (_, make) => {
    await world.expectRefusal('unauthenticated', () => checkStock(holder(make(kiosk))))
  })
}

describe.each(['the Workload API', 'PEM'])('a bundle of one intermediate, from %s', (source) => {
  const start = (options) => startTlsAgent({ ...options, tls: svid(anchor, agentId) })
  const world = useAnchoredWorld(source, {
    agents: { [AGENT]: { start } },
    config: ({ upstreams }) => Object.assign(upstreams[AGENT], { tls: { spiffeId: agentId } }),
  })
  const certificate = svid(anchor, kiosk)
  const client = (binding) => binding.connect(world.caller(undefined, { certificate }), `${world.url}/agents/${AGENT}/`)
  testCallers(world)

  test.each([jsonRpc, grpc])('calls an agent under it over $name, and none from outside', async (binding) => {
    const agent = world.agents[AGENT]
    const outcome = () =>
      client(binding)
        .send(message('check-stock'))
        .then(
          () => 'allow',
          ({ reason }) => reason,
        )
    const become = (credential) => {
      agent.present(credential)
      agent.disconnect()
    }
    become(alone(svid(anchor, agentId)))
    await expect.poll(outcome).toBe('allow')

    const before = world.requestCount()
    become(padded(svid(sibling, agentId)))
    // The first call may only have met a closed connection.
    for (const _ of [1, 2]) expect(await outcome()).toBe('upstream_failed')
    expect(world.requestCount()).toBe(before)

    become(svid(anchor, agentId))
    await expect.poll(outcome).toBe('allow')
  })

  test('ends open streams once a sibling replaces it', async () => {
    const events = client(jsonRpc).stream(message('check-stock', { text: 'hold' }))
    await events.next()
    world.setBundle(sibling)
    await expect(collect(events)).rejects.toThrow()
    await world.expectRefusal('unauthenticated', () => checkStock(world.caller(undefined, { certificate })))
  })

  test('is ready only while the bundle is of use', async () => {
    // Token holders need no bundle, so a file alone does not take the gateway from them.
    world.setBundle(expired)
    if (source === 'PEM') {
      const expiry = () =>
        world.gateway.metric('hopward_certificate_expiry_timestamp_seconds', { what: 'bundle corp.test' })
      await expect.poll(expiry).toBeLessThan(Date.now() / 1000)
      expect(await ready(world)).toBe(200)
      await world.changePolicy(({ agents }) => {
        for (const [name, agent] of Object.entries(agents)) agent.identity = { spiffe: spiffeId(name) }
      })
    }
    await expect.poll(() => ready(world)).toBe(503)
    await expect.poll(() => JSON.stringify(world.gateway.logs)).toContain('no bundle of corp.test holds a CA')
    world.setBundle(anchor)
    await expect.poll(() => ready(world)).toBe(200)
  })

  if (source === 'the Workload API') {
    test('is not ready with a bundle that holds no CA', async () => {
      onTestFinished(() => world.setBundle(anchor))
      world.setBundle(alone(issue(anchor)))
      await expect.poll(() => ready(world)).toBe(503)
    })
  }
})

describe.each([
  ['rfc9440', 'the Workload API'],
  ['traefik', 'a SPIFFE bundle'],
])('forwarded by %s, a bundle of one intermediate from %s', (header, source) => {
  testCallers(useAnchoredWorld(source, { mesh: { header } }))
})
