import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import { SESSION_ERA } from '../support/mcp-raw.js'
import { STATELESS, STOCK, useMcpWorld, WITH_SESSIONS } from '../support/mcp-world.js'
import { connectPython, startPythonServer } from './mcp-python/sdk.js'

const kettle = { item: 'kettle' }
const README = 'file:///public/readme'

const fastMcp = (state, replies) => ({
  name: `FastMCP, ${state}, ${replies}`,
  client: '1.x',
  revision: SESSION_ERA,
  start: startPythonServer,
  policy: ({ mcpServers }) => Object.assign(mcpServers[STOCK].tools, { 'name-it': {} }),
  ...{ state, replies },
})
const SERVERS = [
  ...['stateful', 'stateless'].flatMap((state) => ['sse', 'json'].map((replies) => fastMcp(state, replies))),
  { ...WITH_SESSIONS, name: 'TypeScript 1.x', state: 'stateful' },
  { ...STATELESS, name: 'TypeScript 2.x', state: 'stateless' },
]

describe.each(SERVERS.map((setup) => [setup.name, setup]))('%s', (_name, setup) => {
  const world = useMcpWorld(setup)
  const [isPython, hasSessions, streams] = [Boolean(setup.start), setup.state === 'stateful', setup.replies === 'sse']
  let kiosk
  let storefront
  beforeAll(async () => {
    ;[kiosk, storefront] = await Promise.all(
      ['retail/kiosk', 'retail/storefront'].map((name) => connectPython(world, name)),
    )
    // Each client opens its session's stream in the background, which must not count as a later call's request.
    const opened = () => world.stock.requests.filter(({ method }) => method === 'GET').length
    if (hasSessions) await vi.waitUntil(() => opened() === 2, 20_000)
    for (const client of [kiosk, storefront]) await client.ask('send_ping')
  })
  afterAll(() => Promise.all([kiosk, storefront].map((client) => client?.stop())))

  describe('with the Python client', () => {
    test('tools, prompts and resources work', async () => {
      expect(storefront.handshake.protocolVersion).toBe(SESSION_ERA)
      expect(await storefront.call('read-stock', { item: 'やかん' })).toBe('12 of やかん')
      const prompt = await storefront.ask('get_prompt', { name: 'översikt', arguments: kettle })
      expect(prompt.result.messages[0].content.text).toBe('översikt of kettle')
      for (const uri of [README, 'file:///secret/costs', 'file:///public/items/kettle']) {
        expect((await storefront.ask('read_resource', { uri })).result.contents[0].text).toBe(`text of ${uri}`)
      }
    })

    test('each list shows what the caller may use', async () => {
      const list = async (method, field, key) => (await kiosk.ask(method)).result[field].map((entry) => entry[key])
      expect(await list('list_tools', 'tools', 'name')).toEqual(['read-stock', ...(isPython ? ['name-it'] : [])])
      expect(await list('list_prompts', 'prompts', 'name')).toEqual(['summary', 'översikt'])
      expect(await list('list_resources', 'resources', 'uri')).toEqual([README])
      expect(await list('list_resource_templates', 'resourceTemplates', 'uriTemplate')).toEqual([
        'file:///public/items/{item}',
      ])
    })

    test.each([
      ['not_allowed', 'call_tool', { name: 'drop-tables' }, 40403],
      ['missing_scope', 'call_tool', { name: 'write-stock', arguments: { ...kettle, count: 1 } }, 40403],
      ['bad_input', 'call_tool', { name: 'write-stock', arguments: kettle }, 40403],
      ['not_allowed', 'get_prompt', { name: 'debug' }, 40403],
      ['not_allowed', 'read_resource', { uri: 'file:///secret/keys' }, 40403],
      ['task_not_found', 'experimental.get_task', { task_id: 'unheard-of' }, -32602],
      ['bad_request', 'unknown', {}, -32601],
    ])('the session survives %s for %s', async (reason, method, named, code) => {
      const refusal = await world.expectRefusal(reason, () => kiosk.ask(method, named))
      expect(refusal).toMatchObject({ status: 200, error: { code } })
      expect(await kiosk.call('read-stock', kettle)).toBe('12 of kettle')
    })

    test('the session survives a deny that comes and goes', async () => {
      await world.changePolicy(({ deny }) => Object.assign(deny, { out: { from: ['*'], to: [`${STOCK}/read-stock`] } }))
      await world.expectRefusal('denied', () => kiosk.ask('call_tool', { name: 'read-stock', arguments: kettle }))
      await world.changePolicy()
      expect(await kiosk.call('read-stock', kettle)).toBe('12 of kettle')
    })

    if (hasSessions) {
      test('the session is nobody else’s', async () => {
        const other = world.raw('retail/storefront', { session: kiosk.session })
        expect(await other.post('tools/list')).toMatchObject({ status: 404, reason: 'task_not_found' })
      })
    }

    if (hasSessions && streams) {
      test('it answers a question from the server', async () => {
        expect(await storefront.call('write-off')).toBe('written off: broken')
      })
    }

    if (isPython && streams) {
      test('it sees progress', async () => {
        expect((await storefront.ask('call_tool', { name: 'slow-count' })).progress).toEqual([1])
      })
    }

    if (isPython && hasSessions && streams) {
      test('it samples for the server', async () => {
        expect(await kiosk.call('name-it')).toBe('Whistler')
      })

      test('it runs a task that asks a question, and cancels another', async () => {
        const start = async () =>
          (await kiosk.ask('experimental.call_tool_as_task', { name: 'read-stock', arguments: kettle })).result.task
            .taskId
        const [first, second] = [{ task_id: await start() }, { task_id: await start() }]
        expect((await storefront.ask('experimental.get_task', first)).reason).toBe('task_not_found')
        const { result } = await kiosk.ask('experimental.get_task_result', first)
        expect(result.content[0].text).toBe('read-stock: broken')
        await kiosk.ask('experimental.cancel_task', second)
        expect((await kiosk.ask('experimental.list_tasks')).result.tasks).toMatchObject([
          { taskId: first.task_id, status: 'completed' },
          { taskId: second.task_id, status: 'cancelled' },
        ])
      })
    }

    // Last, because the Python server runs no more tasks once any of its sessions has ended.
    test('an agent gets only what the skill that it serves may call, and ends its session', async () => {
      const ticket = await world.ticketFor('acme/buyer', 'check-stock')
      const agent = await connectPython(world, 'retail/inventory', { ticket })
      onTestFinished(agent.stop)
      const write = await agent.ask('call_tool', { name: 'write-stock', arguments: { ...kettle, count: 1 } })
      expect(write.reason).toBe('not_delegable')
      expect(await agent.call('read-stock', kettle)).toBe('12 of kettle')
      expect(await agent.stop()).toBe(0)
      await expect.poll(() => world.stock.requests.some(({ method }) => method === 'DELETE')).toBe(hasSessions)
    })
  })

  if (isPython) {
    test.each(['1.x', '2.x'])('the TypeScript %s client uses it', async (client) => {
      const mcp = await world.mcp('retail/kiosk', { client })
      expect(await mcp.lists()).toMatchObject({ tools: ['read-stock', 'name-it'], resources: [README] })
      await expect(mcp.call('drop-tables')).rejects.toMatchObject({ status: 200, reason: 'not_allowed' })
      expect(await mcp.call('read-stock', kettle)).toBe('12 of kettle')
      expect(await mcp.prompt('summary')).toBe('summary of kettle')
      expect(await mcp.read(README)).toBe(`text of ${README}`)
    })

    test('a revision that the gateway does not know is refused with the server’s', async () => {
      const raw = await world.ready('retail/kiosk')
      const { status, message } = await raw.post('tools/list', {}, { 'mcp-protocol-version': '2031-01-01' })
      expect(status).toBe(400)
      expect(message.error.data.supported).toEqual([SESSION_ERA, '2025-06-18', '2025-03-26', '2024-11-05'])
    })
  }
})
