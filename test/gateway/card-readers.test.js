// The Python and Go SDKs are not run here. These tests hold cards to the rules that their parsers apply.
import { AgentCard, canonicalizeAgentCard, verifyAgentCardSignature } from '@a2a-js/sdk'
import canonicalize from 'canonicalize'
import { createLocalJWKSet, flattenedVerify, importJWK } from 'jose'
import { describe, expect, test } from 'vitest'
import { agentCard } from '../support/agent-card.js'
import { bindings } from '../support/bindings/index.js'
import { service } from '../support/company.js'
import { skillsOf } from '../support/messages.js'
import { startRawAgent } from '../support/raw-agent.js'
import { everyBinding, noVersion } from '../support/wire.js'
import { useWorld } from '../support/world.js'

const skills = { run: { public: true, scopes: ['inventory:read'] } }
const signedUrl = (url) => ({ name: 'Größe', url, skills: [{ id: 'run' }] })
const world = useWorld({
  policy({ agents, allow }) {
    const names = ['retail/both', 'retail/go', 'retail/new', 'retail/plain']
    for (const name of names) agents[name] = service(name, skills)
    allow.readers = { from: ['retail/storefront'], to: names }
  },
  agents: {
    'retail/both': everyBinding,
    'retail/go': everyBinding,
    'retail/new': { start: startRawAgent, wholeCard: (url) => agentCard({ name: '倉庫 🏭', url, skills: ['run'] }) },
    'retail/plain': { start: startRawAgent, wholeCard: signedUrl },
  },
  config({ upstreams }) {
    upstreams['retail/go'].cardForm = 'go'
  },
})

const caller = () => world.caller('retail/storefront')
const get = async (target, path, headers) => (await caller().request(`/agents/${target}/${path}`, { headers })).json
const wellKnown = (target, headers) => get(target, '.well-known/agent-card.json', headers)
const call = async (target, method, headers) => (await caller().rpc(target, method, undefined, { headers })).json.result
const jwks = async () => (await caller().request('/.well-known/jwks.json')).json

const scopeLists = (card, field, inner = (one) => one) =>
  [card, ...card.skills].flatMap((part) => part[field].map(inner).flatMap(Object.values))
const requirements = (card) => scopeLists(card, 'securityRequirements', ({ schemes }) => schemes)
const wrappers = (scheme) => Object.keys(scheme).filter((field) => field.endsWith('SecurityScheme'))

describe.each([
  ['the well-known card', (target) => wellKnown(target)],
  ['the well-known card, with no version named', (target) => wellKnown(target, noVersion)],
  ['the extended card over JSON-RPC', (target) => call(target, 'GetExtendedAgentCard')],
  ['the extended card over HTTP+JSON', (target) => get(target, 'extendedAgentCard')],
])('%s', (_, read) => {
  test("has the specification's requirements by default", async () => {
    const lists = requirements(await read('retail/both'))
    expect(lists).toContainEqual({ list: ['inventory:read'] })
    for (const list of lists) expect(list).toEqual({ list: expect.any(Array) })
  })

  test('has arrays for Go, which are empty for Python, under cardForm: go', async () => {
    const card = await read('retail/go')
    expect(new Set(requirements(card).map((list) => JSON.stringify(list)))).toEqual(new Set(['[]']))
    for (const scheme of Object.values(card.securitySchemes)) expect(wrappers(scheme)).toHaveLength(1)
    expect(JSON.stringify(card.securitySchemes)).toContain('inventory:read')
    const { keys } = await jwks()
    await verifyAgentCardSignature((kid) => importJWK(keys.find((key) => key.kid === kid)))(card)
  })
})

test.each(bindings)('the official client of $name reads the form for Go', async (binding) => {
  const client = binding.connect(caller(), `${world.url}/agents/retail/go/`, { discover: true })
  expect(skillsOf(await client.extendedCard())).toEqual(['run'])
})

test.each([
  ['the well-known card', () => wellKnown('retail/both', noVersion)],
  ['the extended card over JSON-RPC', () => call('retail/both', 'agent/getAuthenticatedExtendedCard', noVersion)],
  ['the extended card over HTTP+JSON', () => get('retail/both', 'v1/card', noVersion)],
])("%s fits 0.3's JSON Schema where Python checks it", async (_, read) => {
  const card = await read()
  expect(scopeLists(card, 'security')).toContainEqual(['inventory:read'])
  expect(scopeLists(card, 'security').every(Array.isArray)).toBe(true)
  const types = Object.values(card.securitySchemes).map(({ type }) => type)
  expect(new Set(types)).toEqual(new Set(['mutualTLS', 'oauth2']))
})

test('the extended card over 0.3 HTTP+JSON is ProtoJSON for a client that names the version', async () => {
  const card = await get('retail/both', 'v1/card', { 'a2a-version': '0.3' })
  expect(scopeLists(card, 'security', ({ schemes }) => schemes)).toContainEqual({ list: ['inventory:read'] })
})

test("a 1.0-only agent's card has no 0.3 field, whatever version is named", async () => {
  const card = await wellKnown('retail/new', noVersion)
  expect(card).toEqual(await wellKnown('retail/new'))
  expect(Object.keys(AgentCard.toJSON(AgentCard.fromJSON(card))).sort()).toEqual(Object.keys(card).sort())
})

describe('one signature covers the card', () => {
  async function verify({ signatures }, text) {
    const [payload, keys] = [Buffer.from(text).toString('base64url'), createLocalJWKSet(await jwks())]
    await Promise.any(signatures.map((signature) => flattenedVerify({ ...signature, payload }, keys)))
  }

  test('as Python 1.x writes it, in ASCII', async () => {
    const card = await wellKnown('retail/new')
    await verify(card, canonicalizeAgentCard(card).replaceAll('倉庫 🏭', '\\u5009\\u5eab \\ud83c\\udfed'))
  })

  test('as Python 1.x converts a 0.3 extended card, with interfaces from the older fields', async () => {
    const card = await call('retail/both', 'agent/getAuthenticatedExtendedCard', noVersion)
    const supportedInterfaces = [{ url: card.url, transport: 'JSONRPC' }, ...card.additionalInterfaces].map(
      ({ url, transport }, at) => ({ url, protocolBinding: transport, protocolVersion: at === 0 ? '0.3.0' : '0.3' }),
    )
    await verify(card, canonicalizeAgentCard({ ...card, supportedInterfaces }))
  })

  test('as Python 0.3 writes it, without defaults, empty values and 1.0 fields', async () => {
    const card = await call('retail/plain', 'agent/getAuthenticatedExtendedCard', noVersion)
    const { mtls, 'oauth-corp': oauth } = card.securitySchemes
    const model = {
      name: 'NAME',
      description: 'NAME',
      version: '0',
      url: card.url,
      additionalInterfaces: [{ url: card.url, transport: 'JSONRPC' }],
      supportsAuthenticatedExtendedCard: true,
      capabilities: { streaming: false, pushNotifications: false },
      defaultInputModes: ['text/plain'],
      defaultOutputModes: ['text/plain'],
      securitySchemes: { mtls: { description: mtls.description }, 'oauth-corp': { flows: oauth.flows } },
      skills: [
        { id: 'run', name: 'run', description: 'run', tags: ['run'], security: [{ 'oauth-corp': ['inventory:read'] }] },
      ],
    }
    await verify(card, canonicalize(model).replaceAll('NAME', 'Gr\\u00f6\\u00dfe'))
  })
})
