import { expect, test } from 'vitest'
import { toYaml } from '../support/world.js'
import { pathsIn, run } from './commands.js'

function policy(edit) {
  const identity = (name) => ({ spiffe: `spiffe://corp.test/${name}` })
  const document = {
    version: 1,
    tenants: ['shop', 'guest'],
    agents: {
      'shop/front': { identity: identity('front'), startsChains: true },
      'guest/buyer': { identity: identity('buyer'), startsChains: true },
      'shop/orders': { identity: identity('orders'), unsafeObserve: true, skills: { place: {} } },
    },
    mcpServers: { 'shop/crm': { unsafeObserve: true, tools: { erase: { scopes: ['admin'] } } } },
  }
  edit?.(document, document.mcpServers['shop/crm'])
  return toYaml(document)
}
const ask = (command, edit) => run({ 'policy.yaml': policy(edit) }, command)
const diff = (before, after) =>
  run({ 'a.yaml': policy(before), 'b.yaml': policy(after) }, 'diff a.yaml b.yaml --fail-on-gain --json')

test('`check` warns of each observed target, and fails with --strict', async () => {
  const { code, json } = await ask('check --json')
  expect([code, ...json.lints.map(({ lint }) => lint)]).toEqual([0, 'observed', 'observed'])
  expect((await ask('check --strict')).code).toBe(1)
})

test('an unlisted tool breaks a `never` on its server, within its tenant only', async () => {
  const { json } = await ask('check --json', (document) => {
    document.never = { own: { from: 'shop/orders', reaches: 'shop/crm' }, guests: { from: 'guest/*', reaches: '*' } }
  })
  expect(json.never).toEqual({ proved: 1, broken: 1 })
  expect(json.problems[0].message).toContain('shop/crm/* (unlisted)')
  expect(json.problems[0].fix).toContain('remove unsafeObserve from shop/orders, shop/crm')
})

test('a test may name an unlisted tool, and a failed one names the key', async () => {
  const { json } = await ask('check --json', (document) => {
    document.tests = [
      { path: ['shop/front', 'shop/orders', 'shop/crm/find'], expect: 'allow' },
      { path: ['guest/buyer', 'shop/crm/find'], expect: 'not_found' },
      { path: ['shop/front', 'shop/orders'], expect: 'not_found' },
    ]
  })
  expect(json.tests).toEqual({ passed: 2, failed: 1 })
  expect(json.problems[0].message).toContain('got allow (unsafeObserve)')
})

test('`who-can` and `reach` count an observed target as open, and cite the key', async () => {
  const { json } = await ask('who-can shop/crm/find --mid-chain --json')
  expect(pathsIn(json)).toEqual([
    'shop/front > shop/crm/* (unlisted)',
    'shop/front > shop/orders > shop/crm/* (unlisted)',
  ])
  expect(json[1].rules).toMatchObject([{ id: 'unsafeObserve' }])
  const reached = (await ask('reach shop/front --json')).json.map(({ target }) => target)
  expect(reached).toEqual(['shop/crm/* (unlisted)', 'shop/orders/place'])
  expect((await ask('reach guest/buyer --json')).json).toEqual([])
})

test('`explain` says what each call of a path lacks', async () => {
  const { code, stdout } = await ask('explain shop/front shop/orders shop/crm/find')
  expect(code).toBe(0)
  expect(stdout).toContain('! An allow rule covers the call')
  expect(stdout).toContain(
    [
      'It passes only because of unsafeObserve:',
      '  no rule lets shop/front call shop/orders/place',
      '  the policy does not list shop/crm/find',
      '  no rule lets shop/orders call shop/crm/find',
      '  mayCall of shop/orders/place lacks shop/crm/find',
    ].join('\n'),
  )
})

test('`diff` counts the key as a gain, and rules that replace it as none', async () => {
  const learned = (document, crm) => {
    delete crm.unsafeObserve
    crm.tools.find = {}
    document.allow = { find: { from: 'shop/front', to: 'shop/crm/find' } }
  }
  const [opened, closed] = [await diff(learned), await diff(undefined, learned)]
  expect([opened.code, closed.code]).toEqual([1, 0])
  expect(opened.json.gained.map(({ target }) => target)).toEqual(['shop/crm/* (unlisted)'])
  expect(closed.json.gained).toEqual([])
})

test("`diff` sees what an observed server's entry kept closed, once it is gone", async () => {
  const tool = await diff(undefined, (_, crm) => delete crm.tools)
  expect(pathsIn(tool.json.gained)).toEqual(['shop/front > shop/crm/erase'])
  const resource = await diff((_, crm) => Object.assign(crm, { resources: { docs: { under: 'file:///docs/' } } }))
  expect(resource.json.settings).toContainEqual(expect.objectContaining({ what: 'unlisted resources', widens: true }))
})

test('`diff` sees an observed target open to all when its rule for some people ends', async () => {
  const until = (day) => (document) => {
    document.agents['shop/front'].identity = { oauth: { issuer: 'corp', client: 'front', forPeople: true } }
    document.people = { staff: { issuer: 'corp', claims: { groups: 'staff' } } }
    document.allow = { staff: { from: 'shop/front', to: 'shop/orders', people: 'staff', until: day } }
  }
  const { code, json } = await diff(until(undefined), until('2099-01-01'))
  expect(code).toBe(1)
  expect(json.gained).toMatchObject([{ target: 'shop/orders/place', from: '2099-01-02T00:00:00Z' }])
})

test('a tenant file may observe its own agents, and opens them to no other tenant', async () => {
  const files = {
    'policies/root.yaml': policy((document) => {
      document.tenants = ['guest']
      document.agents = { 'guest/buyer': document.agents['guest/buyer'] }
      delete document.mcpServers
    }),
    'policies/shop.tenant.yaml': policy((document) => {
      delete document.tenants
      delete document.agents['guest/buyer']
    }),
  }
  const { json } = await run(files, 'who-can shop/* --json')
  expect(new Set(json.map(({ caller }) => caller))).toEqual(new Set(['shop/front']))
})
