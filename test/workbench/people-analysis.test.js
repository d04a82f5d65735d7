// `check`, `who-can`, `reach` and `diff` on a policy with people.
import { describe, expect, test } from 'vitest'
import { toYaml } from '../support/world.js'
import { run } from './commands.js'

const forPeople = (client, issuer = 'corp') => ({
  identity: { oauth: { issuer, client, forPeople: true } },
  startsChains: true,
})
const spiffe = (name) => ({ spiffe: `spiffe://corp.test/${name}` })
const relay = (name) => ({ identity: spiffe(name), skills: { run: { mayCall: ['bank/pay'] } } })
const group = (groups) => ({ issuer: 'corp', claims: { groups } })
const listed = (...subjects) => ({ issuer: 'corp', subjects })

function bank(edit) {
  const policy = {
    version: 1,
    tenants: ['bank'],
    agents: {
      'bank/portal': forPeople('portal'),
      'bank/batch': { identity: spiffe('batch'), startsChains: true },
      'bank/orders': relay('orders'),
      'bank/refunds': relay('refunds'),
      'bank/pay': { skills: { run: { inputs: { amount: 'number' } } }, dispatch: 'by-skill' },
    },
    people: { treasury: group('treasury'), signers: listed('u-1', 'u-2'), leavers: listed('u-8', 'u-9') },
    allow: {
      front: { from: ['bank/portal', 'bank/batch'], to: ['bank/orders', 'bank/refunds'] },
      orders: { from: 'bank/orders', to: 'bank/pay', people: 'treasury' },
      refunds: { from: 'bank/refunds', to: 'bank/pay', people: 'signers' },
    },
    deny: { left: { from: '*', to: 'bank/pay', people: 'leavers' } },
    require: { large: { to: 'bank/pay', when: { amount: { above: 100 } }, people: 'signers' } },
    never: {},
    rateLimits: { fair: { from: 'bank/portal', per: 'tenant', requests: 10 } },
  }
  edit?.(policy)
  return toYaml(policy)
}
const ask = (command, edit) => run({ 'policy.yaml': bank(edit) }, command)
const diff = (before, after, format = 'json') =>
  run({ 'old.yaml': bank(before), 'new.yaml': bank(after) }, `diff old.yaml new.yaml --fail-on-gain --format ${format}`)
const set = (path, value) => (policy) => {
  const keys = path.split('.')
  keys.slice(0, -1).reduce((within, key) => within[key], policy)[keys.at(-1)] = value
}
const all =
  (...edits) =>
  (policy) => {
    for (const edit of edits) edit(policy)
  }
const restarting = set('agents.bank/orders', { ...relay('orders'), startsChains: true, unsafeRestart: true })

describe.concurrent('who-can and reach', () => {
  test('list a path for each kind of person, and none for a caller that has no person', async () => {
    const [json, text, csv] = await Promise.all(
      ['json', 'table', 'csv'].map((format) => ask(`who-can bank/pay --format ${format}`)),
    )
    expect(json.json.map(({ path, people, rules }) => [path[0], path[1], people, rules[0].id])).toEqual([
      ['bank/portal', 'bank/orders', { issuer: 'corp', in: [['treasury']], notIn: ['leavers'] }, 'allow.orders'],
      ['bank/portal', 'bank/refunds', { issuer: 'corp', in: [['signers']], notIn: ['leavers'] }, 'allow.refunds'],
    ])
    expect(text.stdout).toMatch(/IN MID-CHAIN.*PEOPLE\nbank\/orders .* treasury and not leavers\n/)
    expect(csv.stdout).toMatch(/,path,people\n.*,treasury and not leavers\n.*,signers and not leavers\n$/)
  })

  test('name under the table each require that asks for other people at some inputs', async () => {
    const note = /\n {2}bank\/pay\/run: amount above 100 needs a person in signers, by require\.large \(.*\)\n$/
    for (const command of ['who-can bank/pay', 'reach bank/portal']) expect((await ask(command)).stdout).toMatch(note)
    expect((await ask('who-can bank/orders')).stdout).not.toContain('require.large')
  })

  test('--people asks for one person', async () => {
    expect((await ask('who-can bank/pay --people treasury --json')).json.map(({ path }) => path[1])).toEqual([
      'bank/orders',
    ])
    expect((await ask('who-can bank/pay --people treasury,leavers')).stdout).toContain(
      'Nobody can reach bank/pay for a person in treasury and leavers.',
    )
    expect((await ask('reach bank/refunds --people signers --json')).json).toMatchObject([{ target: 'bank/pay/run' }])
    expect(await ask('reach bank/portal --people tresury')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('treasury'),
    })
  })

  test('a restart drops the person, and one with forPeople may bring another', async () => {
    const open = all(restarting, set('allow.orders.people', undefined))
    const dropped = await ask('who-can bank/pay --people leavers --json', open)
    expect(dropped.json).toMatchObject([{ caller: 'bank/portal', restarts: [2] }])
    const brought = await ask(
      'reach bank/batch --json',
      all(restarting, set('agents.bank/orders.identity', forPeople('orders').identity)),
    )
    expect(brought.json.find(({ target }) => target === 'bank/pay/run')).toMatchObject({
      restarts: [2],
      people: { in: [['treasury']] },
    })
  })

  const desks = (count) => (policy) => {
    for (let at = 0; at < count; at++) {
      policy.people[`desk${at}`] = group(`desk${at}`)
      policy.agents[`bank/desk${at}`] = relay(`desk${at}`)
      policy.allow[`desk${at}`] = { from: 'bank/portal', to: `bank/desk${at}`, people: `desk${at}` }
      policy.allow[`pay${at}`] = { from: `bank/desk${at}`, to: 'bank/pay' }
    }
  }

  test('dozens of ways are told apart, and more are merged into one that says so', async () => {
    expect((await ask('who-can bank/pay --json', desks(40))).json).toHaveLength(42)
    const { json } = await ask('who-can bank/pay --json', desks(80))
    expect(json.at(-1).people).toEqual({ issuer: 'corp', in: [], notIn: ['leavers'], atMost: true })
    expect((await ask('who-can bank/pay --people desk79 --json', desks(80))).json).toMatchObject([
      { people: { in: [['desk79']] } },
    ])
    expect((await diff(desks(80), all(desks(80), set('allow.desk79.people', ['desk79', 'signers'])))).code).toBe(1)
  })
})

describe.concurrent('check', () => {
  const never = set('never.gone', { from: '*', reaches: 'bank/pay', people: 'leavers' })

  test('breaks a never that someone in two sets would, and proves one that nobody can', async () => {
    const { json } = await ask('check --json', never)
    expect(json.problems).toMatchObject([
      { message: expect.stringMatching(/asked by leavers and treasury$/), fix: expect.stringContaining('use a deny') },
    ])
    expect((await ask('check --json', all(never, set('allow.orders.people', 'signers')))).json.never).toEqual({
      proved: 1,
      broken: 0,
    })
  })

  test('lints sets and rules that are of no use', async () => {
    const lintsOf = async (edit) =>
      (await ask('check --json', edit)).json.lints.flatMap(({ lint, message }) =>
        lint === 'untested' ? [] : `${lint}: ${message}`,
      )
    expect(await lintsOf()).toEqual([])
    const useless = all(
      set('people.spare', group('spare')),
      set('people.guests', { issuer: 'partner', subjects: ['u-1'] }),
      set('allow.batch', { from: 'bank/batch', to: 'bank/pay', people: 'treasury' }),
      set('allow.again', { from: 'bank/portal', to: 'bank/orders', people: 'treasury' }),
      set('deny.guests', { from: '*', to: 'bank/orders', people: 'guests' }),
      set('require.large.people', 'guests'),
    )
    expect((await lintsOf(useless)).sort()).toEqual([
      'no-person: a ban on guests may stop nobody, as no agent names the issuer "partner"',
      'no-person: no chain that allow.batch matches can have a person in treasury',
      'no-person: no chain that deny.guests matches can have a person in guests',
      'no-person: no chain that require.large matches can have a person in guests',
      'redundant: allow.front already covers allow.again',
      'unused: no rule names the set spare',
    ])
    const oneOfTwo = all(
      set('people.gone', { issuer: 'crop', subjects: ['u-1'] }),
      set('deny.left.people', ['leavers', 'gone']),
    )
    expect(await lintsOf(oneOfTwo)).toEqual([expect.stringMatching(/a ban on gone may stop nobody.*"crop"/)])
  })
})

describe.concurrent('diff', () => {
  test('names those whom a widened set lets in', async () => {
    const { stdout, code } = await diff(undefined, set('people.signers', listed('u-1', 'u-2', 'u-3')), 'text')
    expect(code).toBe(1)
    expect(stdout).toMatch(
      /Access gained \(1\)\n\n.*PEOPLE\nbank\/portal .* new signers and not leavers and not old signers and not treasury\n/,
    )
    expect(stdout).toMatch(/people\.signers +members +u-1, u-2 at corp +u-1, u-2, u-3 at corp +yes/)
    expect(stdout).toMatch(/require +amount .* signers \(old signers\) +amount .* signers \(new signers\) +yes/)
  })

  test('names those whom a narrowed set shuts out', async () => {
    const { stdout, code } = await diff(undefined, set('people.signers', listed('u-1')), 'text')
    expect(stdout).toMatch(/Access lost \(1\)\n\n.*\n.* old signers and not leavers and not new signers and not/)
    expect(code).toBe(0)
  })

  const guard = (people) => set('never.guard', { from: 'bank/batch', reaches: 'bank/pay', people })
  const desktops = set('agents.bank/desktops', forPeople('*'))
  test.each([
    ['a claim less', set('people.treasury.claims.senior', true), undefined],
    ['a narrowed set of a deny', undefined, set('people.leavers', listed('u-8'))],
    ['an allow without people', undefined, set('allow.orders.people', undefined)],
    ['a deny with people', set('deny.left.people', undefined), undefined],
    ['a require for more people', undefined, set('require.large.people', ['signers', 'treasury'])],
    [
      'a require without people',
      set('require.large.scopes', ['big']),
      all(set('require.large.scopes', ['big']), set('require.large.people', undefined)),
    ],
    ['a never with people', guard(undefined), guard('leavers')],
    ['a never for fewer people', guard(['leavers', 'signers']), guard('leavers')],
    ['a count for each caller', undefined, set('rateLimits.fair.per', 'caller')],
    ['a new agent for any client', undefined, desktops],
  ])('%s is a gain, and its undoing is none', async (_, before, after) => {
    const [forth, back] = await Promise.all([diff(before, after), diff(after, before)])
    expect([forth.json.gains, back.json.gains]).toEqual([true, false])
  })

  test.each([
    ['forPeople', set('agents.bank/portal.identity.oauth.forPeople', false), undefined],
    ['any client', undefined, set('agents.bank/portal.identity.oauth.client', '*')],
    ['a count for each person', undefined, set('rateLimits.fair.per', 'person')],
    ['a client that is left to "*"', all(desktops, set('agents.bank/kiosk', forPeople('kiosk'))), desktops],
  ])('%s is a gain', async (_, before, after) => {
    expect((await diff(before, after)).code).toBe(1)
  })

  // The gateway holds a ban by every entry for a provider, and the policy does not say which those are.
  const second = all(set('agents.bank/portal', forPeople('portal', 'second')), set('allow.orders.people', undefined))
  const machine = (claims) => set('agents.bank/batch.identity', { oauth: { issuer: 'corp', client: 'portal', claims } })
  const renamedTo = (members) => all(set('people.gone', members), set('deny.left.people', 'gone'))
  test.each([
    ['a ban that is removed, by a second entry', second, all(second, set('deny.left', undefined))],
    ['a ban that ends, by a second entry', second, all(second, set('deny.left.until', '2099-01-01'))],
    ['a ban on fewer people, by a second entry', second, all(second, renamedTo(listed('u-8')))],
    ['a sub that a machine newly lists', machine({}), machine({ sub: 'u-1' })],
    ['a sub that is left to people', machine({ sub: 'svc' }), set('agents.bank/batch.identity', undefined)],
  ])('%s is a gain', async (_, before, after) => {
    expect((await diff(before, after)).json.gains).toBe(true)
  })

  test('a ban on more people is no gain by a second entry', async () => {
    expect((await diff(second, all(second, renamedTo(listed('u-7', 'u-8', 'u-9'))))).json.gains).toBe(false)
  })

  test('a renamed set gains and loses nothing', async () => {
    const renamed = all(
      set('people.treasury', undefined),
      set('people.money', group('treasury')),
      set('allow.orders.people', 'money'),
    )
    expect((await diff(undefined, renamed, 'text')).stdout).toBe('No change in access.\n')
  })
})
