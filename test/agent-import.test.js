import { once } from 'node:events'
import { createServer } from 'node:http'
import { RequestContext, ServerCallContext } from '@a2a-js/sdk/server'
import { IdentityError, trustGateway } from 'hopward/agent'
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'

const AGENT = 'retail/orders'
const TRACE = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01'
const now = () => Math.floor(Date.now() / 1000)

async function newKey(kid, alg = 'ES256') {
  const { publicKey, privateKey } = await generateKeyPair(alg)
  return { kid, alg, privateKey, jwk: { ...(await exportJWK(publicKey)), kid } }
}

async function recordingServer(answer) {
  const requests = []
  const server = createServer((request, response) => {
    requests.push({ url: request.url, method: request.method, headers: request.headers })
    answer(request, response)
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const close = () => server.close().closeAllConnections()
  return { requests, close, url: `http://127.0.0.1:${server.address().port}` }
}

const key = await newKey('first')
const otherAlgorithm = await newKey('p384', 'ES384')
let published
let gateway
let elsewhere

beforeAll(async () => {
  elsewhere = await recordingServer((_request, response) => response.end())
  gateway = await recordingServer((request, response) => {
    if (request.url === '/moved') response.writeHead(307, { location: elsewhere.url })
    response.end(JSON.stringify({ keys: published }))
  })
})
beforeEach(() => {
  published = [key.jwk, otherAlgorithm.jwk]
  gateway.requests.length = 0
  elsewhere.requests.length = 0
})
afterAll(() => {
  gateway.close()
  elsewhere.close()
})

const claims = () => ({
  iss: gateway.url,
  aud: AGENT,
  sub: 'retail/storefront',
  tenant: 'acme',
  chain: ['acme/buyer', 'retail/storefront'],
  skills: ['place-order'],
  iat: now(),
  exp: now() + 600,
})

const identity = (changes = {}, { signer = key, typ = 'hopward-identity+jwt' } = {}) =>
  new SignJWT({ ...claims(), ...changes })
    .setProtectedHeader({ alg: signer.alg, kid: signer.kid, typ })
    .sign(signer.privateKey)

const trusted = (options) => trustGateway({ publicUrl: gateway.url, agent: AGENT, ...options })
const incoming = async () => ({
  'hopward-identity': await identity(),
  'hopward-chain': 'ticket',
  traceparent: TRACE,
  tracestate: 'shop=1',
  authorization: 'Bearer for-this-agent-only',
})
const ONWARD = { 'Hopward-Chain': 'ticket', traceparent: TRACE, tracestate: 'shop=1' }

describe('verifying', () => {
  test.each([
    ['Node headers', (headers) => headers],
    ['Node headers as lists', (all) => Object.fromEntries(Object.entries(all).map(([k, v]) => [k, [v]]))],
    ['upper-case names', (all) => Object.fromEntries(Object.entries(all).map(([k, v]) => [k.toUpperCase(), v]))],
    ['headers named like methods', (headers) => ({ ...headers, get: 'x', context: 'y' })],
    ['Fetch headers', (headers) => new Headers(headers)],
  ])('reads %s', async (_name, shape) => {
    const { fetch: _fetch, ...call } = await trusted().verify(shape(await incoming()))
    expect(call).toEqual({
      caller: 'retail/storefront',
      tenant: 'acme',
      chain: ['acme/buyer', 'retail/storefront'],
      skills: ['place-order'],
      onwardHeaders: ONWARD,
    })
  })

  test('takes the headers and the parent task from an SDK request context', async () => {
    const context = new ServerCallContext({ state: new Map([['headers', await incoming()]]) })
    const call = await trusted().verify(new RequestContext({ message: { parts: [] } }, 'task-1', 'context-1', context))
    expect(call.onwardHeaders).toEqual({ ...ONWARD, 'Hopward-Parent-Task': 'task-1' })
  })

  test.each([
    ['no identity', () => undefined, /no Hopward-Identity/],
    ['text that is no JWT', () => 'hello', /JWS/],
    ['two identities', async () => [await identity(), await identity()], /JWS/],
    ['another agent’s', () => identity({ aud: 'retail/inventory' }), /"aud"/],
    ['another gateway’s', () => identity({ iss: 'https://other.test' }), /"iss"/],
    ['an expired one', () => identity({ exp: now() - 60 }), /"exp"/],
    ['one that never expires', () => identity({ exp: undefined }), /"exp"/],
    ['a person with no issuer', () => identity({ person: { sub: 'u-1042' }, people: [] }), /iss and sub/],
    ['a person with no sets', () => identity({ person: { iss: 'https://idp.test', sub: 'u-1042' } }), /people/],
    ['another kind of token', () => identity({}, { typ: 'at+jwt' }), /"typ"/],
    ['another signer', async () => identity({}, { signer: await newKey('first') }), /signature/],
    ['another algorithm', () => identity({}, { signer: otherAlgorithm }), /"alg"/],
    ['no signature', () => new UnsecuredJWT(claims()).encode(), /"alg"/],
    ['skills that are not a list', () => identity({ skills: 'place-order' }), /must hold/],
  ])('refuses %s', async (_name, make, cause) => {
    const result = trusted().verify({ 'hopward-identity': await make() })
    await expect(result).rejects.toThrow(IdentityError)
    await expect(result).rejects.toThrow(cause)
  })
})

describe('keys', () => {
  test('are read once, from the public URL, through the given fetch', async () => {
    const marked = (url, init) => fetch(url, { ...init, headers: { via: 'custom' } })
    const agent = trusted({ publicUrl: `${gateway.url}/`, fetch: marked })
    await agent.verify(await incoming())
    await agent.verify(await incoming())
    expect(gateway.requests).toMatchObject([{ url: '/.well-known/jwks.json', headers: { via: 'custom' } }])
  })

  test('follow a rotation', async () => {
    const agent = trusted()
    await agent.verify(await incoming())
    const signer = await newKey('second')
    published = [signer.jwk]
    const headers = { 'hopward-identity': await identity({}, { signer }) }
    await expect.poll(async () => (await agent.verify(headers)).caller).toBe('retail/storefront')
  })

  test('can be fixed, and then nothing is fetched', async () => {
    const call = await trusted({ jwks: { keys: [key.jwk] } }).verify(await incoming())
    expect(call.caller).toBe('retail/storefront')
    expect(gateway.requests).toEqual([])
  })

  test('that cannot be read refuse the call, with the cause', async () => {
    const broken = () => Promise.reject(new TypeError('fetch failed', { cause: new Error('unknown CA') }))
    await expect(trusted({ fetch: broken }).verify(await incoming())).rejects.toThrow(/unknown CA/)
  })
})

describe('calling onward', () => {
  const served = async (taskId = 'task-1') =>
    trusted({ jwks: { keys: [key.jwk] } }).verify(await incoming(), { taskId })

  test.each([
    ['a string', (url, init) => [url, init]],
    ['a URL', (url, init) => [new URL(url), init]],
    ['a Request', (url, init) => [new Request(url, init)]],
  ])('adds the ticket, the trace and the parent task to %s', async (_name, form) => {
    const init = { method: 'POST', body: '{}', headers: { 'x-own': 'kept', 'Hopward-Chain': 'stale' } }
    await (await served()).fetch(...form(`${gateway.url}/agents/retail/inventory/`, init))
    const [{ method, headers }] = gateway.requests
    expect(method).toBe('POST')
    expect(headers).toMatchObject({
      'x-own': 'kept',
      'hopward-chain': 'ticket',
      'hopward-parent-task': 'task-1',
      traceparent: TRACE,
      tracestate: 'shop=1',
    })
    expect(headers).not.toHaveProperty('authorization')
    expect(headers).not.toHaveProperty('hopward-identity')
  })

  test('gives another origin none of them', async () => {
    await (await served()).fetch(elsewhere.url)
    expect(Object.keys(elsewhere.requests[0].headers).join()).not.toMatch(/hopward|trace/)
  })

  test('does not follow a redirect with the ticket', async () => {
    const response = await (await served()).fetch(`${gateway.url}/moved`)
    expect(response.status).toBe(307)
    expect(elsewhere.requests).toEqual([])
  })

  test('leaves out a task id that no header can hold', async () => {
    expect((await served('注文\n1')).onwardHeaders).toEqual(ONWARD)
  })
})

test.each([
  [{ publicUrl: 'https://gateway.test' }, /agent must be/],
  [{ publicUrl: 'gateway.test', agent: AGENT }, /must be a URL/],
  [{ publicUrl: 'http://gateway.test', agent: AGENT }, /must use https/],
  [{ publicUrl: 'http://127.0.0.1.test', agent: AGENT }, /must use https/],
])('the options %j are refused', (options, cause) => {
  expect(() => trustGateway(options)).toThrow(cause)
})

test('plain HTTP beyond loopback can be chosen by name', async () => {
  const publicUrl = 'http://gateway.test'
  const agent = trusted({ publicUrl, unsafePlaintext: true, jwks: { keys: [key.jwk] } })
  expect((await agent.verify({ 'hopward-identity': await identity({ iss: publicUrl }) })).tenant).toBe('acme')
})
