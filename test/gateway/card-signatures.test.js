import { AgentCard, generateAgentCardSignature, verifyAgentCardSignature } from '@a2a-js/sdk'
import { decodeProtectedHeader, exportJWK, generateKeyPair, importJWK } from 'jose'
import { describe, expect, test } from 'vitest'
import { agentCard } from '../support/agent-card.js'
import { grpc } from '../support/bindings/index.js'
import { service } from '../support/company.js'
import { skillsOf } from '../support/messages.js'
import { startRawAgent } from '../support/raw-agent.js'
import { everyBinding, noVersion } from '../support/wire.js'
import { useWorld } from '../support/world.js'

const [pinned, other] = await Promise.all([generateKeyPair('ES256'), generateKeyPair('ES256')])
const header = { alg: 'ES256', kid: 'agent-key', typ: 'JOSE' }
const sign = (card, key = pinned.privateKey, more) => generateAgentCardSignature(key, { ...header, ...more })(card)
const own = (url) =>
  agentCard({
    name: 'Lager 倉庫',
    url,
    skills: ['run'],
    securitySchemes: { key: { apiKeySecurityScheme: { location: 'header', name: 'x-key' } } },
  })
const noAlgorithm = Buffer.from(JSON.stringify({ ...header, alg: 'none' })).toString('base64url')

const accepted = {
  signed: (url) => sign(own(url)),
  'signed-twice': async (url) => sign(await sign(own(url), other.privateKey, { kid: 'retired' })),
}
const rejected = {
  unsigned: own,
  changed: async (url) => ({ ...(await sign(own(url))), description: 'Changed on the way' }),
  'signed-by-another': (url) => sign(own(url), other.privateKey),
  'bringing-its-own-key': async (url) =>
    sign(own(url), other.privateKey, { jwk: await exportJWK(other.publicKey), jku: new URL('/keys', url).href }),
  'without-an-algorithm': (url) => ({ ...own(url), signatures: [{ protected: noAlgorithm, signature: '' }] }),
}
const upstreamCards = Object.entries({ ...accepted, ...rejected }).map(([id, card]) => [`retail/${id}`, card])

const world = useWorld({
  policy({ agents }) {
    for (const [name] of upstreamCards) agents[name] = service(name, { run: { public: true } })
  },
  agents: {
    'retail/inventory': { ...everyBinding, card: { name: 'Lager 倉庫 🏭', description: 'Größen\u2028"geprüft"' } },
    ...Object.fromEntries(upstreamCards.map(([name, wholeCard]) => [name, { start: startRawAgent, wholeCard }])),
  },
  async config({ upstreams }, world) {
    const key = { ...(await exportJWK(pinned.publicKey)), kid: header.kid, alg: header.alg }
    world.write('agent-keys.json', JSON.stringify({ keys: [key] }))
    for (const [name] of upstreamCards) upstreams[name].cardKeys = 'agent-keys.json'
  },
})

const verify = verifyAgentCardSignature(async (kid) => {
  const { keys } = (await world.caller().request('/.well-known/jwks.json')).json
  return importJWK(keys.find((key) => key.kid === kid))
})

describe("the SDK's verifier", () => {
  const target = 'retail/inventory'
  const storefront = () => world.caller('retail/storefront')
  const body = async (reply) => (await reply).json
  const get = (path, headers) => body(storefront().request(`/agents/${target}/${path}`, { headers }))
  const call = async (method, headers) => (await storefront().rpc(target, method, undefined, { headers })).json.result

  test.each([
    ['the public card', () => body(world.caller().card(target))],
    [
      'the public card for a client that names no version',
      () => body(world.caller().card(target, { headers: noVersion })),
    ],
    ["a private agent's card", () => body(storefront().card('retail/orders'))],
    ['a card without skills', () => body(world.caller('retail/storefront', { scopes: [] }).card('retail/orders'))],
    ['the extended card over JSON-RPC', () => call('GetExtendedAgentCard')],
    ['the extended card over 0.3 JSON-RPC', () => call('agent/getAuthenticatedExtendedCard', noVersion)],
    ['the extended card over HTTP+JSON', () => get('extendedAgentCard')],
    ['the extended card over gRPC', () => grpc.connect(storefront(), `${world.url}/agents/${target}/`).extendedCard()],
  ])('accepts %s, and no changed copy', async (_, fetchCard) => {
    const card = await fetchCard()
    await expect(verify(card)).resolves.toBeUndefined()

    const elsewhere = card.supportedInterfaces.map((offered) => ({ ...offered, url: 'https://elsewhere.test/' }))
    const { mtls: _dropped, ...fewerSchemes } = card.securitySchemes
    for (const change of [
      { name: `${card.name}!` },
      { supportedInterfaces: elsewhere },
      { skills: [{ id: 'added', name: 'added' }] },
      { securitySchemes: fewerSchemes },
    ]) {
      await expect(verify({ ...card, ...change }), Object.keys(change)[0]).rejects.toThrow('No valid signatures')
    }
  })

  test('is told where the keys are, and the name keeps its script', async () => {
    const card = await body(world.caller().card(target))
    expect(AgentCard.fromJSON(card).name).toBe('Lager 倉庫 🏭')
    expect(decodeProtectedHeader(card.signatures[0])).toMatchObject({
      typ: 'JOSE',
      jku: `${world.url}/.well-known/jwks.json`,
    })
  })

  test('accepts a card from before a restart', async () => {
    const card = await body(world.caller().card(target))
    await world.restart()
    await expect(verify(card)).resolves.toBeUndefined()
  })
})

describe('with pinned keys, an upstream card that is', () => {
  test.each(Object.keys(accepted))("%s is served, under the gateway's signature alone", async (id) => {
    const { json: card } = await world.caller().card(`retail/${id}`)
    expect(skillsOf(card)).toEqual(['run'])
    expect(card.signatures.map((signature) => decodeProtectedHeader(signature).kid)).not.toContain(header.kid)
    await expect(verify(card)).resolves.toBeUndefined()
  })

  test.each(Object.keys(rejected))('%s is not served, and the log says why', async (id) => {
    const target = `retail/${id}`
    await world.expectRefusal('upstream_failed', () => world.caller().card(target))
    await world.expectRefusal('upstream_failed', () => world.caller('retail/kiosk').rpc(target, 'GetExtendedAgentCard'))
    const logged = () => world.gateway.logs.find((entry) => entry.target === target)?.error
    await expect.poll(logged).toMatch(/sign/i)
    expect(world.agents[target].requests).toEqual([])
  })
})
