import { AgentCard } from '@a2a-js/sdk'
import { describe, expect, test } from 'vitest'
import { agentCard } from '../support/agent-card.js'
import { bindings } from '../support/bindings/index.js'
import { service } from '../support/company.js'
import { message, skillsOf, stateOf } from '../support/messages.js'
import { startRawAgent } from '../support/raw-agent.js'
import { everyBinding, noVersion, rpcSendV03 } from '../support/wire.js'
import { useWorld } from '../support/world.js'

const modern = (url) => ({
  ...agentCard({ name: 'Shaped', url, skills: ['run'] }),
  securitySchemes: { agentsOwnKey: { apiKeySecurityScheme: { location: 'header', name: 'x-key' } } },
  securityRequirements: [{ schemes: { agentsOwnKey: { list: [] } } }],
})
const older = (url, fields) => ({
  ...agentCard({ name: 'Shaped', skills: ['run'], supportedInterfaces: undefined }),
  url,
  securitySchemes: { agentsOwnKey: { type: 'apiKey', in: 'header', name: 'x-key' } },
  security: [{ agentsOwnKey: [] }],
  ...fields,
})
const oldest = (url) => ({
  name: 'Shaped',
  url,
  authentication: { schemes: ['agentsOwnKey'] },
  skills: [{ id: 'run', description: 'Does run' }],
})
const cardPath = '/.well-known/agent.json'
const v03 = { protocolVersion: '0.3.0', preferredTransport: 'JSONRPC' }

const shapes = [
  { id: 'proto', name: '1.0', versions: ['1.0'], wholeCard: modern },
  {
    id: 'internal',
    name: "the JS SDK's internal",
    versions: ['1.0'],
    wholeCard: (url) => AgentCard.fromJSON(modern(url)),
  },
  { id: 'v03', name: '0.3', versions: ['0.3'], wholeCard: (url) => older(url, v03) },
  { id: 'v02', name: '0.2', versions: ['0.3'], cardPath, wholeCard: (url) => older(url, { protocolVersion: '0.2.5' }) },
  { id: 'oldest', name: 'the oldest', versions: ['0.3'], cardPath, wholeCard: oldest },
]

const world = useWorld({
  policy({ agents }) {
    for (const { id } of shapes) agents[`retail/${id}`] = service(`retail/${id}`, { run: { public: true } })
  },
  agents: {
    'retail/inventory': everyBinding,
    ...Object.fromEntries(
      shapes.map(({ id, wholeCard, cardPath }) => [`retail/${id}`, { start: startRawAgent, wholeCard, cardPath }]),
    ),
  },
})

describe.each(shapes)('an upstream card in $name shape', ({ id, versions }) => {
  const target = `retail/${id}`

  test.each([{}, noVersion])('is served whole, with nothing of the inside, to the headers %o', async (headers) => {
    const { json: card, text } = await world.caller().card(target, { headers })
    const some = expect.arrayContaining([expect.any(String)])
    expect(card).toMatchObject({
      name: 'Shaped',
      description: expect.any(String),
      version: expect.any(String),
      capabilities: {},
      defaultInputModes: some,
      defaultOutputModes: some,
      skills: [{ id: 'run', name: 'run', description: 'Does run', tags: some }],
    })
    expect(card.supportedInterfaces.map((offered) => offered.protocolVersion)).toEqual(versions)
    expect(text).not.toMatch(/agentsOwnKey|\$case/)
    expect(text).not.toContain(world.agents[target].origin)
  })

  test('leads to an agent that can be called in its version', async () => {
    const caller = world.caller('retail/kiosk')
    if (versions.includes('1.0'))
      return expect((await caller.send(target, message('run'))).json.result.task).toBeDefined()
    const task = { kind: 'task', id: 'task-1', contextId: 'context-1', status: { state: 'completed' } }
    world.agents[target].answerNext(({ result }) => result(task))
    const reply = await caller.request(`/agents/${target}/`, { body: rpcSendV03('run'), headers: noVersion })
    expect(reply.json.result).toEqual(task)
  })
})

describe('a served card', () => {
  const fetchCard = (headers) => world.caller().card('retail/inventory', { headers })
  const base = () => `${world.url}/agents/retail/inventory/`

  test.each(bindings)('is read by the official client of $name', async (binding) => {
    const client = binding.connect(world.caller('retail/storefront'), base(), { discover: true })
    expect(stateOf(await client.send(message('check-stock')))).toBe('COMPLETED')
    expect(skillsOf(await client.extendedCard())).toEqual(['check-stock', 'reserve'])
  })

  test('has no 0.3 field for a 1.0 client, and says how to reach gRPC', async () => {
    const { json: card } = await fetchCard()
    expect(Object.keys(AgentCard.toJSON(AgentCard.fromJSON(card))).sort()).toEqual(Object.keys(card).sort())
    expect(card.supportedInterfaces).toContainEqual({
      url: new URL(world.url).host,
      protocolBinding: 'GRPC',
      protocolVersion: '1.0',
      tenant: 'retail/inventory',
    })
  })

  test.each([undefined, '0.3'])('has the 0.3 fields as well for the version %j', async (version) => {
    const { json: card } = await fetchCard({ 'a2a-version': version })
    expect(card).toMatchObject({
      url: base(),
      protocolVersion: expect.stringMatching(/^0\.3/),
      preferredTransport: 'JSONRPC',
      supportsAuthenticatedExtendedCard: true,
      supportedInterfaces: (await fetchCard()).json.supportedInterfaces,
    })
    expect(card.additionalInterfaces.map(({ transport }) => transport)).toContain('HTTP+JSON')
    expect(card.additionalInterfaces.map(({ transport }) => transport)).not.toContain('GRPC')
    expect(Object.values(card.securitySchemes).map(({ type }) => type)).toContain('mutualTLS')
    expect(Object.keys(card.securitySchemes)).toEqual(expect.arrayContaining(card.security.flatMap(Object.keys)))
    expect(JSON.stringify(card.skills[0].security)).toContain('inventory:read')
  })

  test('is cached apart for each version', async () => {
    const { headers } = await fetchCard()
    expect(headers.vary).toMatch(/a2a-version/i)
    expect(headers.etag).toMatch(/^W\/"/)
    expect((await fetchCard({ ...noVersion, 'if-none-match': headers.etag })).status).toBe(200)
  })
})
