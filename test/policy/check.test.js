import { fileURLToPath } from 'node:url'
import { describe, expect, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { hopwardWith, lineOf } from '../support/policy-files.js'

const policy = `version: 1
tenants: [retail, acme]
limits: { maxHops: 3 }
agents:
  retail/storefront:
    identity: { oauth: { issuer: corp, client: storefront } }
    startsChains: true
    webhooks: [https://hooks.retail.test/]
  retail/orders:
    identity: { spiffe: spiffe://corp.test/orders }
    dispatch: by-skill
    skills:
      place-order:
        scopes: [orders:write]
        inputs: { amount: number }
        mayCall: [retail/stock-db/read_stock]
mcpServers:
  retail/stock-db:
    tools: { read_stock: {} }
allow:
  shop:
    from: [retail/storefront]
    to: [retail/orders/place-order]
    for: [acme]
require:
  large-orders:
    to: [retail/orders/*]
    when: { amount: { above: 100 } }
    scopes: [orders:large]
tests:
  - path: [retail/storefront, retail/orders/place-order]
    scopes: [orders:write]
    inputs: { amount: 1 }
    expect: allow
`
const check = (files, ...flags) => hopwardWith(files, ['check', '.', ...flags])

describe.concurrent('a sound policy', () => {
  test('passes, with its tests', async () => {
    expect(await check({ 'main.yaml': policy })).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('1 test passed'),
    })
  })

  test("is what the project's own folder holds", async () => {
    const { code, output } = await hopward(['check', fileURLToPath(new URL('../../policies', import.meta.url))])
    expect(code, output).toBe(0)
  })

  test('may be one file, named by itself', async () => {
    const files = { 'main.yaml': policy, 'other.yaml': 'not: [a policy' }
    expect((await hopwardWith(files, ['check', 'main.yaml'])).code).toBe(0)
  })

  test('may be spread over .yaml, .yml and .json files, beside other files', async () => {
    const { stdout } = await check(
      {
        'main.yaml': policy.replace('expect: allow', 'expect: denied'),
        'stop.json': JSON.stringify({ version: 1, deny: { stop: { from: ['retail/*'], to: ['*'] } } }),
        'tests.yml': 'version: 1\ntests:\n  - { path: [retail/storefront, retail/orders], expect: denied }\n',
        'README.md': '# Not: [a policy',
      },
      '--json',
    )
    expect(JSON.parse(stdout)).toMatchObject({ ok: true, problems: [], tests: { passed: 2, failed: 0 } })
  })
})

describe.concurrent('a mistake is reported with its file and line', () => {
  test.each([
    ['a section', 'allow:\n', 'alow:\n', 'allow'],
    ['a key', 'startsChains:', 'startChains:', 'startsChains'],
    ['a value', 'by-skill', 'by-skil', 'by-skill'],
    ['an agent', 'from: [retail/storefront]', 'from: [retail/storefrnt]', 'retail/storefront'],
    ['a skill', 'to: [retail/orders/place-order]', 'to: [retail/orders/place-ordr]', 'place-order'],
    ['a tool', '[retail/stock-db/read_stock]', '[retail/stock-db/read-stock]', 'read_stock'],
    ['a tenant', 'for: [acme]', 'for: [acne]', 'acme'],
    ['an input', 'when: { amount', 'when: { amont', 'amount'],
    ['an outcome', 'expect: allow', 'expect: alow', 'allow'],
    ['a step of a test', 'path: [retail/storefront', 'path: [retail/storfront', 'retail/storefront'],
  ])('and a suggestion, when %s is misspelt', async (_, right, wrong, suggestion) => {
    const text = policy.replace(right, wrong)
    const { code, stdout } = await check({ 'main.yaml': text })
    expect(stdout).toMatch(new RegExp(`main\\.yaml:${lineOf(text, wrong)}\\b.*\\n(.*\\n)?.*fix: .*${suggestion}`))
    expect(code).toBe(1)
  })

  test.each([
    ['broken YAML', '    dispatch: by-skill', '\tdispatch: by-skill', /tab/i],
    ['a repeated key', '    for: [acme]', '    from: [acme/*]', /from|unique|twice/],
    ['an unknown version', 'version: 1', 'version: 2', /version/],
    ['a limit of the wrong type', 'maxHops: 3', 'maxHops: many', /maxHops/],
    ['a pattern inside a name', 'from: [retail/storefront]', 'from: [retail/store*]', /store\*/],
    ['a wildcard in a SPIFFE ID', 'spiffe://corp.test/orders', 'spiffe://corp.test/*', /wildcard/],
    ['a webhook that is no URL', '[https://hooks.retail.test/]', '[hooks.retail.test]', /URL/],
    ['an agent in an unlisted tenant', 'mcpServers:', '  finance/payments: {}\nmcpServers:', /finance/],
    ['scopes on an agent that has tokens', '    webhooks:', '    scopes: [orders:write]\n    webhooks:', /oauth/],
    ['a chain that could restart', '    dispatch:', '    startsChains: true\n    dispatch:', /unsafeRestart/],
    ['a comparison that can never match', '{ above: 100 }', '{ oneOf: [large] }', /amount/],
  ])('for %s', async (_, right, wrong, cause) => {
    const text = policy.replace(right, wrong)
    const { code, stdout } = await check({ 'main.yaml': text }, '--json')
    const problem = JSON.parse(stdout).problems.find(({ line }) => line === lineOf(text, wrong))
    expect(problem, stdout).toMatchObject({ file: expect.stringMatching(/main\.yaml$/) })
    expect(`${problem.message} ${problem.fix}`).toMatch(cause)
    expect(code).toBe(1)
  })

  test('for a name defined twice, in both places', async () => {
    const again = 'version: 1\nallow:\n  shop: { from: [retail/*], to: [retail/orders] }\n'
    const { code, stdout } = await check({ 'main.yaml': policy, 'more.yaml': again })
    expect(stdout).toContain(`main.yaml:${lineOf(policy, '  shop:')}`)
    expect(stdout).toContain('more.yaml:3')
    expect(code).toBe(1)
  })

  test('for each of several mistakes at once', async () => {
    const text = policy.replace('for: [acme]', 'for: [acne]').replace('read_stock]', 'read_stok]')
    const { problems } = JSON.parse((await check({ 'main.yaml': text }, '--json')).stdout)
    expect(problems.map(({ line }) => line)).toEqual(
      expect.arrayContaining(['acne', 'stok'].map((at) => lineOf(text, at))),
    )
  })

  test('for a test that fails, with what happened instead', async () => {
    const text = policy.replace('amount: 1 }', 'amount: 101 }')
    const { code, stdout } = await check({ 'main.yaml': text })
    expect(stdout).toMatch(new RegExp(`main\\.yaml:${lineOf(text, '- path')}\\b.*expected allow, got missing_scope`))
    expect(code).toBe(1)
  })

  test('without passing control characters to the terminal', async () => {
    const { code, stdout } = await check({ 'main.yaml': policy.replace('for: [acme]', 'for: ["\\e[2Jacme"]') })
    expect(stdout).not.toContain('\u001b')
    expect(code).toBe(1)
  })
})

describe.concurrent('a check that cannot run exits with 2', () => {
  test.each([
    ['a path that does not exist', ['check', 'nowhere'], /nowhere/],
    ['a folder without policies', ['check', '.'], /no .*polic|\.yaml/i],
    ['no path', ['check'], /policies/],
    ['an unknown option', ['check', '.', '--jsno'], /--jsno/],
  ])('for %s', async (_, args, cause) => {
    const { code, stderr } = await hopwardWith({}, args)
    expect(stderr).toMatch(cause)
    expect(code).toBe(2)
  })
})
