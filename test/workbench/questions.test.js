import { describe, expect, test } from 'vitest'
import { parse } from 'yaml'
import { lineOf } from '../support/policy-files.js'
import { ask, demoText, pathsIn } from './commands.js'

const order = 'explain retail/storefront retail/orders/place-order --input item=7'

describe.concurrent('explain', () => {
  test('names the rule and line that allow a call', async () => {
    const { code, json } = await ask(`${order} --input amount=10000 --scopes orders:write --json`)
    expect(json).toMatchObject({ outcome: 'allow', changes: [], rules: [{ id: 'allow.storefront-sells' }] })
    expect(json.rules[0].at).toContain(`policy.yaml:${lineOf(demoText, 'storefront-sells')}`)
    expect(code).toBe(0)
  })

  test('shows the checks in order, up to the one that fails', async () => {
    const { code, stdout } = await ask(`${order} --input amount=10001 --scopes orders:write`)
    expect(stdout.match(/[✓✗·]/g).join('')).toMatch(/^✓+✗·$/)
    expect(stdout).toMatch(/require\.large-orders[\s\S]*get a token with orders:high-value\n/)
    expect(code).toBe(1)
  })

  test('offers a rule that, once pasted in, allows the call', async () => {
    const call = 'explain acme/buyer retail/inventory/reserve --scopes inventory:write --json'
    const { changes } = (await ask(call)).json
    expect(changes).toHaveLength(1)
    const offered = parse(changes[0].slice(changes[0].indexOf('{')))
    expect((await ask(call, ({ allow }) => Object.assign(allow, { offered }))).json.outcome).toBe('allow')
  })

  test('lists every change that is needed, a ban among them', async () => {
    const { json } = await ask('explain acme/buyer retail/inventory/check-stock retail/stock-db/write-stock --json')
    expect(json.outcome).toBe('not_delegable')
    expect(json.changes).toEqual([expect.stringMatching(/mayCall/), expect.stringMatching(/partners-write-no-stock/)])
  })

  test('says when the chain would not get as far as the last call', async () => {
    const { stdout } = await ask('explain acme/buyer retail/inventory/reserve retail/stock-db/read-stock')
    expect(stdout).toMatch(/would not get this far.*reserve.*not_allowed/)
  })
})

describe.concurrent('who-can and reach', () => {
  test('who-can gives each first caller with a shortest path and its last rule', async () => {
    const { json } = await ask('who-can retail/stock-db/read-stock --json')
    expect(json).toMatchObject([
      {
        caller: 'acme/buyer',
        crossing: true,
        scopes: ['inventory:read'],
        rules: [{ id: 'allow.inventory-keeps-stock' }],
      },
      { caller: 'retail/storefront', crossing: false },
    ])
    expect(json.map(({ path }) => path.length)).toEqual([3, 3])
  })

  test('who-can takes a pattern, and heeds maxHops and deny', async () => {
    const targets = async (edit) => (await ask('who-can finance/* --json', edit)).json.map(({ target }) => target)
    expect(await targets()).toEqual(['finance/payments/charge', 'finance/payments/pay-supplier'])
    expect(await targets(({ limits }) => Object.assign(limits, { maxHops: 2 }))).toEqual(['finance/payments/charge'])
    expect(
      await targets((policy) => Object.assign(policy, { deny: { x: { from: 'retail/storefront', to: 'finance/*' } } })),
    ).toEqual([])
  })

  test('reach follows the chains that a caller starts', async () => {
    expect(pathsIn((await ask('reach acme/buyer --json')).json)).toEqual([
      'acme/buyer > retail/inventory/check-stock',
      'acme/buyer > retail/inventory/check-stock > retail/stock-db/read-stock',
    ])
  })

  test("reach keeps an agent's skills apart unless it is compromised", async () => {
    const targets = async (flags) =>
      (await ask(`reach retail/inventory/check-stock ${flags}`)).json.map(({ target }) => target)
    expect(await targets('--json')).toEqual(['retail/stock-db/read-stock'])
    expect(await targets('--json --compromised')).toEqual([
      'finance/payments/pay-supplier',
      'retail/purchasing/restock',
      'retail/stock-db/read-stock',
      'retail/stock-db/write-stock',
    ])
  })

  test.each([
    ['table', /^CALLER +TARGET.*\nacme\/buyer +retail\/inventory\/check-stock +yes .*\n.*read-stock\n$/],
    ['csv', /^caller,target,crossing,scopes,rule,path\nacme\/buyer,retail\/inventory\/check-stock,yes,inventory:read,/],
    ['mermaid', /^flowchart LR\n {2}subgraph t0\["acme"\][\s\S]*n0 ==> n1\n {2}n1 --> n2\n$/],
  ])('prints %s', async (format, shape) => {
    expect((await ask(`reach acme/buyer --format ${format}`)).stdout).toMatch(shape)
  })
})

describe.concurrent('card', () => {
  test.each([
    ['--as acme/buyer', { 'retail/inventory': ['check-stock'] }],
    ['--as retail/storefront retail/inventory', { 'retail/inventory': ['check-stock', 'reserve'] }],
    ['--as retail/storefront retail/inventory --scopes inventory:write', { 'retail/inventory': ['reserve'] }],
    ['--as retail/inventory retail/stock-db', { 'retail/stock-db': ['read-stock', 'write-stock'] }],
  ])('%s', async (words, shown) => {
    const { json } = await ask(`card ${words} --json`)
    expect(Object.fromEntries(json.map(({ target, skills }) => [target, skills.map(({ id }) => id)]))).toEqual(shown)
  })

  test('a hidden agent is a finding', async () => {
    const { code, stdout } = await ask('card --as acme/buyer finance/payments')
    expect(stdout).toContain('not_found')
    expect(code).toBe(1)
  })
})

test.concurrent.each([
  ['who-can finance/payments/charg', /"?charge/],
  ['who-can finanse/*', /finance/],
  ['reach acme/buyr', /acme\/buyer/],
  ['card --as acme/buyr', /acme\/buyer/],
  ['card --as acme/buyer --format mermaid', /table/],
  ['explain acme/buyer', /at least one call/],
  ['explain acme/buyer retail/inventory --input amount', /name=value/],
  ['explain --decision 1', /--audit/],
])('`%s` cannot run, and does not pass for an empty answer', async (command, cause) => {
  expect(await ask(command)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(cause) })
})
