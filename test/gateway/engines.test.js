import { readFileSync } from 'node:fs'
import { decodeJwt } from 'jose'
import { afterAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { issue } from '../../dist/cli/pki/authority.js'
import { parseConfig } from '../../dist/config/load.js'
import { addApprovals, approvalsConfig, approver } from '../support/approvals.js'
import { startAuthzen } from '../support/authzen.js'
import { grpc } from '../support/bindings/index.js'
import { walk } from '../support/chains.js'
import { spiffeId } from '../support/company.js'
import { reservePort } from '../support/loopback.js'
import { STATELESS, STOCK, useMcpWorld } from '../support/mcp-world.js'
import { message } from '../support/messages.js'
import { PORTAL, someone } from '../support/people-world.js'
import { AGENT, connect, pushOptions, useWebhooks, withListeners } from '../support/push-world.js'
import { toYaml, useWorld } from '../support/world.js'
import { run } from '../workbench/commands.js'

const [KIOSK, ORDERS] = ['retail/kiosk', 'retail/orders']
const [pdp, second] = [await startAuthzen(), await startAuthzen()]
afterAll(() => Promise.all([pdp.stop(), second.stop()]))

function policy({ agents, require }) {
  agents[ORDERS].skills['place-order'].inputs.customer = 'string'
  agents['finance/payments'].skills.charge.inputs = { 'order.amount': 'number' }
  const to = [`${ORDERS}/place-order`, 'finance/payments/charge', 'retail/helpdesk/refund', `${STOCK}/write-stock`]
  require.risk = { to, ask: 'pdp' }
  require.again = { to: 'finance/payments', ask: 'pdp' }
  require.other = { to: 'finance/payments', ask: 'second' }
}
const world = useMcpWorld({ ...STATELESS, policy }, (config) => {
  const entry = ({ url }) => ({ kind: 'authzen', url, timeout: '1m' })
  config.engines = { pdp: { ...entry(pdp), headers: { 'x-api-key': 'k1' } }, second: entry(second) }
})

const order = (data, fields) => message('place-order', { data: { amount: 40, customer: 'c-1042', ...data }, ...fields })
const place = (data, fields) => world.caller(KIOSK).send(ORDERS, order(data, fields))
const answers = (answer) => world.gateway.metric('hopward_engine_answers_total', { engine: 'pdp', answer })
const setEngine = (settings) => world.changeConfig(({ engines }) => Object.assign(engines.pdp, settings))
function withEngine(settings) {
  onTestFinished(() => world.changeConfig())
  return setEngine(settings)
}
/** Holds each answer until the function that this gives is called. */
function holdAnswers() {
  let release
  const held = new Promise((resolve) => {
    release = () => resolve(true)
  })
  pdp.answer = () => held
  onTestFinished(release)
  return release
}

beforeEach(() => {
  for (const engine of [pdp, second]) Object.assign(engine, { asked: [], answer: () => true })
})

test('an engine gets the request of the manual: declared inputs, and never message text', async () => {
  const before = await answers('allow')
  const reply = await place({ note: 'undeclared words' }, { text: 'private words' })
  expect(reply.json.result).toBeDefined()
  const manual = readFileSync(new URL('../../docs/engines.md', import.meta.url), 'utf8')
  const shown = JSON.parse(/```json\n(.*?)```/s.exec(manual)[1])
  const [{ body, headers }, ...more] = pdp.asked
  expect(body).toEqual({ ...shown, context: { ...shown.context, time: expect.stringMatching(/^\d{4}-.*Z$/) } })
  expect([...more, ...second.asked]).toEqual([])
  expect(headers).toMatchObject({ 'x-api-key': 'k1', 'x-request-id': reply.decision })
  await world.audit.find(reply.decision)
  expect(world.audit.text()).not.toContain('c-1042')
  expect(await answers('allow')).toBe(before + 1)
})

test('long texts and long numbers reach an engine as they were sent, up to a limit', async () => {
  const customer = 'é"\n'.repeat(30_000)
  const params = { message: order({ customer, amount: 'AMOUNT' }) }
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'SendMessage', params })
  await world.caller(KIOSK).request(`/agents/${ORDERS}/`, { body: body.replace('"AMOUNT"', '40.10000000000000000001') })
  expect(pdp.asked[0].body.action.properties.inputs.customer).toBe(customer)
  expect(pdp.asked[0].text).toContain('"amount":40.10000000000000000001')
  await world.expectRefusal('too_large', () => place({ customer: 'x'.repeat(1_100_000) }))
  expect(pdp.asked).toHaveLength(1)
})

test('an engine can refuse a call, and is never asked about one that the policy refuses', async () => {
  await world.expectRefusal('missing_scope', () => place({ amount: 10_001 }))
  await world.expectRefusal('bad_input', () => place({ customer: 7 }))
  expect(pdp.asked).toEqual([])
  pdp.answer = () => false
  const before = await answers('veto')
  const { record, text } = await world.expectRefusal('vetoed', place)
  expect(record.rule).toBe('require.risk')
  expect(text).not.toContain('words of the engine')
  expect(await answers('veto')).toBe(before + 1)
})

test('each engine of a delegated call is asked once, must agree, and hears of no ended chain', async () => {
  const { task } = (await place({}, { text: 'need input' })).json.result
  const { ticket } = world.received(ORDERS)
  const data = { order: { amount: 5, card: '4111' } }
  const charge = () => world.caller(ORDERS, { ticket }).send('finance/payments', message('charge', { data }))
  pdp.asked = []
  expect((await charge()).json.result).toBeDefined()
  for (const { asked } of [pdp, second]) {
    expect(asked).toMatchObject([{ body: { subject: { id: ORDERS }, context: { chain: [KIOSK, ORDERS], hop: 2 } } }])
    expect(asked[0].body.action.properties.inputs).toEqual({ 'order.amount': 5 })
  }
  second.answer = () => false
  expect((await world.expectRefusal('vetoed', charge)).record.rule).toBe('require.other')

  await world.caller(KIOSK).rpc(ORDERS, 'CancelTask', { id: task.id })
  pdp.asked = []
  await world.expectRefusal('chain_ended', charge)
  expect(pdp.asked).toEqual([])
})

test('a follow-up is asked about, and polling is not', async () => {
  const { id } = (await place({}, { text: 'need input' })).json.result.task
  expect((await world.caller(KIOSK).rpc(ORDERS, 'GetTask', { id })).json.result.id).toBe(id)
  pdp.answer = () => false
  await world.expectRefusal('vetoed', () => world.caller(KIOSK).send(ORDERS, message(undefined, { taskId: id })))
  expect(pdp.asked.map(({ body }) => body.context.followUp)).toEqual([false, true])
  expect(pdp.asked[1].body.action).toEqual({ name: 'place-order', properties: { skills: ['place-order'] } })
})

test("an engine is told the tool of an MCP call, and not a caller's word for what an agent will choose", async () => {
  await world.caller('retail/storefront').send('retail/helpdesk', message('ask'))
  expect(pdp.asked[0].body.action).toEqual({ name: '*', properties: { skills: ['ask', 'refund'] } })

  const { ticket } = await walk(world, ['retail/storefront', 'retail/inventory/reserve'])
  const client = await world.ready('retail/inventory', { ticket })
  pdp.answer = () => false
  await world.expectRefusal('vetoed', () =>
    client.post('tools/call', { name: 'write-stock', arguments: { item: 'kettle', count: 2 } }),
  )
  expect(pdp.asked[1].body).toMatchObject({
    action: { name: 'write-stock', properties: { inputs: { item: 'kettle', count: 2 } } },
    resource: { type: 'mcp_server', id: STOCK },
  })
})

const YES = '{"decision":true}'
test.each([
  ['no decision', 200, '{}', 'no decision'],
  ['text for a boolean', 200, '{"decision":"true"}', 'neither true nor false'],
  ['two decisions', 200, '{"decision":false,"decision":true}', 'cannot be read'],
  ['a bare boolean', 200, 'true', 'not a JSON object'],
  ['a page', 200, '<html>', 'cannot be read'],
  ['an error', 500, YES, 'answered 500'],
  ['a redirect', 307, YES, 'answered 307'],
  ['an oversized reply', 200, YES + ' '.repeat(300_000), 'sent over'],
])('an engine that answers with %s lets nothing through', async (_, status, body, cause) => {
  pdp.answer = (_, response) => void response.writeHead(status, { location: second.url }).end(body)
  const before = await answers('none')
  const { record, text } = await world.expectRefusal('unavailable', place)
  expect(record.detail).toMatch(new RegExp(`engine pdp.*${cause}`))
  expect(text).not.toContain('127.0.0.1')
  expect(second.asked).toEqual([])
  expect(await answers('none')).toBe(before + 1)
})

test('an engine that is silent or down stops only the calls that ask it', async () => {
  holdAnswers()
  await withEngine({ timeout: '50ms' })
  expect((await world.expectRefusal('unavailable', place)).record.detail).toContain('no answer came within 0.05 s')
  await setEngine({ url: `http://127.0.0.1:${await reservePort()}/access/v1/evaluation` })
  expect((await world.expectRefusal('unavailable', place)).record.detail).toContain('ECONNREFUSED')
  expect((await world.caller(KIOSK).send('retail/inventory', message('check-stock'))).json.result).toBeDefined()
  expect((await world.gateway.admin('/readyz')).status).toBe(200)
  expect(world.gateway.logs).toContainEqual(expect.objectContaining({ level: 'warn', engine: 'pdp' }))
})

test('an engine has no more requests under way than maxConcurrent, and the rest wait', async () => {
  await withEngine({ maxConcurrent: 2 })
  const release = holdAnswers()
  const calls = Array.from({ length: 6 }, () => place())
  await expect.poll(() => pdp.asked.length).toBe(2)
  expect((await world.caller(KIOSK).send('retail/inventory', message('check-stock'))).json.result).toBeDefined()
  expect(pdp.asked).toHaveLength(2)
  release()
  for (const { json } of await Promise.all(calls)) expect(json.result).toBeDefined()
})

test('a deny that comes while an engine thinks still stops the call', async () => {
  const release = holdAnswers()
  await world.expectRefusal('denied', async () => {
    const call = place()
    await expect.poll(() => pdp.asked.length).toBe(1)
    await world.withPolicy(({ deny }) => Object.assign(deny, { stop: { from: KIOSK, to: `${ORDERS}/place-order` } }))
    release()
    return call
  })
})

test('a rule that names an engine that is not configured is reported, and refuses its calls', async () => {
  onTestFinished(() => world.changeConfig())
  await world.changeConfig(({ engines }) => {
    engines.pdp1 = engines.pdp
    delete engines.pdp
  })
  const said = { level: 'error', engine: 'pdp', hint: expect.stringContaining('pdp1') }
  await expect.poll(() => world.gateway.logs).toContainEqual(expect.objectContaining(said))
  expect((await world.expectRefusal('unavailable', place)).record.detail).toMatch(/engine pdp.*not configured/)
  expect(pdp.asked).toEqual([])
})

test('an engine is reached over mutual TLS with an OAuth token, and must prove its ID', async () => {
  const { authority, issuers } = world
  const secure = await startAuthzen({ ...issue(authority, { uris: [spiffeId('edge/pdp')] }), ca: authority.cert })
  onTestFinished(secure.stop)
  const own = issue(authority, { uris: [spiffeId('edge/hopward')] })
  const pair = { cert: world.write('certs/own.pem', own.cert), key: world.write('certs/own.key', own.key) }
  const oauth = { issuer: issuers.corp.url, clientId: 'stranger', clientSecret: issuers.corp.secret }
  await withEngine({ url: secure.url, oauth, tls: { ...pair, spiffeId: spiffeId('edge/other') } })
  expect((await world.expectRefusal('unavailable', place)).record.detail).toContain(spiffeId('edge/other'))
  expect(secure.asked).toEqual([])

  await setEngine({ url: secure.url, oauth, tls: { ...pair, spiffeId: spiffeId('edge/pdp') } })
  expect((await place()).json.result).toBeDefined()
  const [{ headers, client }] = secure.asked
  expect(client.subjectAltName).toContain(spiffeId('edge/hopward'))
  expect(decodeJwt(headers.authorization.replace('Bearer ', '')).client_id).toBe('stranger')
})

test('replay uses the recorded answers, and asks no engine', async () => {
  const ids = [(await place()).decision, (await place({ customer: 'x'.repeat(1_100_000) })).decision]
  pdp.answer = () => false
  ids.push((await place()).decision)
  pdp.answer = () => 'perhaps'
  ids.push((await place()).decision)
  const records = await Promise.all(ids.map(world.audit.find))
  const log = records.map((record) => `${JSON.stringify(record)}\n`).join('')
  const replay = async (edit) => {
    const files = { 'audit.jsonl': log, 'policy.yaml': toYaml(world.editedPolicy(edit)) }
    return (await run(files, 'replay audit.jsonl --json --policies policy.yaml')).json
  }
  expect(await replay()).toMatchObject({ replayed: 4, changed: 0, unreadable: 0 })
  const { changes } = await replay(({ require }) => delete require.risk)
  expect(changes).toContainEqual(expect.objectContaining({ before: 'vetoed', after: 'allow', count: 1 }))
  expect(pdp.asked).toHaveLength(3)
})

test.each([
  [{ url: 'http://pdp.test/v1/data/a/b' }, 'plain HTTP beyond loopback'],
  [{ url: 'https://pdp.test' }, '/v1/data/PACKAGE/RULE'],
  [{ url: 'http://127.0.0.1/v1/data/a/b', tls: {} }, 'tls is set, but the URL is plain HTTP'],
  [{ url: 'https://pdp.test/a', kind: 'cedar' }, 'authzen'],
])('the engine %j is refused in gateway.yaml', (entry, cause) => {
  const text = toYaml({ publicUrl: 'https://gateway.test', engines: { opa: { kind: 'opa', ...entry } } })
  expect(() => parseConfig({ name: world.path('other.yaml'), bytes: Buffer.from(text) })).toThrow(cause)
})

describe('with people, approvals, totals and relayed webhooks', () => {
  const webhooks = useWebhooks()
  const options = pushOptions(webhooks)
  const pushing = useWorld({
    ...options,
    policy(policy) {
      options.policy(policy)
      policy.agents[AGENT].skills.write.inputs = { title: 'string' }
      addApprovals(policy)
      policy.require.risk = { to: [AGENT, ORDERS], ask: 'pdp' }
      policy.totals = {
        daily: { to: `${ORDERS}/place-order`, sum: 'amount', max: 500, per: 'caller', every: '36500d' },
      }
    },
    config(config, world) {
      config.engines = { pdp: { kind: 'authzen', url: pdp.url, timeout: '1m' } }
      approvalsConfig({ hold: '0s' })(config)
      return withListeners(config, world)
    },
  })

  test('an engine is asked after totals and before approvers, and its veto spends nothing', async () => {
    const send = (amount) => () => pushing.caller(KIOSK).send(ORDERS, order({ amount }))
    const treasurer = approver(pushing)
    await pushing.expectRefusal('over_total', send(501))
    expect(pdp.asked).toEqual([])
    pdp.answer = () => false
    await pushing.expectRefusal('vetoed', send(500))
    expect(await treasurer.list()).toEqual([])

    pdp.answer = () => true
    const { headers } = await pushing.expectRefusal('approval_pending', send(500))
    await treasurer.approve(headers['hopward-approval'])
    pdp.answer = () => false
    await pushing.expectRefusal('vetoed', send(500))
    pdp.answer = () => true
    expect((await send(500)()).json.result).toBeDefined()
  })

  test('a call whose caller leaves while an engine thinks spends nothing', async () => {
    const send = (options) => pushing.caller(PORTAL, who).send(ORDERS, order({ amount: 100 }), options)
    const who = someone()
    onTestFinished(() => pushing.changePolicy())
    await pushing.changePolicy(({ totals }) => Object.assign(totals.daily, { max: 100, per: 'person' }))
    const [release, leave, before] = [holdAnswers(), new AbortController(), pushing.requestCount()]
    const left = send({ signal: leave.signal }).catch(() => {})
    await expect.poll(() => pdp.asked).toHaveLength(1)
    leave.abort()
    await left
    const record = pushing.audit.find(pdp.asked[0].headers['x-request-id'])
    expect(await record.finally(release)).toMatchObject({ decision: 'deny', detail: expect.stringContaining('left') })
    expect(pushing.requestCount()).toBe(before)
    expect((await send()).json.result).toBeDefined()
  })

  test("a send's webhook is delivered on the answer that the send got", async () => {
    const hook = webhooks.create()
    const sent = message('write', { data: { title: 'Q1' } })
    await connect(pushing).send(sent, { taskPushNotificationConfig: { url: hook.url } })
    await hook.sees(/completed/i)
    expect(pdp.asked).toHaveLength(1)
  })

  test("an engine is told a chain's person, and a long text that came over gRPC", async () => {
    const title = 'é'.repeat(100_000)
    const client = connect(pushing, { binding: grpc, caller: PORTAL, person: 'user-1', claims: { groups: ['staff'] } })
    await client.send(message('write', { data: { title } }))
    const [{ body }] = pdp.asked
    expect(body.action.properties.inputs).toEqual({ title })
    expect(body.context.person).toEqual({ issuer: pushing.issuers.lab.url, subject: 'user-1', sets: ['staff'] })
  })
})
