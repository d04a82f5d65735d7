import { createServer } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { decodeJwt } from 'jose'
import { afterAll, beforeEach, expect, test } from 'vitest'
import { parseConfig } from '../../dist/config/load.js'
import { agentCard } from '../support/agent-card.js'
import { listen } from '../support/loopback.js'
import { entry, field, join, textValue } from '../support/protobuf.js'
import { frame, rawGrpc } from '../support/raw-grpc.js'
import { startRawGrpcAgent } from '../support/raw-grpc-agent.js'
import { toYaml, useWorld } from '../support/world.js'

const [RAW, STOCK, KIOSK] = ['retail/raw', 'retail/inventory', 'retail/kiosk']
const CRM = 'https://crm.retail.test/'
const MINUTE = 60_000

/** Stands before the real server, to count requests and to play other servers' habits. */
const front = { requests: [], habit: undefined }
const tokenEndpoint = await listen(
  createServer(async (request, response) => {
    const body = await readText(request)
    const { authorization, 'content-type': type } = request.headers
    const asked = { authorization, form: Object.fromEntries(new URLSearchParams(body)) }
    front.requests.push(asked)
    const headers = { 'content-type': type, ...(authorization && { authorization }) }
    const own = await front.habit?.(asked)
    const reply = own ?? (await fetch(`${world.issuers.corp.url}/token`, { method: 'POST', headers, body }))
    response.writeHead(reply.status, { 'content-type': 'application/json' }).end(await reply.text())
  }),
)
const cardReaders = []
const cards = await listen(
  createServer(({ headers }, response) => {
    cardReaders.push(headers.authorization)
    const card = agentCard({ name: RAW, url: world.agents[RAW].upstream.url, skills: ['run'] })
    response.writeHead(headers.authorization ? 200 : 401).end(JSON.stringify(card))
  }),
)
const grpcAgent = await startRawGrpcAgent()
afterAll(() => Promise.all([tokenEndpoint.stop(), cards.stop(), grpcAgent.stop()]))

const world = useWorld()
const client = () => ({ clientId: 'stranger', clientSecret: world.issuers.corp.secret })
let turn = 0
let current

/** Gives the raw agent an `oauth` that no test has used, and so a token source with no history. */
function withOAuth(oauth, more) {
  current = { tokenUrl: `${tokenEndpoint.origin}/token?turn=${++turn}`, ...client(), ...oauth }
  return world.changeConfig((config) => Object.assign(config.upstreams[RAW], { oauth: current }, more))
}
const send = (target = RAW, skillId = 'run') =>
  world
    .caller(KIOSK)
    .send(target, { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hi' }], metadata: { skillId } })
const lastToken = () => world.agents[RAW].requests.at(-1).headers.authorization
async function tokenOfNextCall() {
  expect((await send()).json.result).toBeDefined()
  return lastToken()
}
const pass = (ms) => world.advanceClock(ms)
const down = () => new Response('', { status: 503 })

beforeEach(() => {
  Object.assign(front, { requests: [], habit: undefined })
  world.agents[RAW].answerAlways()
})

test('an upstream gets a token of the discovered issuer, with the scopes and resource asked for, for calls and its card', async () => {
  const oauth = {
    tokenUrl: undefined,
    issuer: world.issuers.corp.url,
    scopes: ['help:ask', 'orders:read'],
    resource: CRM,
  }
  await withOAuth(oauth, { cardUrl: `${cards.origin}/card.json` })
  const token = await tokenOfNextCall()
  expect(decodeJwt(token.slice('Bearer '.length))).toMatchObject({
    client_id: 'stranger',
    aud: CRM,
    scope: 'help:ask orders:read',
  })
  expect((await world.caller(KIOSK).card(RAW)).status).toBe(200)
  expect(new Set(cardReaders)).toEqual(new Set([token]))
})

test('concurrent calls share one token request, and go on with the old token while the next is fetched', async () => {
  await withOAuth({ audience: 'crm' })
  const first = new Set(await Promise.all(Array.from({ length: 10 }, tokenOfNextCall)))
  expect(first.size).toBe(1)
  expect(front.requests.map(({ form }) => form)).toEqual([{ grant_type: 'client_credentials', audience: 'crm' }])

  let release
  const held = new Promise((resolve) => (release = resolve))
  front.habit = () => held
  await pass(6 * MINUTE)
  expect(new Set(await Promise.all(Array.from({ length: 10 }, tokenOfNextCall)))).toEqual(first)
  release()
  await expect.poll(async () => first.has(await tokenOfNextCall())).toBe(false)
  expect(front.requests).toHaveLength(2)
})

test('a token endpoint that is down is not flooded, and stops only its upstream once the token has expired', async () => {
  await withOAuth()
  const token = await tokenOfNextCall()
  front.habit = down
  await pass(8 * MINUTE)
  expect(await tokenOfNextCall()).toBe(token)
  await world.changeConfig((config) => Object.assign(config.upstreams[RAW], { oauth: current, timeout: '1m' }))
  expect(await tokenOfNextCall()).toBe(token)

  // Each failure doubles the pause, up to half a minute.
  for (let failures = 0; failures < 6; failures++) {
    await pass(2 * MINUTE + 1000)
    await send()
  }
  const asked = front.requests.length
  for (let call = 0; call < 5; call++) {
    const { record, headers } = await world.expectRefusal('unavailable', send)
    expect(record.detail).toMatch(/^no token for upstream retail\/raw: .*\/token answered 503$/)
    expect(Number(headers['retry-after'])).toBeGreaterThan(0)
  }
  expect(front.requests).toHaveLength(asked)
  expect((await send(STOCK, 'check-stock')).json.result).toBeDefined()

  front.habit = undefined
  await pass(MINUTE)
  expect(await tokenOfNextCall()).not.toBe(token)
})

test('a 401 brings a new token for the next call, and the refused work is not sent again', async () => {
  await withOAuth()
  const token = await tokenOfNextCall()
  const { requests } = world.agents[RAW]
  const before = requests.length
  world.agents[RAW].answerNext(({ response }) => response.writeHead(401).end())
  expect((await send()).reason).toBe('upstream_failed')
  expect(requests).toHaveLength(before + 1)
  expect(await tokenOfNextCall()).not.toBe(token)

  world.agents[RAW].answerAlways(({ response }) => response.writeHead(401).end())
  for (let call = 0; call < 20; call++) await send()
  expect(front.requests.length).toBeLessThan(8)
})

test('a gRPC call carries the token, and UNAUTHENTICATED brings a new one', async () => {
  const wholeCard = { cardUrl: `${world.agents[RAW].origin}/.well-known/none.json`, grpcUrl: grpcAgent.url }
  await withOAuth({}, wholeCard)
  const message = join(field(1, RAW), field(2, field(1, 'id'), field(6, entry('skillId', textValue('run')))))
  const call = () => rawGrpc(world.url, world.caller(KIOSK), 'SendMessage', frame(message))
  const usual = grpcAgent.answer
  grpcAgent.answer = (one) => one.begin().end({ 'grpc-status': 16 })
  await call()
  grpcAgent.answer = usual
  await call()
  const tokens = grpcAgent.calls.map(({ headers }) => headers.authorization)
  expect(tokens).toEqual([expect.stringMatching(/^Bearer ey/), expect.stringMatching(/^Bearer ey/)])
  expect(tokens[1]).not.toBe(tokens[0])
})

test('a server that takes the secret only in the form gets it there from then on', async () => {
  front.habit = ({ authorization }) => authorization && Response.json({ error: 'invalid_client' }, { status: 401 })
  await withOAuth()
  const token = await tokenOfNextCall()
  await pass(11 * MINUTE)
  expect(await tokenOfNextCall()).not.toBe(token)
  expect(front.requests.map(({ form }) => form.client_id)).toEqual([undefined, 'stranger', 'stranger'])
})

test('a lifetime written as text counts, and the type may be in lower case', async () => {
  front.habit = () =>
    Response.json({ access_token: `t${front.requests.length}`, token_type: 'bearer', expires_in: '120' })
  await withOAuth()
  expect(await tokenOfNextCall()).toBe('Bearer t1')
  await pass(2 * MINUTE)
  expect(await tokenOfNextCall()).toBe('Bearer t2')
})

const WRONG = 'not-the-secret'
test.each([
  ['a wrong secret', undefined, 'answered 401 invalid_client: check clientId and clientSecret'],
  ['an echo', () => Response.json({ error: WRONG, error_description: WRONG }, { status: 400 }), 'answered 400'],
  ['a bad token', () => Response.json({ access_token: `${WRONG}\r\nx: y` }), 'no usable access_token'],
  ['a bound token', () => Response.json({ access_token: WRONG, token_type: 'DPoP' }), 'token_type is not Bearer'],
])('%s is explained without the secret or a token', async (_, habit, detail) => {
  front.habit = habit
  await withOAuth({ clientSecret: WRONG })
  const { record, text } = await world.expectRefusal('unavailable', send)
  expect(record.detail).toContain(detail)
  expect(world.gateway.logs).toContainEqual(expect.objectContaining({ error: expect.stringContaining(detail) }))
  expect(JSON.stringify([record, text, world.gateway.logs])).not.toMatch(/not-the-secret|a secret for tests|Bearer ey/)
})

test.each([
  [{ oauth: { tokenUrl: 'http://idp.test/token' } }, 'plain HTTP beyond loopback'],
  [{ oauth: { issuer: 'http://idp.test' }, unsafePlaintext: true }, 'plain HTTP beyond loopback'],
  [{ oauth: {} }, 'give either tokenUrl or issuer'],
  [{ oauth: { tokenUrl: 'https://idp.test/token', issuer: 'https://idp.test' } }, 'give either tokenUrl or issuer'],
  [{ oauth: { issuer: 'https://idp.test' }, headers: { Authorization: 'Bearer x' } }, 'keep one of them'],
])('%j does not load', ({ oauth, ...more }, message) => {
  const upstreams = { [RAW]: { url: 'https://raw.test', oauth: { ...oauth, ...client() }, ...more } }
  const bytes = Buffer.from(toYaml({ ...world.config, upstreams }))
  expect(() => parseConfig({ name: world.path('gateway.yaml'), bytes })).toThrow(message)
})
