import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { json, text as readText } from 'node:stream/consumers'
import { describe, expect, onTestFinished, test } from 'vitest'
import { APPROVERS, addApprovals, approvalsConfig, approver, untilHeld } from '../support/approvals.js'
import { grpc } from '../support/bindings/index.js'
import { envelope } from '../support/caller.js'
import { walk } from '../support/chains.js'
import { listen } from '../support/loopback.js'
import { message, order } from '../support/messages.js'
import { callerThrough, outboundEntry } from '../support/outbound.js'
import { PORTAL, revokePerson, STAFF, someone } from '../support/people-world.js'
import { useWorld } from '../support/world.js'

const [ORDERS, KIOSK] = ['retail/orders', 'retail/kiosk']
const world = useWorld({
  policy: addApprovals,
  agents: { [ORDERS]: { protocols: ['JSONRPC', 'GRPC'] } },
  async config(config) {
    config.outbound = { [KIOSK]: await outboundEntry(world, KIOSK) }
    approvalsConfig({ hold: '0s' })(config)
    Object.assign(config.upstreams[ORDERS], { forwardHeaders: ['x-account'], forwardQuery: ['mode'] })
  },
})

const send = (who, amount = 500, options) => world.caller(PORTAL, who).send(ORDERS, order(amount), options)
const idOf = async (call) => (await world.expectRefusal('approval_pending', call)).headers['hopward-approval']
const ask = (...args) => idOf(() => send(...args))
const idsFor = async (person) => (await person.list()).map(({ id }) => id)
const expectServed = async (reply) => expect((await reply).json.result.task.status.state).toBe('TASK_STATE_COMPLETED')

async function withSettings(settings, limits) {
  onTestFinished(() => world.changeConfig())
  await world.changeConfig((config) =>
    Object.assign(config, { approvals: { ...config.approvals, ...settings }, limits }),
  )
}

async function withPolicy(edit) {
  onTestFinished(() => world.changePolicy())
  await world.changePolicy(edit)
}

describe('who decides', () => {
  test("only a person in by, with a token of the approvers' client, and never for their own chain", async () => {
    const asker = someone()
    const id = await ask(asker)
    for (const person of [approver(world, asker), approver(world, someone(STAFF))]) {
      expect(await idsFor(person)).not.toContain(id)
      expect(await person.caller.request(`/approvals/${id}`)).toMatchObject({ status: 403 })
      await world.expectRefusal('not_allowed', () => person.approve(id))
    }
    const { lab } = world.issuers
    const tokens = [
      lab.personToken('portal', 'u-1', [], { groups: ['treasury'] }),
      lab.token(APPROVERS, [], { groups: ['treasury'] }),
      lab.personToken(APPROVERS, 'u-1', [], { groups: ['treasury'], act: { sub: 'an-agent' } }),
    ]
    const body = '{"decision":"approve"}'
    for (const caller of tokens.map((token) => world.caller(undefined, { token }))) {
      await world.expectRefusal('not_allowed', () => caller.request('/approvals'))
      await world.expectRefusal('not_allowed', () => caller.request(`/approvals/${id}`, { body }))
    }
    const token = lab.personToken('c'.repeat(200), 'u'.repeat(200), [], {})
    const { record } = await world.expectRefusal('not_allowed', () =>
      world.caller(undefined, { token }).request('/approvals'),
    )
    expect(record.unverified).toEqual({ client: 'c'.repeat(128), subject: 'u'.repeat(128) })
    await world.expectRefusal('unauthenticated', () => world.caller('retail/kiosk').request('/approvals'))
    expect(await ask(asker)).toBe(id)
  })

  test("an approver's token calls no agent, even where any client may", async () => {
    const { caller } = approver(world)
    const { record } = await world.expectRefusal('unknown_caller', () => caller.send(ORDERS, order(1)))
    expect(record.detail).toContain('approvals.client')
  })

  test('an approval lapses when its person is banned or revoked before the call goes on', async () => {
    const [asker, banned, revoked] = [someone(), approver(world), approver(world)]
    const id = await ask(asker)
    await banned.approve(id)
    await withPolicy((policy) => {
      policy.people.leaver = { issuer: 'lab', subjects: [banned.person] }
      policy.deny.left = { from: '*', to: '*', people: 'leaver' }
    })
    expect(await ask(asker)).toBe(id)
    await world.expectRefusal('denied', () => banned.approve(id))
    expect(await banned.list()).toEqual([])

    expect((await revoked.approve(id)).status).toBe(200)
    await revokePerson(world, revoked)
    expect(await ask(asker)).toBe(id)
  })

  test('each of two rules needs someone from its own sets', async () => {
    await withPolicy((policy) => {
      policy.people.legal = { issuer: 'lab', claims: { groups: 'legal' } }
      policy.require.contracts = { to: `${ORDERS}/place-order`, approval: { by: 'legal' } }
    })
    const [asker, boss, lawyer] = [someone(), approver(world), approver(world, someone({ groups: ['legal'] }))]
    const id = await ask(asker)
    expect((await boss.approve(id)).json.status).toBe('pending')
    expect((await approver(world).approve(id)).status).toBe(409)
    expect(await idsFor(boss)).not.toContain(id)
    expect(await ask(asker)).toBe(id)
    expect((await lawyer.approve(id)).json.status).toBe('approved')
    await expectServed(send(asker))
  })

  test.each([
    [{ decision: 'yes' }, 'approve or reject'],
    [{ decision: 'approve', why: 7 }, 'why must be text'],
    [{ decision: 'approve', reason: 'x' }, 'reason'],
    [['approve'], 'approve or reject'],
  ])('the body %j decides nothing', async (body, said) => {
    const [id, boss] = [await ask(someone()), approver(world)]
    expect((await world.expectRefusal('bad_request', () => boss.decide(id, body))).text).toContain(said)
    expect(await idsFor(boss)).toContain(id)
  })
})

describe('a request', () => {
  test('shows the digits, headers, query and webhook that go on, and is for those alone', async () => {
    const [caller, boss, secret] = [world.caller('retail/storefront'), approver(world), randomUUID()]
    const call = ({ mode = 'live', account = 'a-1', hook = 'one', serial = '12345678901234567891' } = {}) => {
      const configuration = { taskPushNotificationConfig: { url: `https://hooks.retail.test/a2a/${hook}` } }
      const sent = message('place-order', { text: secret, data: { amount: 500, serial: 'SERIAL' } })
      const body = envelope('SendMessage', { message: sent, configuration }, randomUUID()).replace('"SERIAL"', serial)
      const headers = { 'x-account': account, 'x-request-id': randomUUID(), 'x-dropped': randomUUID() }
      return caller.request(`/agents/${ORDERS}/?mode=${mode}`, { body, headers })
    }
    const id = await idOf(call)
    const shown = await boss.find(secret)
    expect(shown.query).toEqual([['mode', 'live']])
    expect(shown.headers).toEqual({ 'x-account': 'a-1', 'x-request-id': expect.any(String) })
    expect(shown.content).toContain('"serial": 12345678901234567891')
    expect(shown.content).toContain('https://hooks.retail.test/a2a/one')
    expect(readFileSync(world.path('data/owners.mdb')).includes(secret)).toBe(false)

    await boss.approve(id)
    for (const other of [{ mode: 'test' }, { account: 'a-2' }, { hook: 'two' }, { serial: '12345678901234567892' }])
      expect(await idOf(() => call(other))).not.toBe(id)
    await expectServed(call())
    expect(world.audit.text()).not.toContain(secret)
  })

  test('is not joined by a resend with new prose in its message id or trace fields', async () => {
    const asker = someone()
    const call = ({ messageId = randomUUID(), headers, ...metadata }) => {
      const sent = { ...message('place-order', { data: { amount: 500 }, metadata }), messageId }
      const body = envelope('SendMessage', { message: sent })
      return world.caller(PORTAL, asker).request(`/agents/${ORDERS}/`, { body, headers })
    }
    const baggage = () => `trace=${randomUUID()}, route=GET%20/orders`
    const id = await idOf(() => call({ baggage: baggage() }))
    await approver(world).approve(id)
    const prose = 'and pay it to another account'
    for (const other of [
      { messageId: prose },
      { messageId: prose.replaceAll(' ', ',') },
      { messageId: 'x'.repeat(129) },
      { traceparent: prose },
      { baggage: `${baggage()},note=${encodeURIComponent(prose)}` },
      { headers: { 'x-request-id': prose } },
    ])
      expect(await idOf(() => call({ baggage: baggage(), ...other }))).not.toBe(id)
    await expectServed(call({ baggage: baggage(), tracestate: 'a=1,b=2' }))
  })

  test('is not made for content with a repeated member, of which only one could be shown', async () => {
    const sent = message('place-order', { data: { amount: 500, payee: { iban: 'TWICE' } } })
    const body = envelope('SendMessage', { message: sent }).replace('"TWICE"', '"one","iban":"other"')
    const caller = world.caller(PORTAL, someone())
    await world.expectRefusal('bad_request', () => caller.request(`/agents/${ORDERS}/`, { body }))
  })

  test('is listed once, in order, when the list takes several pages', async () => {
    const [asker, boss, ids] = [someone(), approver(world), []]
    for (let at = 0; at < 6; at++)
      ids.push(
        await idOf(() => world.caller(PORTAL, asker).send(ORDERS, order(500 + at, { text: 'x'.repeat(900_000) }))),
      )
    const page = async (query) => (await boss.caller.request(`/approvals${query}`)).json
    const first = await page('')
    // The place of the last request outlasts that request.
    await boss.reject(first.approvals.at(-1).id)
    const second = await page(`?after=${first.next}`)
    for (const id of ids) await boss.reject(id)
    expect(second.next).toBeUndefined()
    expect(second.approvals).toHaveLength(1)
    expect([...first.approvals, ...second.approvals].map(({ id }) => id).slice(-6)).toEqual(ids)
  })

  test('is for one origin, and an ended or revoked chain cannot use its approval', async () => {
    await withPolicy((policy) => {
      policy.require.charges = { to: 'finance/payments/charge', approval: { by: 'treasury' } }
    })
    const [asker, boss] = [someone(), approver(world)]
    const start = (who) => walk(world, [PORTAL, `${ORDERS}/place-order`], who)
    const charge = ({ ticket }) => world.caller(ORDERS, { ticket }).send('finance/payments', message('charge'))
    const [own, others] = [await start(asker), await start(someone())]
    const id = await idOf(() => charge(own))
    await world.expectRefusal('not_allowed', () => approver(world, asker).approve(id))
    await boss.approve(id)
    expect(await idOf(() => charge(others))).not.toBe(id)
    await revokePerson(world, asker)
    await world.expectRefusal('revoked', () => charge(own))
    await expectServed(charge(await start(asker)))
  })

  test('is not made for a call that something else refuses', async () => {
    const boss = approver(world)
    const before = await idsFor(boss)
    const caller = world.caller(PORTAL, someone())
    await world.expectRefusal('missing_scope', () => send(someone(), 20_000))
    const body = envelope('SendMessage', { message: order(500) })
    await world.expectRefusal('bad_request', () => caller.request(`/agents/${ORDERS}/?other=1`, { body }))
    await withSettings({ maxContentBytes: 1024 })
    await world.expectRefusal('too_large', () => caller.send(ORDERS, order(500, { text: 'x'.repeat(1024) })))
    expect(await idsFor(boss)).toEqual(before)
  })

  test('that is rejected stays so until it expires, and the audit log says by whom and why', async () => {
    await withSettings({ expires: '2m' })
    const [asker, boss] = [someone(), approver(world)]
    const id = await ask(asker)
    const { decision } = await boss.reject(id, 'not ordered')
    const approval = { id, decisions: [{ decision: 'reject', by: { sub: boss.person }, why: 'not ordered' }] }
    expect(await world.audit.find(decision)).toMatchObject({ operation: 'DecideApproval', target: ORDERS, approval })
    const refusal = await world.expectRefusal('approval_rejected', () => send(asker))
    expect(refusal.record).toMatchObject({ approval })
    expect(refusal.text).not.toContain('not ordered')
    await world.expectRefusal('not_found', () => approver(world).approve(id))
    await world.advanceClock(121_000)
    expect(await ask(asker)).not.toBe(id)
  })

  test('lets exactly one of many parallel calls through', async () => {
    const asker = someone()
    const many = () => Promise.all(Array.from({ length: 12 }, () => send(asker)))
    const ids = new Set((await many()).map(({ headers }) => headers['hopward-approval']))
    expect(ids.size).toBe(1)
    await approver(world).approve([...ids][0])
    const before = world.requestCount()
    const reasons = (await many()).map(({ reason }) => reason)
    expect(reasons.filter((reason) => reason !== 'approval_pending')).toEqual([undefined])
    expect(world.requestCount()).toBe(before + 1)
  })

  test('is not made for a call that also refers to a task that its caller may no longer read', async () => {
    const caller = world.caller(PORTAL, someone())
    const { id } = (await caller.send(ORDERS, message('track-order'))).json.result.task
    await withPolicy((policy) => Object.assign(policy.deny, { stop: { from: PORTAL, to: `${ORDERS}/track-order` } }))
    await world.expectRefusal('denied', () => caller.send(ORDERS, order(500, { referenceTaskIds: [id] })))
  })

  test('spends nothing of a total until its call goes on', async () => {
    await withPolicy((policy) => {
      policy.totals = {
        daily: { to: `${ORDERS}/place-order`, sum: 'amount', max: 550, per: 'person', every: '36500d' },
      }
    })
    const asker = someone()
    await approver(world).approve(await ask(asker, 500))
    await expectServed(send(asker, 100))
    await world.expectRefusal('over_total', () => send(asker, 500))
    await world.expectRefusal('over_total', () => send(asker, 451))
  })

  test("counts against its caller's cap until it ends", async () => {
    await withSettings({ maxOpen: 2 })
    const asker = someone()
    const [first] = [await ask(asker, 501), await ask(asker, 502)]
    await world.expectRefusal('rate_limited', () => send(asker, 503))
    expect(await ask(asker, 501)).toBe(first)
    await ask(someone(), 503)
    await approver(world).reject(first)
    await ask(asker, 503)
  })

  test('outlasts a restart, and so does its use', async () => {
    const asker = someone()
    const id = await ask(asker)
    await world.restart()
    expect((await approver(world).approve(id)).status).toBe(200)
    await expectServed(send(asker))
    await world.restart()
    expect(await ask(asker)).not.toBe(id)
  })
})

describe('a held call', () => {
  test('ends when its caller leaves, and leaves the approval for the resend', async () => {
    await withSettings({ hold: '1m' }, { keepAliveInterval: '20ms' })
    const asker = someone()
    const body = envelope('SendStreamingMessage', { message: order(500) })
    const open = () => world.caller(PORTAL, asker).open(`/agents/${ORDERS}/`, { body })
    const response = await open()
    expect(String(await once(response, 'data'))).toContain(': keep-alive')
    response.destroy()
    await untilHeld(world, 0)
    const before = world.requestCount()
    await approver(world).approve(response.headers['hopward-approval'])
    expect(await readText(await open())).toContain('TASK_STATE_COMPLETED')
    expect(world.requestCount()).toBe(before + 1)
  })

  test('is kept alive through the outbound listener', async () => {
    await withSettings({ hold: '1m' }, { keepAliveInterval: '20ms' })
    const body = envelope('SendStreamingMessage', { message: order(500) })
    const response = await callerThrough(world.config.outbound[KIOSK]).open(`/agents/${ORDERS}/`, { body })
    await approver(world).approve(response.headers['hopward-approval'])
    expect(await readText(response)).toContain('TASK_STATE_COMPLETED')
  })

  test("over gRPC learns its request's id before its deadline", async () => {
    await withSettings({ hold: '1m' })
    const headers = { 'grpc-timeout': '200m' }
    const client = grpc.connect(world.caller(PORTAL, { ...someone(), headers }), `${world.url}/agents/${ORDERS}/`)
    const { record, message: said } = await world.expectRefusal('approval_pending', () => client.send(order(500)))
    expect(said).toContain(record.approval.id)
  })

  test('is judged afresh when it is approved', async () => {
    await withSettings({ hold: '1m' })
    const text = randomUUID()
    await world.expectRefusal('denied', async () => {
      const reply = world.caller(PORTAL, someone()).send(ORDERS, order(500, { text }))
      const { id } = await approver(world).find(text)
      await withPolicy((policy) => Object.assign(policy.deny, { stop: { from: PORTAL, to: ORDERS } }))
      await approver(world).approve(id)
      return reply
    })
  })

  test('is pending at once if maxHeldBytes has no room for it, while a smaller one waits', async () => {
    await withSettings({ hold: '1m', maxHeldBytes: 10_000 })
    const [boss, texts] = [approver(world), [randomUUID(), randomUUID()]]
    const call = (text) => world.caller(PORTAL, someone()).send(ORDERS, order(500, { text }))
    await idOf(() => call('x'.repeat(10_000)))
    const held = [call(texts[0].padEnd(3000))]
    await untilHeld(world, 1)
    await idOf(() => call('x'.repeat(4000)))
    held.push(call(texts[1]))
    await untilHeld(world, 2)
    for (const text of texts) await boss.approve((await boss.find(text)).id)
    await Promise.all(held.map(expectServed))
  })

  test('is pending when the hold is over', async () => {
    await withSettings({ hold: '50ms' })
    const id = await ask(someone())
    expect(await idsFor(approver(world))).toContain(id)
  })

  test('takes only its share of the places, and is told its id when the gateway stops', async () => {
    await world.changeConfig((config) => Object.assign(config.approvals, { hold: '1m', maxHeld: 2 }))
    const held = send(someone())
    await untilHeld(world, 1)
    await ask(someone())
    expect(await world.gateway.stop('SIGTERM')).toBe(0)
    const { reason, headers } = await held
    expect(reason).toBe('approval_pending')
    await world.restart()
    expect(await idsFor(approver(world))).toContain(headers['hopward-approval'])
  })
})

test('each refusal on the page has one audit record', async () => {
  const [decide, own] = ['/approvals/page/decide', { origin: world.url }]
  const body = 'id=r-1&decision=approve'
  const visits = [
    [decide, { body, headers: { origin: 'https://other.test' } }, 'DecideApproval', 'not_allowed'],
    [decide, { body, headers: own }, 'DecideApproval', 'unauthenticated'],
    ['/approvals/page/sign-out', { body }, 'ApproverSignOut', 'not_allowed'],
    ['/approvals/page/callback?state=s&code=c', {}, 'ApproverSignIn', 'unauthenticated'],
    ['/approvals/?id=r-1', { headers: { 'sec-fetch-dest': 'iframe' } }, 'GetApproval', 'not_allowed'],
    ['/approvals/page/other', {}, 'ListApprovals', 'not_found'],
  ]
  const { decision } = await approver(world).approve('none')
  await world.audit.find(decision)
  const records = () => world.audit.records().filter(({ binding }) => binding === 'approvals')
  const before = records().length
  for (const [path, options] of visits) await world.caller().request(path, options)
  await expect
    .poll(() =>
      records()
        .slice(before)
        .map(({ operation, reason }) => [operation, reason]),
    )
    .toEqual(visits.map((visit) => visit.slice(2)))
})

test('notify gets a link and no content, and is tried again while it is down', async () => {
  const posts = []
  const hook = await listen(
    createServer(async (request, response) => {
      posts.push(await json(request))
      response.writeHead(posts.length === 1 ? 503 : 200).end()
    }),
  )
  onTestFinished(hook.stop)
  await withSettings({ notify: `${hook.origin}/hooks/s3cret` })
  const id = await ask(someone())
  const count = (outcome) => world.gateway.metric('hopward_approval_notifications_total', { outcome })
  await expect.poll(() => count('delivered'), { timeout: 20_000 }).toBe(1)
  expect(await count('failed')).toBe(1)
  const url = `${world.url}/approvals/?id=${id}`
  const post = { text: `A call is waiting for approval: ${url}`, id, url, expiresAt: expect.any(String) }
  expect(posts).toEqual([post, post])
  expect(JSON.stringify(world.gateway.logs)).not.toContain('s3cret')
})

test('without approvals in gateway.yaml, the log says so and the call is refused', async () => {
  onTestFinished(() => world.changeConfig())
  await world.changeConfig((config) => delete config.approvals)
  const said = { level: 'error', message: expect.stringContaining('no approvals'), rules: ['require.four-eyes'] }
  await expect.poll(() => world.gateway.logs).toContainEqual(expect.objectContaining(said))
  await world.expectRefusal('unavailable', () => send(someone()))
  await expectServed(send(someone(), 100))
})
