import { createServer } from 'node:http'
import { describe, expect, test } from 'vitest'
import { service } from '../support/company.js'
import { listen } from '../support/loopback.js'
import { noVersion } from '../support/wire.js'
import { useWorld } from '../support/world.js'

const CARD = '/.well-known/agent-card.json'
const url = 'https://public.test/rpc'
const card = (name, fields) => ({ name, url, skills: [{ id: 'run' }], ...fields })
const modern = (entry, fields) => ({ url: undefined, supportedInterfaces: [{ url, ...entry }], ...fields })

const spellings = [
  [{ preferredTransport: 'REST' }, ['0.3 HTTP+JSON']],
  [{ preferredTransport: 'json-rpc 2.0', protocolVersion: 'v0.3' }, ['0.3 JSONRPC']],
  [{ preferredTransport: '', protocolVersion: null }, ['0.3 JSONRPC']],
  [{ preferred_transport: 'http_json', protocol_version: 0.3 }, ['0.3 HTTP+JSON']],
  [{ protocolVersion: '1.0' }, ['1.0 JSONRPC', '0.3 JSONRPC']],
  [{ protocolVersion: '0.1.0' }, ['0.3 JSONRPC']],
  [modern({ protocolBinding: 'rest', protocolVersion: '1' }), ['1.0 HTTP+JSON']],
  [modern({ transport: 'HTTP+JSON' }, { protocolVersion: '0.3.0' }), ['0.3 HTTP+JSON']],
  [modern({ protocol_binding: 'JSONRPC', protocol_version: '1.0.0-rc' }), ['1.0 JSONRPC']],
]

const own = card('own', { url: 'https://public.test/elsewhere' })
const neighbour = card('neighbour')
// Each agent's endpoint is /team/a/rpc. A number is a status, and `*` answers every other path.
const places = [
  ['under its endpoint', { [`/team/a/rpc${CARD}`]: own, [`/team/a${CARD}`]: neighbour, [CARD]: neighbour }],
  ['beside its endpoint', { [`/team/a${CARD}`]: own, [`/team${CARD}`]: neighbour, [CARD]: neighbour }],
  ['under its path by the older name', { '/team/a/.well-known/agent.json': own, [CARD]: neighbour }],
  ['under its path, with the origin locked', { [`/team/a/rpc${CARD}`]: own, '*': 401 }],
  ['at the origin, with 405 elsewhere', { [CARD]: own, '*': 405 }],
  ['at the origin, with a page elsewhere', { [CARD]: own, '*': '<html>' }],
  ['at the origin, with a JSON-RPC error elsewhere', { [CARD]: own, '*': { error: { code: -32600 } } }],
  ['at the origin, listing the endpoint', { [CARD]: card('own', { url: '/team/a/rpc/' }), '*': 500 }],
]
const failing = [401, 503].map((status) => [status, { [`/team/a/rpc${CARD}`]: status, [CARD]: neighbour }])
const untidy = card('untidy', {
  version: 2,
  default_input_modes: ['image/png'],
  defaultOutputModes: 'text/csv',
  iconUrl: 'data:image/png;base64,AAAA',
  documentationUrl: 'http://10.0.0.1/docs',
  provider: { organization: 'Acme' },
  additionalInterfaces: [{ url, transport: 'WEBSOCKET' }],
  capabilities: { push_notifications: true, stateTransitionHistory: true, extensions: [{}] },
  skills: [{ id: 'run', input_modes: ['audio/wav'] }, { name: 'nameless' }, { id: 'run' }],
  pricing: 'free',
})

const sites = {
  ...Object.fromEntries(spellings.map(([fields], at) => [`spelling-${at}`, { [CARD]: card('own', fields) }])),
  ...Object.fromEntries(places.map(([, routes], at) => [`place-${at}`, routes])),
  ...Object.fromEntries(failing.map(([status, routes]) => [`failing-${status}`, routes])),
  untidy: { [CARD]: untidy },
}

async function start({ routes }) {
  const { origin, stop } = await listen(
    createServer((request, response) => {
      const answer = routes[request.url] ?? routes['*'] ?? 404
      if (typeof answer === 'number') response.writeHead(answer).end()
      else response.end(typeof answer === 'string' ? answer : JSON.stringify(answer))
    }),
  )
  return { upstream: { url: `${origin}/team/a/rpc`, restUrl: `${origin}/team/a/rest` }, requests: [], stop }
}

const world = useWorld({
  policy({ agents }) {
    for (const id of Object.keys(sites)) agents[`retail/${id}`] = service(`retail/${id}`, { run: { public: true } })
  },
  agents: Object.fromEntries(Object.entries(sites).map(([id, routes]) => [`retail/${id}`, { start, routes }])),
})
const served = (id) => world.caller().card(`retail/${id}`, { headers: noVersion })

test.each(spellings.map((row, at) => [...row, at]))('a card with %j offers %j', async (_, expected, at) => {
  const { supportedInterfaces } = (await served(`spelling-${at}`)).json
  expect(supportedInterfaces.map((one) => `${one.protocolVersion} ${one.protocolBinding}`)).toEqual(expected)
})

describe("an agent's own card", () => {
  test.each(places.map(([where], at) => [where, at]))('is found %s', async (_, at) => {
    expect((await served(`place-${at}`)).json.name).toBe('own')
  })

  test.each(failing)("is not replaced by a neighbour's while it answers %i", async (status) => {
    await world.expectRefusal('upstream_failed', () => served(`failing-${status}`))
    const logged = () => world.gateway.logs.find(({ target }) => target === `retail/failing-${status}`)?.error
    await expect.poll(logged).toContain(`/team/a/rpc${CARD} answered ${status}`)
  })
})

test('an untidy card is passed on as far as it can be, and the log names the rest', async () => {
  expect((await served('untidy')).json).toMatchObject({
    version: '2',
    defaultInputModes: ['image/png'],
    defaultOutputModes: ['text/csv'],
    iconUrl: untidy.iconUrl,
    capabilities: { pushNotifications: true, stateTransitionHistory: true },
    skills: [{ id: 'run', inputModes: ['audio/wav'] }],
  })
  const logged = () => world.gateway.logs.find(({ target, leftOut }) => target === 'retail/untidy' && leftOut)?.leftOut
  const parts = ['WEBSOCKET', 'pricing', 'provider', 'documentationUrl', 'extension 1', 'skill 2', 'skill 3']
  await expect.poll(logged).toEqual(parts.map((part) => expect.stringContaining(part)))
})
