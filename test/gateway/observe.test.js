import { randomUUID } from 'node:crypto'
import { expect, test } from 'vitest'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { RESOURCES, TEMPLATES } from '../support/mcp-catalog.js'
import { BOOKS, STOCK, useMcpWorld, WITH_SESSIONS } from '../support/mcp-world.js'
import { message } from '../support/messages.js'
import { toYaml } from '../support/world.js'

const [KIOSK, ORDERS, INVENTORY] = ['retail/kiosk', 'retail/orders', 'retail/inventory']
const partiesOf = ({ agents, mcpServers }) => Object.values({ ...agents, ...mcpServers })

/** Only Acme has rules. Everything is observed but the helpdesk, and the stock database lists one tool. */
function observe(policy) {
  const { agents, mcpServers, allow } = policy
  policy.allow = {
    'acme-checks-stock': allow['acme-checks-stock'],
    'acme-reads': { from: [INVENTORY], to: [STOCK], for: ['acme'], until: '2020-01-01' },
  }
  mcpServers[STOCK] = { tools: { 'write-stock': mcpServers[STOCK].tools['write-stock'] } }
  for (const skill of Object.values(agents[INVENTORY].skills)) delete skill.mayCall
  agents[ORDERS].skills['place-order'].mayCall = []
  for (const party of partiesOf(policy)) party.unsafeObserve = party !== agents['retail/helpdesk']
}
function enforce(policy) {
  for (const party of partiesOf(policy)) delete party.unsafeObserve
}

const world = useMcpWorld({ ...WITH_SESSIONS, policy: observe }, (config, world) => {
  world.write('candidate/company.yaml', toYaml(world.editedPolicy()))
  config.shadowPolicies = 'candidate'
})
const chain = () => walk(world, [KIOSK, `${ORDERS}/place-order`, `${INVENTORY}/reserve`])
const recordOf = async (reply) => world.audit.find((await reply).decision)
const tool = (raw, name, input = { item: 'kettle' }) => raw.post('tools/call', { name, arguments: input })
const names = (items, key = 'name') => items.map((item) => item[key])

test('a chain with no rules reaches an unlisted tool, and the record has all that each call lacked', async () => {
  const raw = await world.ready(INVENTORY, { ticket: (await chain()).ticket })
  const count = () => world.gateway.metric('hopward_observed_total', { target: STOCK, reason: 'not_allowed' })
  const before = await count()
  const record = await recordOf(tool(raw, 'read-stock'))
  expect(world.stock.last('tools/call').body.params.name).toBe('read-stock')
  expect(record).toMatchObject({ decision: 'allow', reason: null, rule: null, observed: 'not_allowed' })
  const second = { caller: ORDERS, target: INVENTORY, skill: 'reserve', link: 2 }
  const own = { caller: INVENTORY, target: STOCK, skill: 'read-stock' }
  expect(record.lacks).toEqual([
    { what: 'allow', caller: KIOSK, target: ORDERS, skill: 'place-order', link: 1 },
    { what: 'allow', ...second },
    { what: 'mayCall', ...second, serving: ['place-order'] },
    { what: 'entry', ...own },
    { what: 'allow', ...own },
    { what: 'mayCall', ...own, serving: ['reserve'] },
  ])
  expect(await count()).toBe(before + 1)

  const log = [world.path('audit.jsonl'), '--policies', world.path('policies'), '--json']
  const replayed = JSON.parse((await hopward(['replay', ...log])).stdout)
  expect(replayed).toMatchObject({ changed: 0, observed: replayed.replayed })
  const explained = JSON.parse((await hopward(['explain', '--decision', record.id, '--audit', ...log])).stdout)
  expect(explained.observed).toHaveLength(6)
})

test('a call that has its rules is not observed, and one that lacks only mayCall says so', async () => {
  await world.withPolicy(({ allow }) => Object.assign(allow, { all: { from: 'retail/*', to: 'retail/*' } }))
  const granted = await recordOf(world.caller(KIOSK).send(INVENTORY, message('check-stock')))
  expect(granted).toMatchObject({ decision: 'allow', rule: 'allow.all' })
  expect(granted).not.toHaveProperty('observed')
  const { ticket } = await walk(world, [KIOSK, `${ORDERS}/place-order`])
  const delegated = await recordOf(world.caller(ORDERS, { ticket }).send(INVENTORY, message('reserve')))
  expect(delegated).toMatchObject({ observed: 'not_delegable', lacks: [{ what: 'mayCall' }] })
})

test('the official MCP client sees and uses a server as it would without the gateway', async () => {
  const { client } = await world.mcp(INVENTORY, { ticket: (await chain()).ticket })
  const tools = ['read-stock', 'write-stock', 'drop-tables', 'write-off', 'slow-count']
  expect(names((await client.listTools()).tools)).toEqual(tools)
  expect(names((await client.listPrompts()).prompts)).toContain('debug')
  expect(names((await client.listResources()).resources, 'uri')).toEqual(RESOURCES)
  expect(names((await client.listResourceTemplates()).resourceTemplates, 'uriTemplate')).toEqual(TEMPLATES)
  expect((await client.getPrompt({ name: 'debug', arguments: { item: 'a' } })).messages).toHaveLength(1)
  expect((await client.readResource({ uri: RESOURCES[0] })).contents).toHaveLength(1)

  const { client: atStartUp } = await world.mcp(INVENTORY)
  expect(names((await atStartUp.listTools()).tools)).toEqual(tools)
})

test("an unlisted tool's task can be followed by its owner alone", async () => {
  const raw = await world.ready(KIOSK)
  const task = { taskId: randomUUID(), status: 'working' }
  world.stock.replyNext({ result: { task } })
  await raw.post('tools/call', { name: 'slow-count', arguments: {}, task: { ttl: 60_000 } })
  world.stock.replyNext({ result: task })
  const reply = await raw.post('tasks/get', { taskId: task.taskId })
  expect(reply.message.result).toEqual(task)
  expect(await recordOf(reply)).toMatchObject({ observed: 'not_allowed', skill: 'slow-count' })
  const other = await world.ready('retail/batch')
  await world.expectRefusal('task_not_found', () => other.post('tasks/get', { taskId: task.taskId }))
})

test('the official A2A client finds a private agent, streams, polls and cancels', async () => {
  const client = world.client('retail/storefront', ORDERS, { discover: true })
  const task = await client.send(message('track-order', { text: 'need input' }))
  expect((await client.getTask(task.id)).id).toBe(task.id)
  expect((await client.cancelTask(task.id)).id).toBe(task.id)
  const events = []
  for await (const event of client.stream(message('track-order'))) events.push(event)
  expect(events.length).toBeGreaterThan(1)
})

test('an observed target enforces everything but grants', async () => {
  const send = (name, target, skill, options) => () => world.caller(name, options).send(target, message(skill))
  await world.expectRefusal('chain_required', send(ORDERS, INVENTORY, 'reserve'))
  await world.expectRefusal('chain_invalid', send(ORDERS, INVENTORY, 'reserve', { ticket: 'made-up' }))
  await world.expectRefusal('missing_scope', send(KIOSK, INVENTORY, 'reserve'))
  await world.expectRefusal('not_allowed', send(KIOSK, INVENTORY, 'unlisted'))
  await world.expectRefusal('not_found', send(KIOSK, 'retail/helpdesk', 'ask'))
  const raw = await world.ready('retail/batch')
  await world.expectRefusal('bad_input', () => tool(raw, 'write-stock', {}))

  const kiosk = await world.ready(KIOSK)
  expect(names((await kiosk.post('tools/list')).message.result.tools)).not.toContain('write-stock')
  await world.withPolicy(({ deny, require }) => {
    deny.out = { from: KIOSK, to: STOCK }
    require['large-writes'].to = STOCK
  })
  await world.expectRefusal('denied', () => tool(kiosk, 'drop-tables'))
  await world.expectRefusal('missing_scope', () => tool(raw, 'drop-tables'))
})

test('an observed target is closed to a chain with another tenant in it', async () => {
  await world.expectRefusal('not_allowed', () => world.caller('acme/buyer').send(INVENTORY, message('reserve')))
  await world.expectRefusal('not_found', () => tool(world.raw(KIOSK, { target: BOOKS }), 'read-stock'))
  await world.withPolicy(({ allow, agents }) => {
    delete allow['acme-reads'].until
    agents[INVENTORY].skills['check-stock'].mayCall = [STOCK]
  })
  const raw = await world.ready(INVENTORY, { ticket: await world.ticketFor('acme/buyer', 'check-stock') })
  expect(names((await raw.post('tools/list')).message.result.tools)).toEqual(['write-stock'])
  await world.expectRefusal('not_allowed', () => tool(raw, 'drop-tables'))
})

test('a server that lists a resource refuses the URIs that it does not list', async () => {
  await world.withPolicy(({ mcpServers }) => {
    mcpServers[STOCK].resources = { costs: { uri: 'file:///secret/costs', scopes: ['inventory:write'] } }
  })
  const raw = await world.ready(KIOSK)
  expect((await raw.post('resources/list')).message.result.resources).toEqual([])
  await world.expectRefusal('not_allowed', () => raw.post('resources/read', { uri: 'file:///secret/COSTS' }))
  const ref = { type: 'ref/resource', uri: TEMPLATES[1] }
  await world.expectRefusal('not_allowed', () =>
    raw.post('completion/complete', { ref, argument: { name: 'item', value: '' } }),
  )
})

test('a deny on an unlisted tool holds, though it keeps the policy from loading', async () => {
  const raw = await world.ready(KIOSK)
  await world.withPolicy(({ deny }) => Object.assign(deny, { out: { from: '*', to: `${STOCK}/drop-tables` } }))
  await world.expectRefusal('denied', () => tool(raw, 'drop-tables'))
  expect(names((await raw.post('tools/list')).message.result.tools)).not.toContain('drop-tables')
  expect(await recordOf(tool(raw, 'read-stock'))).toMatchObject({
    decision: 'allow',
    fallback: { added: ['deny.out'] },
  })
})

test('removing the key stops a running chain whose earlier call was only observed', async () => {
  const raw = await world.ready(INVENTORY, { ticket: (await chain()).ticket })
  await world.withPolicy(({ agents }) => delete agents[ORDERS].unsafeObserve)
  const { record } = await world.expectRefusal('not_allowed', () => tool(raw, 'read-stock'))
  expect(record.detail).toContain('call 1 of the chain')
  expect(record).not.toHaveProperty('observed')
  expect(record.shadow).toMatchObject({ decision: 'allow', observed: 'not_allowed' })
})

test('the gateway warns of observed targets at start and at each reload', async () => {
  const warnings = () => world.gateway.logs.filter(({ message }) => message.includes('unsafeObserve'))
  expect(warnings()[0]).toMatchObject({ level: 'warn', targets: expect.arrayContaining([ORDERS, STOCK]) })
  await world.withPolicy((policy) => {
    enforce(policy)
    policy.mcpServers[BOOKS].unsafeObserve = true
  })
  await expect.poll(() => warnings().at(-1).targets).toEqual([BOOKS])
})
