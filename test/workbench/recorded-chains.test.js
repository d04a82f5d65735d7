import { beforeAll, describe, expect, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { message, order } from '../support/messages.js'
import { toYaml, useWorld } from '../support/world.js'
import { run } from './commands.js'

const world = useWorld({
  policy: (policy) => {
    policy.limits.maxCallsPerChain = 2
  },
  agents: { 'retail/helpdesk': { skills: ['ask', 'refund', 'erase'] } },
})
const ids = {}
const dropKiosk = ({ allow }) => Object.assign(allow['retail-agents'], { from: ['retail/storefront', 'retail/orders'] })
let log

beforeAll(async () => {
  const storefront = world.client('retail/storefront', 'retail/orders')
  const charge = async ({ ticket }) =>
    (await world.caller('retail/orders', { ticket }).send('finance/payments', message('charge'))).decision
  const place = async (client, fields) => {
    await client.send(order(10, fields))
    return world.received('retail/orders')
  }

  ids.finished = await charge(await place(storefront))

  // Each follow-up brings a fresh budget to the same chain.
  const waiting = await place(storefront, { text: 'need input' })
  for (let calls = 0; calls < 3; calls++) ids.overBudget = await charge(waiting)
  const resumed = await place(storefront, { text: 'need input', taskId: waiting.taskId, contextId: waiting.contextId })
  ids.afresh = await charge(resumed)

  const { chainId } = await world.audit.find(ids.afresh)
  await hopward(['revoke', '--config', world.path('gateway.yaml'), '--chain', chainId])
  ids.revoked = await charge(resumed)
  ids.unlisted = (await world.caller('retail/storefront').send('retail/helpdesk', message('ask'))).decision

  const kiosks = await place(world.client('retail/kiosk', 'retail/orders'), { text: 'need input' })
  ids.kiosk = await charge(kiosks)
  await world.audit.find(ids.kiosk)
  log = world.audit.text()
})

const ask = async (command, text, edit) =>
  (
    await run(
      { 'audit.jsonl': text, 'p.yaml': toYaml(world.editedPolicy(edit)) },
      `${command} --policies p.yaml --json`,
    )
  ).json
const explain = (id, edit, text = log) => ask(`explain --decision ${id} --audit audit.jsonl`, text, edit)
const replay = (edit, text = log) => ask('replay audit.jsonl', text, edit)
const failed = ({ checks }) => checks.find(({ result }) => result === 'failed')?.check
/** Gives the policy another hash, and no other meaning. */
const reword = ({ allow }) => Object.assign(allow['retail-agents'], { why: 'Reworded' })

const RECORD = {
  time: '2030-01-01T00:00:00.000Z',
  id: 'abcdef12',
  decision: 'deny',
  caller: 'retail/orders',
  operation: 'SendMessage',
  chainId: 'c',
  policy: 'older',
}
const TICKET = { ticket: 'live', hops: 1, upstream: ['retail/storefront'], serving: ['place-order'], calls: 0 }
const line = (fields, facts) =>
  `${JSON.stringify({ ...RECORD, ...fields, facts: { intent: 'work', scopes: [], chain: TICKET, ...facts } })}\n`
const CHARGE = { target: 'finance/payments', skill: 'charge' }

describe.concurrent('explain --decision', () => {
  test.each([
    ['finished', 'chain_ended', 'has not ended', /^set outlivesTask/],
    ['revoked', 'revoked', 'No revocation', /^none: /],
    ['unlisted', 'not_allowed', 'lists every skill', /^list erase under the skills of retail\/helpdesk/],
  ])('%s', async (name, outcome, check, change) => {
    const json = await explain(ids[name])
    expect(json).toMatchObject({ outcome, recorded: { outcome }, notes: [], changes: [expect.stringMatching(change)] })
    expect(failed(json)).toContain(check)
  })

  test('an unlisted skill also needs the grant that it would lack', async () => {
    const bySkill = ({ allow }) =>
      Object.assign(allow['retail-agents'], { to: ['retail/helpdesk/ask', 'retail/helpdesk/refund'] })
    expect((await explain(ids.unlisted, bySkill)).changes).toEqual([
      expect.stringContaining('list erase'),
      'add an allow rule: { from: [retail/storefront], to: [retail/helpdesk/erase] }',
    ])
  })

  test('an earlier link fails its own check, and the change is for that link', async () => {
    const json = await explain(ids.kiosk, dropKiosk)
    expect(json).toMatchObject({ outcome: 'not_allowed', recorded: { outcome: 'allow' } })
    expect(failed(json)).toContain('earlier calls')
    expect(json.changes).toEqual([
      'for call 1 of the chain, add an allow rule: { from: [retail/kiosk], to: [retail/orders/place-order] }',
    ])
  })

  test('a deny on an earlier link is cited there', async () => {
    const json = await explain(ids.kiosk, ({ deny }) =>
      Object.assign(deny, { x: { from: 'retail/kiosk', to: 'retail/orders' } }),
    )
    expect(json).toMatchObject({
      outcome: 'denied',
      rules: [{ id: 'deny.x' }],
      changes: [expect.stringMatching(/^for call 1 .* remove deny\.x/)],
    })
    expect(failed(json)).toContain('earlier calls')
  })
})

describe.concurrent('replay', () => {
  test.each([
    ['the same policy', undefined],
    ['one that means the same', reword],
  ])('changes nothing under %s', async (_, edit) => {
    expect((await world.audit.find(ids.overBudget)).reason).toBe('chain_budget')
    expect((await world.audit.find(ids.afresh)).decision).toBe('allow')
    expect(await replay(edit)).toMatchObject({ changed: 0, unreadable: 0 })
  })

  test('outlivesTask lifts the refusal of finished work, and no revocation', async () => {
    const { changes } = await replay(({ agents }) =>
      Object.assign(agents['retail/orders'].skills['place-order'], { outlivesTask: true }),
    )
    expect(changes).toMatchObject([{ before: 'chain_ended', after: 'allow', example: ids.finished, count: 1 }])
  })

  test('a smaller budget is counted afresh after a follow-up', async () => {
    const { changes } = await replay(({ limits }) => Object.assign(limits, { maxCallsPerChain: 1 }))
    expect(changes).toMatchObject([{ before: 'allow', after: 'chain_budget', count: 1 }])
  })

  test('a withdrawn link takes its later calls with it', async () => {
    expect((await replay(dropKiosk)).changes).toContainEqual(
      expect.objectContaining({ example: ids.kiosk, after: 'not_allowed' }),
    )
  })

  test("refusals that were not the policy's, and those of version 0.1, are no change", async () => {
    const text = [
      ...['rate_limited', 'upstream_failed', 'bad_request'].map((reason) => line({ ...CHARGE, id: reason, reason })),
      line({ ...CHARGE, id: 'allowed', decision: 'allow', reason: null }),
      line(
        { target: 'finance/payments', reason: 'chain_invalid' },
        { intent: 'card', chain: { ...TICKET, ticket: 'expired' } },
      ),
    ].join('')
    expect(await replay(undefined, text)).toMatchObject({ replayed: 5, changed: 0 })
  })
})

describe.concurrent("someone else's session", () => {
  const server = (sharedSessions) => (policy) => {
    policy.mcpServers = { 'retail/db': { sharedSessions, tools: { read: {} } } }
    policy.agents['retail/orders'].skills['place-order'].mayCall.push('retail/db')
  }
  const refused = (facts) => line({ target: 'retail/db', skill: 'read', reason: 'task_not_found' }, facts)
  const [taken, foreign] = [refused({ sessionTaken: true }), refused({ foreignTask: true })]

  test("explain offers sharedSessions only for the caller's own session", async () => {
    const changes = async (record) => (await explain(RECORD.id, server(false), record)).changes
    expect(await changes(taken)).toEqual([expect.stringContaining('set sharedSessions: true on retail/db')])
    expect(await changes(foreign)).toEqual([expect.stringMatching(/^none: /)])
  })

  test('replay shows what turning sharedSessions on would do', async () => {
    expect((await replay(server(true), taken)).changes).toMatchObject([{ after: 'allow' }])
    expect((await replay(server(false), taken)).changed).toBe(0)
    expect((await replay(server(true), foreign)).changed).toBe(0)
  })
})
