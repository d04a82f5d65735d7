import { describe, expect, test } from 'vitest'
import { sourcesWith } from '../policy/tenants.js'
import { ask, run } from './commands.js'

const RESERVE = 'explain acme/buyer retail/inventory/reserve --scopes inventory:write'
const STOCK_BREACH = ['acme/buyer', 'retail/inventory/reserve', 'retail/stock-db/write-stock']

describe.concurrent('a path with a refused earlier call', () => {
  const READ = 'explain acme/buyer retail/inventory/reserve retail/stock-db/read-stock'

  test('has that refusal as its outcome, in text and JSON', async () => {
    const [text, { code, json }] = [await ask(READ), await ask(`${READ} --json`)]
    expect(text.stdout.split('\n')[0]).toMatch(/read-stock: not_allowed$/)
    expect(text.stdout).not.toContain('Decided by allow')
    expect(json).toMatchObject({ outcome: 'not_allowed', stoppedAt: { call: 1, step: 'retail/inventory/reserve' } })
    expect(json.changes).toEqual([expect.stringMatching(/^for call 1 of the chain, add an allow rule/)])
    expect(json).not.toHaveProperty('proposed')
    expect(code).toBe(1)
  })

  test.each([
    ['chain_required', 'retail/orders retail/inventory/reserve retail/stock-db/read-stock', () => {}],
    [
      'missing_scope',
      'retail/storefront retail/orders/place-order retail/inventory/reserve retail/stock-db/read-stock',
      ({ agents }) => delete agents['retail/orders'].scopes,
    ],
    [
      'denied',
      'retail/storefront retail/orders/place-order finance/payments/charge',
      (policy) => Object.assign(policy, { deny: { stop: { from: ['retail/storefront'], to: ['retail/orders'] } } }),
    ],
  ])('%s', async (outcome, path, edit) => {
    expect((await ask(`explain ${path} --json`, edit)).json.outcome).toBe(outcome)
  })

  test('is offered the changes for its later calls too', async () => {
    const { json } = await ask('explain acme/buyer retail/inventory/reserve retail/purchasing/restock --json')
    expect(json.changes).toEqual([expect.stringMatching(/^for call 1/), expect.stringMatching(/^add .*restock.*acme/)])
  })
})

describe.concurrent('the smallest change', () => {
  test('names a never rule that it would break further on', async () => {
    const { stdout } = await ask(RESERVE)
    expect(stdout).toMatch(/would break never\.partners-write-no-stock \(.*policy\.yaml:\d+\): acme.*write-stock/)
    expect(stdout).not.toContain('partners-move-no-money')
  })

  test('names one that it would break for another caller', async () => {
    const call = 'explain retail/storefront retail/inventory/check-stock retail/stock-db/write-stock --json'
    expect((await ask(call)).json.breaches).toMatchObject([
      { rule: 'never.partners-write-no-stock', path: STOCK_BREACH.with(1, 'retail/inventory/check-stock') },
    ])
  })

  const breakAlready = (caller, target) => (policy) => {
    policy.never = { guard: { from: ['acme/*'], reaches: [STOCK_BREACH[2], 'finance/*'] } }
    policy.agents['acme/other'] = { startsChains: true, scopes: ['stock:write', 'payments:charge'] }
    policy.allow.old = { from: [caller], to: [target], crossTenant: true }
  }

  test.each([
    ['to another target', 'acme/buyer', 'finance/payments/charge'],
    ['by another caller', 'acme/other', STOCK_BREACH[2]],
  ])('finds a new breach behind a shorter old one %s', async (_, caller, target) => {
    const { json } = await ask(`${RESERVE} --json`, breakAlready(caller, target))
    expect(json.breaches).toMatchObject([{ rule: 'never.guard', path: STOCK_BREACH }])
  })

  test('is not blamed for a breach that was there before', async () => {
    const { json } = await ask(`${RESERVE} --json`, breakAlready('acme/buyer', STOCK_BREACH[2]))
    expect(json).toMatchObject({ changes: [expect.any(String)], breaches: [] })
  })
})

test("a tenant file's agent is told of an entitlement, and that is enough", async () => {
  const files = (added) =>
    Object.fromEntries(sourcesWith(added).map(({ name, bytes }) => [`policies/${name}`, `${bytes}`]))
  const explain = (added) => run(files(added), 'explain guest/app bank/pay/audit --json')
  const { changes } = (await explain()).json
  expect(changes).toEqual([expect.stringMatching(/^add an entitlement .* of bank: /)])
  const entitlement = changes[0].slice(changes[0].indexOf('{'))
  expect((await explain({ 'bank.tenant.yaml': `entitlements:\n  new: ${entitlement}\n` })).json.outcome).toBe('allow')
})
