import { describe, expect, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { grpc, jsonRpc } from '../support/bindings/index.js'
import { spiffeId } from '../support/company.js'
import { expectNoFailures, serialOf } from '../support/load.js'
import { collect, message, stateOf } from '../support/messages.js'
import { gatewayId, inSeconds, svid } from '../support/spiffe.js'
import { startTlsAgent } from '../support/tls-agent.js'
import { useWorld } from '../support/world.js'

const NAME = 'retail/inventory'
const id = spiffeId(NAME, 'agents.test')
const agents = createAuthority({ name: 'agents.test' })
const stranger = createAuthority({ name: 'agents.test' })

/** A world whose inventory agent shows `credential`, and wants a client certificate from the company's authority. */
function useTlsAgent(binding, credential, configure) {
  const start = (options) => startTlsAgent({ ...options, tls: { ...credential, ca: world.authority.cert } })
  const world = useWorld({
    binding,
    agents: { [NAME]: { start } },
    config(config) {
      config.trustDomains['agents.test'] = { bundle: world.write('agents.pem', agents.cert) }
      config.upstreams[NAME].tls = configure()
    },
  })
  const agent = () => world.agents[NAME]
  const send = (client = world.client('retail/kiosk', NAME)) => client.send(message('check-stock'))
  const outcome = () =>
    send().then(
      () => 'allow',
      (error) => error.reason,
    )
  return {
    world,
    agent,
    send,
    outcome,
    /** The agent restarts with this certificate. */
    async become(next, expected) {
      agent().present(next)
      agent().disconnect()
      if (expected) await expect.poll(outcome, { interval: 100 }).toBe(expected)
    },
    async expectNotCalled() {
      const before = world.requestCount()
      // The first call may only have met a closed connection.
      for (const _ of [1, 2]) expect(await outcome()).toBe('upstream_failed')
      expect(world.requestCount()).toBe(before)
    },
    writePair: ({ cert, key }) => ({ cert: world.write('client.pem', cert), key: world.write('client.key', key) }),
  }
}

describe.each([jsonRpc, grpc])('over $name', (binding) => {
  describe('an agent with a pinned SPIFFE ID', () => {
    const { world, agent, send, outcome, become, expectNotCalled } = useTlsAgent(binding, svid(agents, id), () => ({
      spiffeId: id,
    }))

    test("is called without a host name in its SVID, and sees the listener's certificate", async () => {
      expect(await outcome()).toBe('allow')
      expect(agent().clients.at(-1).subjectAltName).toBe('IP Address:127.0.0.1')
    })

    test('may have its SVID from an intermediate', () =>
      become(svid(createAuthority({ name: 'team', parent: agents }), id), 'allow'))

    test.each([
      ['another ID of its domain', () => svid(agents, `${id}-2`, { ips: ['127.0.0.1'] })],
      ['the right host name and no ID', () => issue(agents, { ips: ['127.0.0.1'] })],
      ["its ID from another trusted domain's authority", () => svid(world.authority, id)],
      ['its ID from an unknown authority', () => svid(stranger, id)],
      ['its ID beside another', () => svid(agents, id, { uris: [id, `${id}-2`] })],
      ["an authority's certificate", () => svid(agents, id, { ca: true })],
      ['an expired SVID', () => svid(agents, id, { notAfter: inSeconds(-60) })],
    ])('gets nothing when it shows %s', async (_, credential) => {
      await become(svid(agents, id), 'allow')
      await become(credential())
      await expectNotCalled()
    })

    test('renews its SVID under load, and no call fails as the old one expires', async () => {
      const notAfter = inSeconds(25)
      const old = svid(agents, id, { notAfter })
      await become(old, 'allow')
      const client = world.client('retail/kiosk', NAME)
      await expectNoFailures([() => send(client), () => send(client)], async (moreCalls) => {
        agent().present(svid(agents, id))
        // The clock is about to skip the seconds in which the gateway would leave its old connections.
        await expect.poll(agent().shown).not.toContain(serialOf(old))
        await moreCalls()
        await world.advanceClock(notAfter - world.now() + 1500)
      })
    })

    test('keeps a stream that began under its new SVID when the old one expires', async () => {
      const notAfter = inSeconds(25)
      await become(svid(agents, id, { notAfter }), 'allow')
      await become(svid(agents, id), 'allow')
      const events = world.client('retail/kiosk', NAME).stream(message('check-stock', { text: 'hold' }))
      const { task } = (await events.next()).value
      await world.advanceClock(notAfter - world.now() + 1500)
      agent().release(task.id)
      expect(stateOf((await collect(events)).at(-1))).toBe('COMPLETED')
    })

    test('gets nothing once its intermediate has expired, on an open connection too', async () => {
      await become(svid(createAuthority({ name: 'team', parent: agents, notAfter: inSeconds(25) }), id), 'allow')
      await world.advanceClock(25_000)
      await expect.poll(outcome, { interval: 200 }).toBe('upstream_failed')
      await expectNotCalled()
    })

    test('gets nothing once its SVID has expired, on an open connection too', async () => {
      const notAfter = inSeconds(25)
      await become(svid(agents, id, { notAfter }), 'allow')
      await world.advanceClock(25_000)
      await expect.poll(outcome, { interval: 200 }).toBe('upstream_failed')
      await expectNotCalled()
    })

    test('gets nothing once its root is removed, on an open connection too', async () => {
      await become(svid(agents, id), 'allow')
      const events = world.client('retail/kiosk', NAME).stream(message('check-stock', { text: 'hold' }))
      await events.next()
      world.write('agents.pem', stranger.cert)
      await expect(collect(events)).rejects.toMatchObject({ reason: 'upstream_failed' })
      await expect.poll(outcome, { interval: 200 }).toBe('upstream_failed')
      await expectNotCalled()
      await become(svid(stranger, id), 'allow')
    })
  })

  describe('an agent with ordinary TLS', () => {
    const host = { ips: ['127.0.0.1'] }
    let own
    const { world, agent, outcome, become, expectNotCalled, writePair } = useTlsAgent(
      binding,
      issue(agents, host),
      () => {
        own = svid(world.authority, gatewayId)
        return { ca: 'agents.pem', ...writePair(own) }
      },
    )
    const lastClient = () => agent().clients.at(-1).serialNumber

    test("sees its entry's certificate, and then the renewed one", async () => {
      expect(await outcome()).toBe('allow')
      expect(lastClient()).toBe(serialOf(own))

      const next = svid(world.authority, gatewayId)
      writePair(next)
      const afterReconnecting = () => become({}, 'allow').then(lastClient)
      await expect.poll(afterReconnecting, { interval: 200 }).toBe(serialOf(next))
    })

    test.each([
      ['for another host', () => issue(agents, { dnsNames: ['other.test'] })],
      ['from an authority that only callers use', () => issue(world.authority, host)],
    ])('gets nothing when its certificate is %s', async (_, credential) => {
      await become(issue(agents, host), 'allow')
      await become(credential())
      await expectNotCalled()
    })
  })
})
