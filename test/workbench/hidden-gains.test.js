// Gains that leave the list of who reaches what unchanged today.
import { describe, expect, test } from 'vitest'
import { toYaml } from '../support/world.js'
import { pathsIn, run } from './commands.js'

const identity = (name) => ({ spiffe: `spiffe://corp.test/${name}` })
const relay = (name, ...mayCall) => ({ identity: identity(name), skills: { run: { mayCall } } })
const crossing = (from, to, more) => ({ from, to, crossTenant: true, why: 'Agreed', ...more })
const tomorrow = new Date(Date.now() + 86_400_000).toISOString().slice(0, 10)
const VIA_GUEST = 'shop/front > guest/helper > shop/orders > bank/pay'

function shop(...edits) {
  const policy = {
    version: 1,
    tenants: ['shop', 'guest', 'bank'],
    limits: { maxHops: 3 },
    agents: {
      'shop/front': { identity: identity('front'), startsChains: true },
      'guest/helper': relay('helper', 'shop/orders'),
      'shop/orders': relay('orders', 'bank/pay'),
      'bank/pay': { skills: { run: {} } },
      'bank/vault': { skills: { open: {} } },
    },
    allow: {
      front: crossing('shop/front', ['shop/orders', 'guest/helper']),
      helper: crossing('guest/helper', 'shop/orders'),
      pay: crossing('shop/orders', 'bank/pay'),
    },
    deny: {},
  }
  for (const edit of edits.flat()) edit(policy)
  return toYaml(policy)
}
const diff = (before, after, format = 'json') =>
  run({ 'old.yaml': shop(before), 'new.yaml': shop(after) }, `diff old.yaml new.yaml --fail-on-gain --format ${format}`)

const forGuest = ({ allow }) => Object.assign(allow.pay, { for: ['guest'] })
const denyGuest = ({ deny }) => Object.assign(deny, { guests: { from: 'guest/helper', to: 'bank/pay' } })
const shallow = ({ limits }) => Object.assign(limits, { maxHops: 2 })
const ending = ({ allow }) => Object.assign(allow.pay, { until: tomorrow })
function rename({ allow }) {
  allow.payments = allow.pay
  delete allow.pay
}

describe.concurrent('diff', () => {
  test.each([
    ['`for` on a rule', [], forGuest],
    ['a deleted deny on an agent in mid-chain', [forGuest, denyGuest], forGuest],
    ['a raised maxHops', [forGuest, shallow], forGuest],
  ])('lists the route that %s opens, and closes', async (_, before, after) => {
    const [forward, back] = await Promise.all([diff(before, after), diff(after, before)])
    expect(forward.json.gained).toEqual([])
    expect(pathsIn(forward.json.changed)).toEqual([VIA_GUEST])
    expect(back.json.changed).toMatchObject([{ what: ['route closed'], widens: false }])
    expect([forward.code, back.code]).toEqual([1, 0])
  })

  test('finds the one longer way that does not loop', async () => {
    const calls = { a: 'm1 m2 m3', b: 'm4', m1: 'x', m2: 'x', m3: 'x', m4: 'x', x: 'a' }
    const named = (names) => names.split(' ').map((name) => `shop/${name}`)
    const maze = ({ agents, allow }) => {
      for (const [name, next] of Object.entries(calls)) {
        agents[`shop/${name}`] = relay(name, ...named(next))
        allow[name] = { from: `shop/${name}`, to: named(next) }
      }
      allow.front.to = named('a b x')
    }
    const { json } = await diff(maze, [maze, ({ limits }) => Object.assign(limits, { maxHops: 4 })])
    expect(pathsIn(json.changed)).toEqual([named('front b m4 x a').join(' > ')])
  })

  test('lists an allow that a deny hides until tomorrow, with its moment', async () => {
    const hidden = ({ allow, deny }) => {
      allow.vault = crossing('shop/front', 'bank/vault')
      deny.vault = { from: 'shop/front', to: 'bank/vault', until: tomorrow }
    }
    const { code, json } = await diff([], hidden)
    expect(json.gained).toMatchObject([{ caller: 'shop/front', target: 'bank/vault/open' }])
    expect(Date.parse(json.gained[0].from)).toBe(Date.parse(tomorrow) + 86_400_000)
    expect(code).toBe(1)
  })

  test('sees through a rename that drops an until', async () => {
    const { code, json } = await diff(ending, rename)
    expect(json.gained).toMatchObject([{ target: 'bank/pay/run', from: expect.any(String) }])
    expect(code).toBe(1)
  })

  test('finds nothing in a rename alone', async () => {
    expect(await diff(ending, [ending, rename], 'text')).toMatchObject({ code: 0, stdout: 'No change in access.\n' })
  })

  test('counts what strangers can see', async () => {
    const open = ({ agents }) =>
      Object.assign(agents, { 'bank/rates': { public: true, skills: { get: { public: true } } } })
    const { code, json } = await diff([], open)
    expect(json.settings).toContainEqual(expect.objectContaining({ subject: 'bank/rates/get', widens: true }))
    expect(code).toBe(1)
  })

  test('counts what an agent that no chain reaches can see', async () => {
    const idle = ({ agents }) => Object.assign(agents, { 'guest/idle': relay('idle', 'bank/vault') })
    const grant = ({ allow }) => Object.assign(allow, { idle: crossing('guest/idle', 'bank/vault') })
    const { code, json } = await diff(idle, [idle, grant])
    expect(json.settings).toMatchObject([{ subject: 'guest/idle', after: 'bank/vault/open', widens: true }])
    expect(code).toBe(1)
  })
})

describe.concurrent('a setting is wider when', () => {
  const key = (digits) => ({ apiKey: `sha256:${digits.padEnd(64, 'a')}` })
  const front = (fields) => (policy) => Object.assign(policy.agents['shop/front'], fields)
  const pay = (fields) => (policy) => Object.assign(policy.agents['bank/pay'], fields)
  const limit = (every) => (policy) =>
    Object.assign(policy, { rateLimits: { all: { from: '*', requests: 10, every } } })
  const vault = ({ agents }) => Object.assign(agents['bank/vault'].skills.open, { scopes: 'vault' })
  const useless = ({ allow }) => Object.assign(allow, { vault: crossing('shop/front', 'bank/vault') })

  test.each([
    [
      'an identity gains a token',
      [],
      front({ identity: { ...identity('front'), oauth: { issuer: 'corp', client: 'c' } } }),
    ],
    [
      'a key changes beyond its shown digits',
      front({ identity: key('a') }),
      front({ identity: key(`${'a'.repeat(20)}b`) }),
    ],
    [
      'a skill with an input is removed',
      pay({ dispatch: 'by-skill', skills: { run: {}, large: { inputs: { amount: 'number' } } } }),
      pay({ dispatch: 'by-skill' }),
    ],
    ['a rate window is no multiple of the old one', limit('2s'), limit('3s')],
    ['a private card is shown, even without skills', vault, [vault, useless]],
  ])('%s', async (_, before, after) => {
    const { code, json } = await diff(before, after)
    expect(json.settings.filter(({ widens }) => widens)).toHaveLength(1)
    expect(code).toBe(1)
  })
})

describe.concurrent('who-can', () => {
  const whoCan = (flags, ...edits) => run({ 'policy.yaml': shop(edits) }, `who-can bank/pay ${flags}`)

  test.each([
    [[], ['shop/orders']],
    [[forGuest], ['guest/helper', 'shop/orders']],
    [[forGuest, denyGuest], ['shop/orders']],
  ])('lists the agents in mid-chain apart from the first callers (%#)', async (edits, agents) => {
    const { json } = await whoCan('--json --mid-chain', ...edits)
    const callers = (rows) => rows.map(({ caller }) => caller)
    expect(callers(json.filter(({ midChain }) => !midChain))).toEqual(['shop/front'])
    expect(callers(json.filter(({ midChain }) => midChain))).toEqual(agents)
  })

  test('shows both in its text', async () => {
    expect((await whoCan('--format table', forGuest)).stdout).toMatch(/shop\/front .*mid-chain.*\nguest\/helper /is)
  })
})
