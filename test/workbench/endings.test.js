import { describe, expect, test } from 'vitest'
import { run, demo as wholeDemo } from './commands.js'

/** Without the total on charges, which would need a first call and an amount in every question. */
const demo = (edit) =>
  wholeDemo((policy) => {
    delete policy.totals
    delete policy.agents['finance/payments'].skills.charge.inputs
    policy.tests = policy.tests.filter(({ first }) => !first)
    edit?.(policy)
  })
const ask = (command, edit) => run({ 'policy.yaml': demo(edit) }, `${command} --policies policy.yaml`)

const CHARGE = ['retail/storefront', 'retail/orders/place-order', 'finance/payments/charge']
const placeOrder = ({ agents }) => agents['retail/orders'].skills['place-order']
const outlive = (policy) => Object.assign(placeOrder(policy), { outlivesTask: true })
const share = ({ mcpServers }) => Object.assign(mcpServers['retail/stock-db'], { sharedSessions: true })
const failed = ({ checks }) => checks.filter(({ result }) => result === 'failed').map(({ check }) => check)

/** The orders agent serves `place-order` and `notify` at once, and only `notify` outlives its task. */
function freeText({ agents }, mayCall = []) {
  const orders = agents['retail/orders']
  orders.dispatch = 'free-text'
  delete orders.skills['place-order'].inputs
  orders.skills = { notify: { outlivesTask: true, mayCall }, ...orders.skills }
}
const withFreeText = (mayCall) => (policy) => {
  freeText(policy, mayCall)
  delete policy.require
}

describe.concurrent('explain --ended', () => {
  const explain = async (ended, edit, path = CHARGE) =>
    (await ask(`explain ${path.join(' ')} --ended ${ended} --json`, edit)).json

  test('finished work needs outlivesTask, which then allows the call', async () => {
    const json = await explain('finished')
    expect(json.outcome).toBe('chain_ended')
    expect(failed(json)).toEqual([expect.stringContaining('has not ended')])
    expect(json.changes).toEqual([expect.stringMatching(/^set outlivesTask: true on retail\/orders\/place-order \(/)])
    expect(json.checks.map(({ check }) => check).join()).not.toMatch(/earlier calls|every skill/)
    expect((await explain('finished', outlive)).outcome).toBe('allow')
  })

  test('the key goes on the skill whose mayCall has the target', async () => {
    const json = await explain('finished', withFreeText())
    expect(json.outcome).toBe('not_delegable')
    expect(json.changes).toEqual([expect.stringContaining('outlivesTask: true on retail/orders/place-order')])
  })

  test.each([
    ['canceled', 'chain_ended', 'has not ended'],
    ['revoked', 'revoked', 'No revocation'],
  ])('no change helps work that is %s', async (ended, outcome, check) => {
    const json = await explain(ended, outlive)
    expect(json).toMatchObject({ outcome, changes: [expect.stringMatching(/^none: /)] })
    expect(failed(json)).toEqual([expect.stringContaining(check)])
  })

  test('lifting a deny is not offered for a revoked chain', async () => {
    const json = await explain('revoked', (policy) =>
      Object.assign(policy, { deny: { x: { from: '*', to: 'finance/*' } } }),
    )
    expect(json).toMatchObject({ outcome: 'denied', changes: [expect.stringMatching(/^none: /)] })
  })

  test('a first caller can only be revoked', async () => {
    const first = CHARGE.slice(0, 2)
    expect((await explain('revoked', undefined, first)).outcome).toBe('revoked')
    const { code, stderr } = await ask(`explain ${first.join(' ')} --ended finished`)
    expect([code, stderr]).toEqual([2, expect.stringContaining('a first caller holds no ticket')])
  })

  test.each([`${CHARGE.join(' ')} --ended over`, '--decision 12345678 --ended revoked'])(
    '%s is an error',
    async (words) => {
      const { code, stderr } = await ask(`explain ${words}`)
      expect([code, stderr]).toEqual([2, expect.stringContaining('--ended')])
    },
  )
})

describe.concurrent('tests with `ended`', () => {
  const check = async (tests) =>
    (
      await run(
        {
          'p.yaml': demo((policy) => {
            outlive(policy)
            policy.tests = tests
          }),
        },
        'check p.yaml --json',
      )
    ).json

  test('are judged with that ending', async () => {
    const json = await check([
      { path: CHARGE, ended: 'finished', expect: 'allow' },
      { path: CHARGE, ended: 'canceled', expect: 'chain_ended' },
      { path: CHARGE.slice(0, 2), ended: 'revoked', expect: 'revoked' },
      { path: CHARGE, ended: 'revoked', expect: 'allow' },
    ])
    expect(json.tests).toEqual({ passed: 3, failed: 1 })
    expect(json.problems).toMatchObject([{ fix: expect.stringContaining('--ended revoked') }])
  })

  test.each(['finished', 'canceled'])(
    '%s on a path with no ticket is a mistake, and the policy still loads',
    async (ended) => {
      expect(await check([{ path: CHARGE.slice(0, 2), ended, expect: 'chain_ended' }])).toMatchObject({
        ok: false,
        policy: expect.any(String),
        problems: [{ message: expect.stringContaining('holds no ticket'), source: expect.stringContaining('ended') }],
      })
    },
  )
})

describe.concurrent('diff', () => {
  const diff = (before, after) =>
    run({ 'a.yaml': demo(before), 'b.yaml': demo(after) }, 'diff a.yaml b.yaml --fail-on-gain --json')

  test.each([
    ['outlivesTask', 'retail/orders/place-order', outlive],
    ['sharedSessions', 'retail/stock-db', share],
  ])('%s widens when it is turned on, and only then', async (what, subject, edit) => {
    const [on, off] = await Promise.all([diff(undefined, edit), diff(edit, undefined)])
    expect([on.code, on.json.settings]).toMatchObject([1, [{ subject, what, widens: true }]])
    expect([off.code, off.json.settings]).toMatchObject([0, [{ subject, what, widens: false }]])
  })

  test('shows the keys of a new skill, agent and server', async () => {
    const { json } = await diff(undefined, ({ agents, mcpServers }) => {
      agents['retail/orders'].skills.notify = { outlivesTask: true }
      agents['retail/mailer'] = { skills: { send: { outlivesTask: true } } }
      mcpServers['retail/search'] = { sharedSessions: true, tools: { find: {} } }
    })
    expect(json.settings.map(({ subject, what }) => `${subject} ${what}`).sort()).toEqual([
      'retail/mailer/send outlivesTask',
      'retail/orders/notify outlivesTask',
      'retail/search sharedSessions',
    ])
  })

  test('a call that a free-text agent may now make after its task widens, though it is no new route', async () => {
    const { code, json } = await diff(withFreeText(), withFreeText(['finance/payments/charge']))
    expect([code, json.gained, json.settings]).toMatchObject([
      1,
      [],
      [{ subject: 'retail/orders/notify', widens: true }],
    ])
  })
})
