import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { parse } from 'yaml'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { grpc, jsonRpc, rest } from '../support/bindings/index.js'
import { createCaller } from '../support/caller.js'
import { spiffeId, usualScopes } from '../support/company.js'
import { reservePort } from '../support/loopback.js'
import { connectMcp } from '../support/mcp-clients.js'
import { startMcpServer } from '../support/mcp-servers.js'
import { STOCK, WITH_SESSIONS } from '../support/mcp-world.js'
import { forwarded } from '../support/mesh.js'
import { collect, message, stateOf } from '../support/messages.js'
import { recipe, startProxy } from '../support/proxies.js'
import { encodeSend, frame, rawGrpc } from '../support/raw-grpc.js'
import { startSdkAgent } from '../support/sdk-agent.js'
import { checkStock, inSeconds, kiosk, seenAs, svid } from '../support/spiffe.js'
import { useWorld } from '../support/world.js'

const partner = createAuthority({ name: 'partner.test' })

describe.each([
  ['nginx', 'nginx', []],
  ['Traefik', 'Traefik', []],
  ['Traefik that trusts forwarded headers', 'Traefik', ['--entryPoints.agents.forwardedHeaders.trustedIPs=127.0.0.1']],
])('behind %s', (_, heading, flags) => {
  const program = heading.toLowerCase()
  const [proxySettings, gatewaySettings] = recipe(heading)
  let team
  let proxy

  const world = useWorld({
    mesh: {},
    agents: {
      'retail/inventory': {
        start: (options) => startSdkAgent({ ...options, protocols: ['JSONRPC', 'HTTP+JSON', 'GRPC'] }),
      },
    },
    policy(policy) {
      policy.mcpServers = { [STOCK]: { tools: { 'read-stock': {} } } }
    },
    async config(config) {
      world.agents[STOCK] = await startMcpServer(WITH_SESSIONS)
      config.upstreams[STOCK] = world.agents[STOCK].upstream
      const { mesh, trustDomains } = parse(gatewaySettings.replaceAll('corp.example', 'corp.test'))
      Object.assign(config, { mesh, trustDomains, publicUrl: `https://127.0.0.1:${await reservePort()}` })
      team = createAuthority({ name: 'team', parent: world.authority })
      if (program === 'nginx') world.write('certs/corp.test.pem', world.authority.cert + team.cert)
      const { cert, key } = issue(world.authority, { ips: ['127.0.0.1'] })
      world.write('proxy/tls.crt', cert)
      world.write('proxy/tls.key', key)
      world.write('proxy/ca.crt', world.authority.cert + partner.cert)
    },
  })
  beforeAll(async () => {
    proxy = await startProxy(program, world, proxySettings, flags)
  })
  afterAll(() => proxy?.stop())

  const through = (certificate, token) =>
    createCaller({ url: world.config.publicUrl, tls: { ca: world.authority.cert, ...certificate }, token })
  const tokenOf = (client) => world.issuers.corp.token(client, usualScopes)

  test.each([
    ['an EC key', () => svid(world.authority, kiosk)],
    ['an RSA key', () => svid(world.authority, kiosk, { keyType: 'rsa' })],
    ['an intermediate', () => svid(team, kiosk)],
  ])('a certificate with %s names its caller', async (_, certificate) => {
    expect(await seenAs(world, through(certificate()))).toBe('retail/kiosk')
  })

  test('a token works alone, and together with a certificate', async () => {
    expect(await seenAs(world, through(undefined, tokenOf('acme-buyer')))).toBe('acme/buyer')
    const certificate = svid(world.authority, spiffeId('retail/storefront'))
    expect(await seenAs(world, through(certificate, tokenOf('storefront')))).toBe('retail/storefront')
  })

  test.each([jsonRpc, rest, grpc])(
    'the official client finds the agent by its card, and gets events as they happen, over $name',
    async (binding) => {
      const url = `${world.config.publicUrl}/agents/retail/inventory/`
      const client = binding.connect(through(svid(world.authority, kiosk)), url, { discover: true })
      const events = client.stream(message('check-stock', { text: 'hold' }))
      const { task } = (await events.next()).value
      world.agents['retail/inventory'].release(task.id)
      expect(stateOf((await collect(events)).at(-1))).toBe('COMPLETED')
    },
  )

  test('an MCP client opens a session, calls a tool and ends the session', async () => {
    const url = `${world.config.publicUrl}/mcp/${STOCK}`
    const mcp = await connectMcp(WITH_SESSIONS.client, through(svid(world.authority, kiosk)), url)
    expect(await mcp.call('read-stock', { item: 'kettle' })).toBeTypeOf('string')
    await mcp.transport.terminateSession()
    expect(mcp.seen.filter(({ status }) => status >= 300)).toEqual([])
  })

  test("another of the proxy's authorities cannot vouch for the company's domain", async () => {
    await world.expectRefusal('unauthenticated', () => checkStock(through(svid(partner, kiosk))))
  })

  test.each([
    ['from an unknown authority', () => svid(createAuthority({ name: 'corp.test' }), kiosk)],
    ['that has expired', () => svid(world.authority, kiosk, { notAfter: inSeconds(-60) })],
  ])('a certificate %s reaches no agent', async (_, certificate) => {
    const before = world.requestCount()
    const { status } = await checkStock(through(certificate())).catch(() => ({ status: 'no handshake' }))
    expect([400, 401, 'no handshake']).toContain(status)
    expect(world.requestCount()).toBe(before)
  })

  // A certificate is public, so anyone can write the header that the proxy would write for its holder.
  describe("a header with somebody else's certificate", () => {
    const claimed = () => forwarded[program](svid(world.authority, kiosk).cert)
    const each = (change) => Object.fromEntries(Object.entries(claimed()).map(([name, value]) => change(name, value)))

    test("would be believed from the proxy's address", async () => {
      expect(await seenAs(world, world.caller(), { headers: claimed() })).toBe('retail/kiosk')
    })

    test('is ignored on a way around the proxy', async () => {
      const caller = world.caller(undefined, { localAddress: '127.0.0.9', headers: claimed() })
      await world.expectRefusal('unauthenticated', () => checkStock(caller))
    })

    test('does not pass the proxy in a gRPC call', async () => {
      const body = frame(encodeSend({ tenant: 'retail/inventory', message: message('check-stock') }))
      const call = () => rawGrpc(world.config.publicUrl, through(), 'SendMessage', body, claimed())
      await world.expectRefusal('unauthenticated', call)
    })

    test.each([
      ['as it is', claimed],
      ['in capitals', () => each((name, value) => [name.toUpperCase(), value])],
      ['with underscores', () => each((name, value) => [name.replaceAll('-', '_'), value])],
      ['twice', () => each((name, value) => [name, [value, value]])],
      ['named in Connection', () => ({ ...claimed(), connection: Object.keys(claimed()).join(', ') })],
    ])('does not pass the proxy %s', async (_, headers) => {
      await world.expectRefusal('unauthenticated', () => checkStock(through(), { headers: headers() }))

      const before = world.requestCount()
      const nobody = through(svid(world.authority, spiffeId('retail/nobody')))
      expect(await seenAs(world, nobody, { headers: headers() })).toMatch(/^(unknown_caller|unauthenticated)$/)
      expect(world.requestCount()).toBe(before)
    })
  })
})
