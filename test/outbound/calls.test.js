import { once } from 'node:events'
import { request } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { describe, expect, test } from 'vitest'
import { jsonRpc, jsonRpcV03, rest, restV03 } from '../support/bindings/index.js'
import { envelope } from '../support/caller.js'
import { walk } from '../support/chains.js'
import { connectMcp } from '../support/mcp-clients.js'
import { startMcpServer } from '../support/mcp-servers.js'
import { SETUPS } from '../support/mcp-world.js'
import { collect, hold, message, stateOf } from '../support/messages.js'
import { callerThrough, useOutboundWorld } from '../support/outbound.js'
import { addPeople, PORTAL } from '../support/people-world.js'
import { task } from '../support/raw-agent.js'
import { everyProtocol, startSdkAgent } from '../support/sdk-agent.js'

const [KIOSK, ORDERS, INVENTORY, RAW] = ['retail/kiosk', 'retail/orders', 'retail/inventory', 'retail/raw']
const servers = SETUPS.map((setup, at) => ({ ...setup, target: `retail/db${at}` }))

const world = useOutboundWorld({
  entries: [KIOSK, ORDERS, PORTAL],
  agents: {
    [INVENTORY]: { start: startSdkAgent, protocols: everyProtocol, legacy: true },
    'retail/helpdesk': { start: startSdkAgent, protocols: ['GRPC'] },
  },
  policy(policy) {
    addPeople(policy)
    policy.agents[KIOSK].scopes.push('help:ask')
    const tools = { 'read-stock': {}, 'write-off': {}, 'slow-count': {} }
    policy.mcpServers = Object.fromEntries(servers.map(({ target }) => [target, { tools }]))
  },
  async config({ upstreams, outbound }) {
    for (const setup of servers) {
      world.agents[setup.target] = await startMcpServer(setup)
      upstreams[setup.target] = { ...world.agents[setup.target].upstream }
    }
    upstreams[RAW].path = '/'
    upstreams[RAW].forwardHeaders = ['x-note', 'x-hop']
    upstreams[servers[0].target].path = '/db'
    outbound[PORTAL].headers = { 'x-team': 'portal' }
  },
})

const kiosk = (headers) => world.through(KIOSK, headers)
const checkStock = (caller, options) => caller.send(INVENTORY, message('check-stock'), options)
const run = (method = 'SendMessage') => envelope(method, { message: message('run') })

describe.each([jsonRpc, rest, jsonRpcV03, restV03])('the official $name client, given only the URL', (binding) => {
  const client = () => world.clientThrough(KIOSK, INVENTORY, {}, binding)

  test("sends and reads as its entry's agent", async () => {
    const sent = await client().send(message('check-stock'))
    expect(stateOf(sent)).toBe('COMPLETED')
    expect(world.audit.records().at(-1)).toMatchObject({ decision: 'allow', caller: KIOSK, target: INVENTORY })
    expect((await client().getTask(sent.id)).id).toBe(sent.id)
  })

  test("gets a stream's events as they happen", async () => {
    const { events, id } = await hold(client())
    world.agents[INVENTORY].release(id)
    expect(stateOf((await collect(events)).at(-1))).toBe('COMPLETED')
  })

  test('reads the extended card', async () => {
    const card = await client().extendedCard()
    expect(card.url ?? card.supportedInterfaces[0].url).toContain(`${world.outboundUrl(KIOSK)}/agents/${INVENTORY}`)
  })

  test("gets the gateway's refusal", () =>
    world.expectRefusal('missing_scope', () => client().send(message('reserve'))))
})

describe('cards', () => {
  const old = { 'a2a-version': undefined }
  const below = (path, headers) => (caller) => caller.request(`/agents/${INVENTORY}${path}`, { headers })

  test.each([
    ['the public card', below('/.well-known/agent-card.json')],
    ['the public 0.3 card', below('/.well-known/agent.json', old)],
    ['the REST card', below('/extendedAgentCard')],
    ['the 0.3 REST card', below('/v1/card', old)],
    ['the JSON-RPC card', (caller) => caller.rpc(INVENTORY, 'GetExtendedAgentCard', {})],
    [
      'the 0.3 JSON-RPC card',
      (caller) => caller.rpc(INVENTORY, 'agent/getAuthenticatedExtendedCard', {}, { headers: old }),
    ],
  ])('%s names only the listener, and demands nothing', async (_, read) => {
    const [direct, local] = [await read(world.caller(KIOSK)), await read(kiosk())]
    for (const unusable of [new URL(world.url).host, 'GRPC', '"security', '"signatures"']) {
      expect(direct.text).toContain(unusable)
      expect(local.text).not.toContain(unusable)
    }
    const [before, card] = [direct, local].map(({ json }) => json.result ?? json)
    const base = `${world.outboundUrl(KIOSK)}/agents/${INVENTORY}`
    expect(new Set(card.supportedInterfaces.map(({ url }) => url))).toEqual(new Set([base, `${base}/`]))
    expect(card.skills.map(({ id }) => id)).toEqual(before.skills.map(({ id }) => id))
    expect(card.capabilities).toEqual(before.capabilities)
    expect(local.headers['cache-control']).toBe('private, no-store')
  })

  test('a card keeps the name by which the agent called the listener', async () => {
    const { json } = await kiosk({ host: 'localhost:15001' }).card(RAW)
    const { secret } = world.config.outbound[KIOSK]
    expect(json.supportedInterfaces[0].url).toBe(`http://localhost:15001/${secret}/agents/${RAW}/`)
  })

  test('an agent that speaks only gRPC has no card here, and the record says why', async () => {
    const { record } = await world.expectRefusal('upstream_failed', () => kiosk().card('retail/helpdesk'))
    expect(record.detail).toContain('neither JSON-RPC nor HTTP+JSON')
  })

  test('an answer that only speaks of cards comes back as it is', async () => {
    const reply = await kiosk().send(INVENTORY, message('check-stock', { text: 'GetExtendedAgentCard' }))
    expect(reply.json.result.task.artifacts[0].parts).toEqual([{ text: 'echo: GetExtendedAgentCard' }])
  })

  test("the directory's addresses are the listener's, also for targets with a path", async () => {
    const { json, text } = await kiosk().request('/agents')
    expect(text).not.toContain(world.url)
    const { cardUrl } = json.agents.find(({ name }) => name === RAW)
    expect((await (await fetch(cardUrl)).json()).name).toBe(RAW)
    expect(json.mcpServers.map(({ url }) => url)).toEqual(
      servers.map(({ target }) => `${world.outboundUrl(KIOSK)}/mcp/${target}`),
    )
  })
})

describe.each(servers)('MCP with $name', ({ client, target, replies }) => {
  const connect = () => connectMcp(client, kiosk(), `${world.outboundUrl(KIOSK)}/mcp/${target}`)

  test('calls tools, and ends its session if it has one', async () => {
    const mcp = await connect()
    expect(await mcp.call('read-stock', { item: 'tea' })).toBe('12 of tea')
    const large = 'é'.repeat(300_000)
    expect(await mcp.call('read-stock', { item: large })).toBe(`12 of ${large}`)
    await world.expectRefusal('not_allowed', () => mcp.call('drop-tables'))
    const hasSession = mcp.transport.sessionId !== undefined
    await mcp.transport.terminateSession()
    expect(world.agents[target].requests.some(({ method }) => method === 'DELETE')).toBe(hasSession)
  })

  if (replies !== 'sse') return
  test("gets progress and the server's questions while a call runs", async () => {
    const mcp = await connect()
    expect(await mcp.call('slow-count', {}, { onprogress: () => world.agents[target].finishCount() })).toBe('counted')
    expect(await mcp.call('write-off')).toBe('written off: broken')
  })
})

describe('the flow', () => {
  const raw = () => world.agents[RAW]

  test.each([
    ['a blocking call', 'SendMessage', () => {}],
    ['a stream', 'SendStreamingMessage', ({ event }) => event({ task: task() })],
  ])('an agent that leaves %s leaves it at the gateway too', async (_, method, script) => {
    const before = raw().requests.length
    raw().answerNext(script)
    const leaving = new AbortController()
    const opened = kiosk().open(`/agents/${RAW}/`, { body: run(method), signal: leaving.signal })
    opened.then(
      (response) => response.on('error', () => {}),
      () => {},
    )
    await expect.poll(() => raw().requests.length).toBeGreaterThan(before)
    expect(await world.gateway.metric('hopward_open_calls')).toBeGreaterThan(0)
    leaving.abort()
    await expect.poll(() => world.gateway.metric('hopward_open_calls')).toBe(0)
    await expect.poll(() => world.gateway.metric('hopward_outbound_open_calls')).toBe(0)
  })

  test('a reader that stops holds the target back, and then gets every event', async () => {
    const { id: taskId, contextId } = task()
    const artifact = { artifactId: 'a', parts: [{ text: 'x'.repeat(64 * 1024) }] }
    let written = 0
    let isEnough = false
    raw().answerNext(async ({ event, response }) => {
      event({ task: task({ id: taskId, contextId }) })
      for (; !isEnough; written++) {
        if (!event({ artifactUpdate: { taskId, contextId, artifact } })) await once(response, 'drain')
      }
      response.end()
    })
    const response = await kiosk().open(`/agents/${RAW}/`, { body: run('SendStreamingMessage') })
    // The target writes without end, so this loop ends only if it is held back while whole calls pass.
    for (let seen = -1; seen !== written; ) {
      seen = written
      for (let call = 0; call < 5; call++) await checkStock(kiosk())
    }
    isEnough = true
    const all = await readText(response)
    expect(all.match(/artifactUpdate/g)).toHaveLength(written)
  })

  test('a body goes on as it arrives, so a refusal can come before its end', async () => {
    const headers = { 'content-type': 'application/json', 'content-length': 100 * 1024 * 1024 }
    const call = request(`${world.outboundUrl(KIOSK)}/agents/${INVENTORY}/`, { method: 'POST', headers })
    call.on('error', () => {}).write('{"jsonrpc":')
    const [response] = await once(call, 'response')
    call.destroy()
    expect(await world.audit.find(response.headers['hopward-decision'])).toMatchObject({
      reason: 'too_large',
      caller: KIOSK,
    })
  })

  test('a large body arrives whole, with a length or in chunks', async () => {
    const text = 'é'.repeat(1_000_000)
    for (const headers of [{}, { 'transfer-encoding': 'chunked', expect: '100-continue' }]) {
      expect((await kiosk().send(RAW, message('run', { text }), { headers })).status).toBe(200)
      expect(JSON.parse(raw().requests.at(-1).text).params.message.parts[0].text === text).toBe(true)
    }
  })

  test("headers go on, except those of the agent's connection, and the secret goes nowhere", async () => {
    await kiosk({ 'x-note': 'kept', 'x-hop': 'dropped', connection: 'keep-alive, X-Hop' }).send(RAW, message('run'))
    expect(raw().requests.at(-1).headers['x-note']).toBe('kept')
    expect(raw().requests.at(-1).headers['x-hop']).toBeUndefined()
    expect(JSON.stringify(raw().requests.at(-1))).not.toContain(world.config.outbound[KIOSK].secret)
  })
})

describe('who calls', () => {
  test('a ticket goes on, and without one the gateway refuses', async () => {
    const { ticket } = await walk(world, [KIOSK, `${ORDERS}/place-order`])
    const reserve = (headers) => world.through(ORDERS, headers).send(INVENTORY, message('reserve'))
    const { decision } = await reserve({ 'hopward-chain': ticket })
    expect(await world.audit.find(decision)).toMatchObject({ decision: 'allow', chain: [KIOSK, ORDERS] })
    await world.expectRefusal('chain_required', () => reserve())
  })

  test("the agent's own credentials are left out, and the log says so once", async () => {
    const caller = kiosk({ authorization: `Bearer ${await world.caller('acme/buyer').token}`, 'x-api-key': 'old' })
    for (const _ of [1, 2]) {
      expect(await world.audit.find((await checkStock(caller)).decision)).toMatchObject({
        decision: 'allow',
        caller: KIOSK,
      })
    }
    const warned = () =>
      world.gateway.logs.filter((log) => log.agent === KIOSK && log.header).map(({ header }) => header)
    await expect.poll(warned).toEqual(['authorization', 'x-api-key'])
  })

  test("an agent that acts for people passes its person's token", async () => {
    const { token } = world.caller(PORTAL, { person: 'p-1' })
    const { decision } = await checkStock(world.through(PORTAL, { authorization: `Bearer ${await token}` }))
    expect(await world.audit.find(decision)).toMatchObject({ decision: 'allow', caller: PORTAL, subject: 'p-1' })
  })

  test.each([
    ["a page's call", { origin: 'https://page.test' }, 'page.test'],
    ["a call from the gateway's own origin", () => ({ origin: world.url }), 'browser'],
    ['a sandboxed page', { origin: 'null' }, 'browser'],
    ["a page's request without an origin", { 'sec-fetch-site': 'cross-site' }, 'browser'],
    ['a foreign Host', { host: 'rebound.test:15001' }, 'rebound.test'],
    ['a Host that only starts like loopback', { host: '127.0.0.1.rebound.test' }, 'rebound.test'],
  ])('the listener refuses %s, and audits it', async (_, headers, said) => {
    const { record } = await world.expectRefusal('not_allowed', () => checkStock(kiosk(headers.call?.() ?? headers)))
    expect(record).toMatchObject({ caller: null, target: INVENTORY, detail: expect.stringContaining(said) })
    expect(record.detail).toContain(`the outbound listener of ${KIOSK}`)
  })

  test("the listener refuses a missing or wrong secret, another agent's too, and logs none of them", async () => {
    const [own, other] = [KIOSK, ORDERS].map((name) => world.config.outbound[name])
    for (const secret of [undefined, other.secret, `${own.secret}x`, own.secret.slice(0, -1)]) {
      await world.expectRefusal('unknown_caller', () => checkStock(callerThrough({ ...own, secret })))
    }
    const written = world.audit.text() + JSON.stringify(world.gateway.logs) + (await world.gateway.metrics())
    for (const { secret } of [own, other]) expect(written).not.toContain(secret.slice(0, -1))
    expect(
      await world.gateway.metric('hopward_outbound_requests_total', { agent: KIOSK, outcome: 'unknown_caller' }),
    ).toBe(4)
  })

  test.each([
    ['not_found', '/.well-known/jwks.json'],
    ['not_found', '/agents/retail/nobody/.well-known/agent-card.json'],
    ['bad_request', `/agents/${INVENTORY}/../../../.well-known/jwks.json`],
    ['bad_request', '//elsewhere.test/agents'],
    ['not_found', `/agents/${RAW}/agents`],
    ['not_found', `/agents/${RAW}/agents/${INVENTORY}/extendedAgentCard`],
    ['not_found', `/agents/${RAW}/db`],
    ['not_found', `/mcp/${RAW}/extendedAgentCard`],
  ])('the listener passes on nothing but calls to targets: %s for %s', (reason, path) =>
    world.expectRefusal(reason, () => kiosk().request(path)),
  )
})

describe('a target with a path of its own', () => {
  test('a server is not reached under /agents, where the listener would miss the handle in _meta', () =>
    world.expectRefusal('bad_request', () =>
      kiosk().request(`/agents/${servers[0].target}`, {
        body: envelope('initialize', {
          protocolVersion: '2025-11-25',
          capabilities: {},
          clientInfo: { name: 'kiosk', version: '1' },
        }),
        headers: { accept: 'application/json, text/event-stream' },
      }),
    ))

  test("a stranger who sends the listener's header learns neither its name nor its path", async () => {
    const ask = async (path) => {
      const { status, headers } = await world
        .caller()
        .request(path, { body: run(), headers: { 'hopward-by-name': 'peer' } })
      return [status, headers['www-authenticate']?.replace(path, '')]
    }
    for (const prefix of ['agents', 'mcp']) {
      for (const name of [servers[0].target, RAW]) {
        expect(await ask(`/${prefix}/${name}`)).toEqual(await ask(`/${prefix}/retail/nobody`))
      }
    }
  })
})
