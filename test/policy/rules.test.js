import { describe, expect, test } from 'vitest'
import { stringify } from 'yaml'
import { companyPolicy, service, usualScopes } from '../support/company.js'
import { hopwardWith } from '../support/policy-files.js'

/** Has `hopward check` judge each `[path, outcome, fields]` under the company's policy, after `edit`. */
async function expectOutcomes(edit, cases) {
  const policy = companyPolicy()
  edit(policy)
  policy.tests = cases.map(([path, outcome, fields]) => ({
    path: path.split(' > '),
    scopes: usualScopes,
    expect: outcome,
    ...fields,
  }))
  const files = { 'company.yaml': stringify(policy, { aliasDuplicateObjects: false }) }
  const report = JSON.parse((await hopwardWith(files, ['check', '.', '--json'])).stdout)
  expect(report.problems.map(({ message }) => message)).toEqual([])
  expect(report.tests).toEqual({ passed: cases.length, failed: 0 })
}

const placeOrder = 'retail/storefront > retail/orders/place-order'

describe.concurrent('the policy language', () => {
  test('denies whatever no rule allows', () =>
    expectOutcomes(
      (policy) => Object.assign(policy, { allow: {} }),
      [
        ['retail/storefront > retail/inventory/check-stock', 'not_allowed'],
        ['retail/storefront > retail/orders/track-order', 'not_found'],
      ],
    ))

  test('matches whole names, never their beginnings', () =>
    expectOutcomes(
      ({ tenants, agents }) => {
        tenants.push('retail-eu')
        agents['retail-eu/shop'] = { identity: { oauth: { issuer: 'corp', client: 'eu' } }, startsChains: true }
        agents['acme/buyer-2'] = { identity: { oauth: { issuer: 'corp', client: 'two' } }, startsChains: true }
        agents['retail/inventory'].skills['check-stock-all'] = {}
      },
      [
        ['acme/buyer > retail/inventory/check-stock', 'allow'],
        ['acme/buyer > retail/inventory/check-stock-all', 'not_allowed'],
        ['acme/buyer-2 > retail/inventory/check-stock', 'not_allowed'],
        ['retail-eu/shop > retail/inventory/check-stock', 'not_allowed'],
      ],
    ))

  test('compares inputs with above, below, oneOf and notOneOf', () => {
    const usual = { amount: 50, currency: 'EUR', express: false }
    const ordering = (inputs, outcome) => [placeOrder, outcome, { inputs: { ...usual, ...inputs } }]
    return expectOutcomes(
      ({ agents, require }) => {
        agents['retail/orders'].skills['place-order'].inputs = {
          amount: 'number',
          currency: 'string',
          express: 'boolean',
        }
        const needsMore = (when) => ({ to: ['retail/orders/place-order'], when, scopes: ['orders:high-value'] })
        require.refunds = needsMore({ amount: { below: 0 } })
        require.foreign = needsMore({ currency: { notOneOf: ['EUR', 'USD'] } })
        require.express = needsMore({ express: { oneOf: [true] } })
      },
      [
        ordering({}, 'allow'),
        ordering({ amount: 10000 }, 'allow'),
        ordering({ amount: 10001 }, 'missing_scope'),
        ordering({ amount: 0 }, 'allow'),
        ordering({ amount: -1 }, 'missing_scope'),
        ordering({ currency: 'USD' }, 'allow'),
        ordering({ currency: 'usd' }, 'missing_scope'),
        ordering({ express: true }, 'missing_scope'),
        ordering({ express: 'false' }, 'bad_input'),
      ],
    )
  })

  test('holds tools to `mayCall` and `for`, and does not count them as hops', () =>
    expectOutcomes(
      (policy) => {
        const { skills } = policy.agents['retail/inventory']
        policy.limits.maxHops = 1
        policy.mcpServers = { 'retail/stock-db': { tools: { read: {}, write: {}, export: {} } } }
        skills['check-stock'].mayCall = ['retail/stock-db/read', 'retail/stock-db/export']
        skills.reserve.mayCall = ['retail/stock-db/*']
        const to = ['retail/stock-db/read', 'retail/stock-db/write']
        policy.allow['stock-for-acme'] = { from: ['retail/inventory'], to, for: ['acme'] }
      },
      [
        ['retail/storefront > retail/inventory/reserve > retail/stock-db/write', 'allow'],
        ['retail/storefront > retail/inventory/check-stock > retail/stock-db/export', 'allow'],
        ['acme/buyer > retail/inventory/check-stock > retail/stock-db/read', 'allow'],
        ['acme/buyer > retail/inventory/check-stock > retail/stock-db/write', 'not_delegable'],
        ['acme/buyer > retail/inventory/check-stock > retail/stock-db/export', 'not_allowed'],
      ],
    ))

  test('lets an agent with skills start chains only under `unsafeRestart`', () =>
    expectOutcomes(
      ({ agents }) => Object.assign(agents['retail/orders'], { startsChains: true, unsafeRestart: true }),
      [
        ['retail/orders > finance/payments/charge', 'allow'],
        ['finance/payments > finance/ledger/record', 'chain_required'],
      ],
    ))

  test('gives the first reason when several apply', () =>
    expectOutcomes(
      ({ agents, allow, deny, never }) => {
        const strict = { scopes: ['vault:open'], inputs: { code: 'number' } }
        const skills = ['banned', 'unlisted', 'undelegated', 'forbidden', 'typed']
        agents['finance/vault'] = service('finance/vault', Object.fromEntries(skills.map((id) => [id, strict])))
        const inVault = (...ids) => ids.map((id) => `finance/vault/${id}`)
        agents['retail/orders'].skills['place-order'].mayCall = inVault('forbidden', 'typed')
        allow.vault = { from: ['retail/orders'], to: inVault('undelegated', 'forbidden', 'typed'), crossTenant: true }
        deny.vault = { from: ['*'], to: inVault('banned') }
        never.vault = { from: ['retail/*'], reaches: inVault('banned', 'unlisted', 'undelegated', 'forbidden') }
      },
      [
        ['acme/buyer > finance/vault/banned', 'not_found'],
        ['retail/orders > finance/vault/banned', 'denied'],
        ['retail/orders > finance/vault/unlisted', 'chain_required'],
        [`${placeOrder} > finance/vault/unlisted`, 'not_allowed'],
        [`${placeOrder} > finance/vault/undelegated`, 'not_delegable'],
        [`${placeOrder} > finance/vault/forbidden`, 'denied'],
        [`${placeOrder} > finance/vault/typed`, 'bad_input'],
        [`${placeOrder} > finance/vault/typed`, 'missing_scope', { inputs: { code: 1 } }],
      ],
    ))
})
