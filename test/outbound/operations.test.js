import { once } from 'node:events'
import { Agent, createServer, request } from 'node:http'
import { connect } from 'node:net'
import { afterAll, describe, expect, onTestFinished, test } from 'vitest'
import { issue } from '../../dist/cli/pki/authority.js'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { spiffeId } from '../support/company.js'
import { expectNoFailures, serialOf, servedSerial } from '../support/load.js'
import { listen, reservePort } from '../support/loopback.js'
import { forwarded } from '../support/mesh.js'
import { collect, hold, message, order, stateOf } from '../support/messages.js'
import { callerThrough, outboundEntry, useOutboundWorld, writeCertificate } from '../support/outbound.js'
import { shareKeys, startReplica } from '../support/replicas.js'
import { gatewayId, inSeconds, svid } from '../support/spiffe.js'
import { startWorkloadApi } from '../support/workload-api.js'
import { toYaml } from '../support/world.js'

const [KIOSK, ORDERS, BATCH, INVENTORY] = ['kiosk', 'orders', 'batch', 'inventory'].map((name) => `retail/${name}`)
const [STOREFRONT, BUYER] = ['retail/storefront', 'acme/buyer']

const checkStock = (caller) => caller.send(INVENTORY, message('check-stock'))
const callerOf = async (world, reply) => (await world.audit.find((await reply).decision)).caller

async function isOpen(port) {
  const socket = connect(port, '127.0.0.1')
  const open = await once(socket, 'connect').then(Boolean, () => false)
  socket.destroy()
  return open
}

describe('a gateway with several entries', () => {
  const endpoint = { grants: 0, seconds: 2 }
  const world = useOutboundWorld({
    entries: [KIOSK, ORDERS, STOREFRONT, BATCH, BUYER],
    policy: ({ allow }) => Object.assign(allow, { 'acme-orders': { from: [BUYER], to: [ORDERS], crossTenant: true } }),
    async config(config) {
      await shareKeys(config, world)
      config.shutdown = { timeout: '10m' }
      const server = createServer(async (request, response) => {
        if (request.url === '/down') return response.writeHead(503).end()
        endpoint.grants++
        const token = await world.issuers.lab.token('batch', ['inventory:read'], endpoint.claims)
        response.end(JSON.stringify({ access_token: token, token_type: 'Bearer', expires_in: endpoint.seconds }))
      })
      Object.assign(endpoint, await listen(server))
      const { url: issuer, secret: clientSecret } = world.issuers.corp
      const { outbound } = config
      outbound[STOREFRONT].oauth = { issuer, clientId: 'storefront', clientSecret, scopes: ['inventory:read'] }
      outbound[BATCH].oauth = { tokenUrl: `${endpoint.origin}/token`, clientId: 'batch', clientSecret }
      outbound[BUYER].oauth = { tokenUrl: `${endpoint.origin}/down`, clientId: 'acme-buyer', clientSecret }
    },
  })
  afterAll(() => endpoint.stop())

  async function changeConfig(edit) {
    onTestFinished(() => world.changeConfig())
    await world.changeConfig(edit)
  }

  test("a connection to one entry does not cut one to another's that has the same source port", async () => {
    const localPort = await reservePort()
    const [kiosk, orders] = [KIOSK, ORDERS].map((name) => {
      const { port, secret } = world.config.outbound[name]
      const agent = new Agent({ keepAlive: true, localAddress: '127.0.0.1', localPort })
      onTestFinished(() => agent.destroy())
      return async () => {
        const call = request({ host: '127.0.0.1', port, path: `/${secret}/agents`, agent }).end()
        const [response] = await once(call, 'response')
        await once(response.resume(), 'end')
        return [response.statusCode, call.reusedSocket]
      }
    })
    expect([await kiosk(), await orders(), await kiosk()]).toEqual([
      [200, false],
      [200, false],
      [200, true],
    ])
  })

  describe('credentials', () => {
    test('an entry presents a certificate and a token together', async () => {
      const { decision } = await checkStock(world.through(STOREFRONT))
      expect(await world.audit.find(decision)).toMatchObject({ decision: 'allow', caller: STOREFRONT })
    })

    test('a token endpoint that is down affects only its own entry', async () => {
      const { record, headers } = await world.expectRefusal('unavailable', () => checkStock(world.through(BUYER)))
      expect(record.detail).toMatch(/no token for outbound acme\/buyer.*503/)
      expect(Number(headers['retry-after'])).toBeGreaterThan(0)
      for (const name of [KIOSK, BATCH]) expect((await checkStock(world.through(name))).status).toBe(200)
    })

    test("no call fails while tokens, the agent's certificate and the gateway's are replaced", async () => {
      const calls = [KIOSK, KIOSK, BATCH, BATCH].map((name) => world.through(name)).map((one) => () => checkStock(one))
      const { events, id } = await hold(world.clientThrough(KIOSK, INVENTORY))
      await expectNoFailures(calls, async (moreCalls) => {
        const { grants } = endpoint
        const notAfter = inSeconds(7200)
        writeCertificate(world, KIOSK, { notAfter })
        const expiry = () =>
          world.gateway.metric('hopward_certificate_expiry_timestamp_seconds', { what: `outbound ${KIOSK}` })
        await expect.poll(expiry).toBe(notAfter / 1000)
        await moreCalls()
        const next = issue(world.authority, { ips: ['127.0.0.1'] })
        world.write('certs/gateway.pem', next.cert)
        world.write('certs/gateway.key', next.key)
        await expect.poll(() => servedSerial(world)).toBe(serialOf(next))
        await expect.poll(() => endpoint.grants).toBeGreaterThan(grants + 1)
      })
      world.agents[INVENTORY].release(id)
      expect(stateOf((await collect(events)).at(-1))).toBe('COMPLETED')
    })

    test('a token that the gateway refuses is replaced, and the agent is not sent to sign in', async () => {
      Object.assign(endpoint, { seconds: 600, claims: { aud: 'another' } })
      await changeConfig(({ outbound }) => Object.assign(outbound[BATCH].oauth, { audience: 'anew' }))
      const { headers } = await world.expectRefusal('unauthenticated', () => checkStock(world.through(BATCH)))
      expect(headers['www-authenticate']).toBeUndefined()
      endpoint.claims = undefined
      expect((await checkStock(world.through(BATCH))).status).toBe(200)
    })
  })

  describe('peers', () => {
    /** A sidecar: it fronts the inventory at its root, with its own audit log. */
    const startPeer = (edit) =>
      startReplica(world, (config, url) => {
        const upstreams = { [INVENTORY]: { ...config.upstreams[INVENTORY], path: '/' } }
        Object.assign(config, { publicUrl: url, upstreams, outbound: {}, audit: { file: 'peer.jsonl' } })
        edit?.(config)
      })
    const reach = (peer) => (config) => {
      delete config.upstreams[INVENTORY]
      config.peers = { [INVENTORY]: peer }
    }

    test("a call goes to its target's peer, which must prove who it is", async () => {
      const { cert, key } = svid(world.authority, gatewayId, { ips: ['127.0.0.1'] })
      const tls = { cert: world.write('peer.pem', cert), key: world.write('peer.key', key) }
      const { url, gateway } = await startPeer((config) => Object.assign(config, { tls }))
      const allowed = () => gateway.metric('hopward_decisions_total', { operation: 'SendMessage', decision: 'allow' })

      await changeConfig(reach({ url, tls: { ca: 'certs/corp.test.pem' } }))
      expect(stateOf(await world.clientThrough(KIOSK, INVENTORY).send(message('check-stock')))).toBe('COMPLETED')
      expect(await callerOf(world, world.through(KIOSK).send(ORDERS, order()))).toBe(KIOSK)
      await world.changeConfig(reach({ url, tls: { spiffeId: gatewayId } }))
      expect((await checkStock(world.through(KIOSK))).status).toBe(200)
      expect(await allowed()).toBe(2)

      for (const tls of [undefined, { spiffeId: spiffeId('edge/other') }]) {
        await world.changeConfig(reach({ url, tls }))
        const { record } = await world.expectRefusal('upstream_failed', () => checkStock(world.through(KIOSK)))
        expect(record.detail).toContain(url)
      }
    })

    test("a peer's redirect is neither followed nor left for the agent to follow, and an answer that it cuts short is cut short", async () => {
      const seen = []
      const peer = await listen(
        createServer(({ url, method, headers }, response) => {
          seen.push({ url, headers })
          if (method === 'POST') response.writeHead(307, { location: '/moved' }).end()
          else
            response
              .writeHead(200, { 'content-type': 'text/event-stream' })
              .write('data: 1\n\n', () => response.destroy())
        }),
      )
      onTestFinished(peer.stop)
      await changeConfig(reach({ url: peer.origin }))
      const caller = world.through(KIOSK, { referer: world.outboundUrl(KIOSK) })
      const { record, headers } = await world.expectRefusal('upstream_failed', () => checkStock(caller))
      expect([record.detail, headers.location]).toEqual([expect.stringContaining('redirect (307)'), undefined])
      await expect(caller.request(`/agents/${INVENTORY}/tasks/1:subscribe?a=b`)).rejects.toThrow(/aborted/)
      expect(seen.map(({ url }) => url)).toEqual([
        `/agents/${INVENTORY}/`,
        `/agents/${INVENTORY}/tasks/1:subscribe?a=b`,
      ])
      expect(JSON.stringify(seen)).not.toContain(world.config.outbound[KIOSK].secret)
    })
  })

  describe('reloads', () => {
    test("an entry moves, changes its secret and goes, while another's calls and its own stream go on", async () => {
      const before = world.config.outbound[KIOSK]
      const moved = await outboundEntry(world, KIOSK)
      const other = world.through(STOREFRONT)
      const { events, id } = await hold(world.clientThrough(KIOSK, INVENTORY))
      await expectNoFailures([() => checkStock(other)], async () => {
        await changeConfig(({ outbound }) => Object.assign(outbound[KIOSK], { port: moved.port }))
        expect(await callerOf(world, checkStock(callerThrough({ ...before, port: moved.port })))).toBe(KIOSK)
        expect(await isOpen(before.port)).toBe(false)
        await world.changeConfig(({ outbound }) => Object.assign(outbound, { [KIOSK]: moved }))
        expect((await checkStock(callerThrough({ ...before, port: moved.port }))).reason).toBe('unknown_caller')
        expect((await checkStock(callerThrough(moved))).status).toBe(200)
        await world.changeConfig(({ outbound }) => delete outbound[KIOSK])
        expect(await isOpen(moved.port)).toBe(false)
      })
      world.agents[INVENTORY].release(id)
      expect(stateOf((await collect(events)).at(-1))).toBe('COMPLETED')
      expect(await world.gateway.metric('hopward_restart_needed')).toBe(0)
    })

    test('a port that is taken is reported, and opened once it is free', async () => {
      const { port, stop } = await listen(createServer(), await reservePort())
      const failing = () => world.gateway.metric('hopward_reload_failing', { what: 'outbound listeners' })
      await changeConfig(({ outbound }) => Object.assign(outbound[KIOSK], { port }))
      await expect.poll(failing).toBe(1)
      await stop()
      await expect.poll(failing).toBe(0)
      expect((await checkStock(callerThrough({ ...world.config.outbound[KIOSK], port }))).status).toBe(200)
    })

    test('a reload that fails at an entry leaves nothing of itself running', async () => {
      const ca = world.write('token-ca.pem', world.authority.cert)
      await changeConfig(({ upstreams, outbound }) => {
        upstreams[INVENTORY].oauth = { tokenUrl: 'https://idp.test/token', clientId: 'a', clientSecret: 'b', ca }
        outbound[KIOSK].tls.cert = world.write('broken.pem', 'not a certificate')
      })
      expect(await world.gateway.metric('hopward_reload_failing', { what: 'configuration' })).toBe(1)
      await world.changeConfig(({ shutdown }) => Object.assign(shutdown, { timeout: '9m' }))
      await expect.poll(() => world.gateway.metric('hopward_reload_failing', { what: 'configuration' })).toBe(0)
      world.write('token-ca.pem', `${world.authority.cert}\n`)
      await world.gateway.pollFiles()
      expect(await world.gateway.metrics()).not.toContain('oauth.ca of upstream')
    })

    const ticketFor = async (origin) => ({
      'hopward-chain': (await walk(world, [origin, `${ORDERS}/place-order`])).ticket,
    })

    test("an agent's MCP messages for one tenant leave room in the buffer for its other tenants", async () => {
      const [forAcme, forRetail] = [await ticketFor(BUYER), await ticketFor(KIOSK)]
      const peer = await listen(
        createServer((request, response) => request.resume().on('end', () => response.end('{}'))),
      )
      onTestFinished(peer.stop)
      await changeConfig((config) => {
        const limits = { maxBufferedBytes: 2 ** 20, maxConnections: 2000 }
        Object.assign(config, { limits, peers: { 'retail/far': { url: peer.origin } } })
      })
      const { port, secret } = world.config.outbound[ORDERS]
      const upload = (ticket) => {
        const headers = { ...ticket, 'content-type': 'application/json', 'content-length': 40_000 }
        const path = `/${secret}/mcp/retail/far`
        const call = request({ host: '127.0.0.1', port, path, method: 'POST', headers, agent: false })
        onTestFinished(() => void call.destroy())
        call.on('error', () => {}).write(' '.repeat(39_998))
        return call
      }
      const answer = (call) => new Promise((resolve) => call.on('response', resolve))
      const shed = () => world.gateway.metric('hopward_connections_shed_total', { cause: 'unfinished' })
      const shedBefore = await shed()
      const unfinished = Array.from({ length: 720 }, () => answer(upload(forAcme)))
      expect((await Promise.race(unfinished)).headers['hopward-reason']).toBe('unavailable')
      expect((await answer(upload(forRetail).end('{}'))).statusCode).toBe(200)
      expect(await shed()).toBe(shedBefore)
    })

    test('a reply that the agent does not read is cut, and audited', async () => {
      const peer = await listen(createServer((_, response) => response.end(Buffer.alloc(2 ** 25))))
      onTestFinished(peer.stop)
      await changeConfig((config) => {
        Object.assign(config, { limits: { readerTimeout: '200ms' }, peers: { 'retail/far': { url: peer.origin } } })
      })
      const { port, secret } = world.config.outbound[ORDERS]
      const earlier = world.audit.records().length
      const call = request({ host: '127.0.0.1', port, path: `/${secret}/agents/retail/far/tasks/1`, agent: false })
      onTestFinished(() => void call.destroy())
      const [reply] = await once(call.on('error', () => {}).end(), 'response')
      reply.on('error', () => {})
      const detail = expect.stringMatching(/outbound listener of retail\/orders.*readerTimeout/)
      await expect
        .poll(() => world.audit.records().slice(earlier))
        .toMatchObject([{ decision: 'deny', reason: 'bad_request', target: 'retail/far', detail }])
    })

    test("under the cap, an agent's calls for one tenant leave room for its other tenants and for other agents", async () => {
      const handle = () => ({ baggage: world.received(ORDERS).headers.baggage })
      const [forAcme, ofAcme] = [await ticketFor(BUYER), handle()]
      const [forRetail, ofRetail] = [await ticketFor(KIOSK), handle()]
      await changeConfig((config) => Object.assign(config, { limits: { maxConnections: 32 } }))
      const held = []
      const peer = await listen(
        createServer(({ method }, response) => (method === 'POST' ? response.end('{}') : held.push(response))),
      )
      onTestFinished(peer.stop)
      await world.changeConfig((config) => {
        Object.assign(config, { limits: { maxConnections: 32 }, peers: { 'retail/far': { url: peer.origin } } })
      })
      let refused
      while (!refused) {
        const count = held.length
        world
          .through(ORDERS, forAcme)
          .request('/agents/retail/far/tasks/1')
          .then(
            (reply) => (refused = reply),
            () => {},
          )
        await expect.poll(() => refused !== undefined || held.length > count, { interval: 2 }).toBe(true)
      }
      expect(refused.reason).toBe('rate_limited')
      expect(held.length).toBeLessThan(32)
      expect((await world.through(ORDERS, forRetail).card(INVENTORY)).status).toBe(200)
      expect((await checkStock(world.through(STOREFRONT))).status).toBe(200)

      // A session that was opened for one tenant, with a call for another.
      const callFor = (_meta) => {
        const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'read', _meta } })
        return world.through(ORDERS, ofAcme).request('/mcp/retail/far', { method: 'POST', body })
      }
      expect((await callFor(ofRetail)).status).toBe(200)
      expect((await callFor(ofAcme)).reason).toBe('rate_limited')
    })

    test("one tenant's calls and unfinished messages together leave room for others", async () => {
      const [forAcme, forRetail] = [await ticketFor(BUYER), await ticketFor(KIOSK)]
      const peer = await listen(createServer(() => {}))
      onTestFinished(peer.stop)
      await changeConfig((config) => {
        Object.assign(config, { limits: { maxConnections: 128 }, peers: { 'retail/far': { url: peer.origin } } })
      })
      const { port, secret } = world.config.outbound[ORDERS]
      /** Starts more than there is room for, and waits until each is under way or refused. */
      async function flood(count, path, options) {
        const open = () => world.gateway.metric('hopward_outbound_open_calls')
        let [expected, refused] = [await open(), 0]
        for (const _ of Array(count)) {
          const address = { host: '127.0.0.1', port, path: `/${secret}${path}`, agent: false }
          const call = request({ ...address, ...options, headers: { ...forAcme, ...options?.headers } })
          onTestFinished(() => void call.destroy())
          call.on('error', () => {}).on('response', () => refused++)
          call.flushHeaders()
          expected++
          await expect.poll(async () => (await open()) + refused, { interval: 2 }).toBe(expected)
        }
        await expect.poll(() => refused).toBeGreaterThan(0)
      }
      await flood(118, '/agents/retail/far/tasks/1')
      await flood(9, '/mcp/retail/far', { method: 'POST', headers: { 'content-length': 100 } })
      expect((await world.through(ORDERS, forRetail).card(INVENTORY)).status).toBe(200)
      expect((await checkStock(world.through(STOREFRONT))).status).toBe(200)
    })
  })

  describe('serve --dry-run', () => {
    function dryRun(edit) {
      const config = { ...structuredClone(world.config), dataDir: 'other-data' }
      edit(config)
      return hopward(['serve', '--dry-run', '--config', world.write('tried.yaml', toYaml(config))])
    }
    const set = (fields) => (config) => Object.assign(config.outbound[KIOSK], fields.call?.(null, config) ?? fields)
    const peer = (name, entry) => (config) => Object.assign(config, { peers: { [name]: entry } })

    test.each([
      ['a host beyond loopback', set({ host: '0.0.0.0' }), /loopback only/],
      ['several entries and no secret', set({ secret: undefined }), /each needs a secret/],
      ['a short secret', set({ secret: 'tiny-one' }), /at least 16/],
      ['a secret that cannot go in a path', set({ secret: 'tiny-one/and-a-second-part' }), /goes in a URL/],
      ['a shared secret', set(({ outbound }) => ({ secret: outbound[ORDERS].secret })), /kiosk has the same secret/],
      ['a shared port', set(({ outbound }) => ({ port: outbound[ORDERS].port })), /kiosk has the same port/],
      ["the listener's port", set(({ listen }) => ({ port: listen.port })), /listen has the same port/],
      ['no credential', set({ tls: undefined }), /has no credential/],
      [
        'two tokens',
        set(({ outbound }) => ({ oauth: outbound[BATCH].oauth, headers: { Authorization: 'Bearer x' } })),
        /both set/,
      ],
      ['a peer that is an upstream', peer(INVENTORY, { url: 'https://peer.test' }), /an upstream of this gateway too/],
      ['a plain peer', peer('retail/far', { url: 'http://peer.test' }), /unsafePlaintext/],
      ['a peer with a path', peer('retail/far', { url: 'https://peer.test/a2a' }), /no path/],
      [
        'a pin with no bundle',
        peer('retail/far', { url: 'https://peer.test', tls: { spiffeId: 'spiffe://x.test/a' } }),
        /no bundle/,
      ],
    ])('refuses %s, with its line and without the secret', async (_, edit, cause) => {
      const { code, output } = await dryRun(edit)
      expect(output).toMatch(cause)
      expect(output).toMatch(/tried\.yaml:\d+/)
      for (const secret of ['tiny-one', world.config.outbound[ORDERS].secret]) expect(output).not.toContain(secret)
      expect(code).toBe(2)
    })

    test('opens no port, and warns of entries that do not fit the policy', async () => {
      const { code, stderr } = await dryRun((config) => {
        delete config.outbound[STOREFRONT].oauth
        config.outbound['retail/kiosc'] = config.outbound[KIOSK]
        delete config.outbound[KIOSK]
        config.peers = { 'finance/ledgr': { url: 'https://peer.test' } }
      })
      expect(stderr).toMatch(/lacks a credential.*retail\/storefront: add oauth/)
      expect(stderr).toMatch(/no agent in the policy: retail\/kiosc.*retail\/kiosk/)
      expect(stderr).toMatch(/a peer is not in the policy.*finance\/ledger/)
      expect(code).toBe(0)
    })
  })

  test('an agent that finishes its work while the gateway stops can still call out, with streams too', async () => {
    const orders = world.agents[ORDERS]
    const stopped = {}
    const hasStopped = new Promise((resolve) => Object.assign(stopped, { resolve }))
    orders.behaviours.late = async ({ ticket }) => {
      await hasStopped
      const inventory = world.clientThrough(ORDERS, INVENTORY, { 'hopward-chain': ticket })
      const sent = await inventory.send(message('reserve'))
      const { events, id } = await hold(inventory, 'reserve')
      // The timer that ends other callers' streams runs meanwhile.
      await world.advanceClock(1000, { keep: true })
      world.agents[INVENTORY].release(id)
      return [sent, (await collect(events)).at(-1)].map(stateOf).join(' ')
    }
    const before = orders.received.length
    const placed = world.client(STOREFRONT, ORDERS).send(order(10, { text: 'late' }))
    await expect.poll(() => orders.received.length).toBeGreaterThan(before)
    const exit = world.gateway.stop('SIGTERM')
    await expect.poll(() => isOpen(world.config.listen.port)).toBe(false)
    stopped.resolve()
    expect((await placed).artifacts[0].parts[0].text).toBe('COMPLETED COMPLETED')
    expect(await exit).toBe(0)
  })
})

describe('with the Workload API', () => {
  const own = () => ({ id: spiffeId(KIOSK), ...svid(world.authority, spiffeId(KIOSK), { ips: ['127.0.0.1'] }) })
  const world = useOutboundWorld({
    entries: [],
    async config(config) {
      world.api = await startWorkloadApi({ svids: [own()], bundle: world.authority.cert })
      delete config.tls
      delete config.trustDomains
      config.workloadApi = { socket: world.api.socket }
      config.outbound = { [KIOSK]: { port: await reservePort() } }
    },
  })
  afterAll(() => world.api.stop())

  test('a lone entry needs only a port, and no call fails while its SVID is replaced', async () => {
    const kiosk = world.through(KIOSK)
    expect(await callerOf(world, checkStock(kiosk))).toBe(KIOSK)
    await expectNoFailures([() => checkStock(kiosk), () => checkStock(kiosk)], async (moreCalls) => {
      for (const next of [own(), own(), own()]) {
        world.api.update({ svids: [next] })
        await expect.poll(() => servedSerial(world)).toBe(serialOf(next))
        await moreCalls()
      }
    })
  })

  test("an entry never presents an SVID that is not its own agent's", async () => {
    await world.changeConfig((config) => Object.assign(config, { outbound: { [ORDERS]: config.outbound[KIOSK] } }))
    await world.expectRefusal('unauthenticated', () => checkStock(world.through(KIOSK)))
  })
})

describe('under a mesh', () => {
  const headerOf = (name) => forwarded.xfcc(svid(world.authority, spiffeId(name)).cert)
  const proxy = { name: KIOSK }
  const world = useOutboundWorld({
    mesh: { header: 'xfcc' },
    entries: [KIOSK],
    async config(config) {
      const server = createServer((incoming, response) => {
        const headers = { ...incoming.headers, ...(proxy.name && headerOf(proxy.name)) }
        const onward = request(world.url + incoming.url, { method: incoming.method, headers }, (answer) =>
          answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
        )
        incoming.pipe(onward)
      })
      Object.assign(proxy, await listen(server))
      config.publicUrl = proxy.origin
    },
  })
  afterAll(() => proxy.stop())

  test('a call goes through the mesh, which names the caller', async () => {
    expect(await callerOf(world, checkStock(world.through(KIOSK)))).toBe(KIOSK)
  })

  test("an agent cannot name itself in the mesh's header", async () => {
    proxy.name = undefined
    await world.expectRefusal('unauthenticated', () => checkStock(world.through(KIOSK, headerOf(KIOSK))))
  })
})
