import { createHash } from 'node:crypto'
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { digestText } from '../../dist/policy/inputs.js'
import { hopward } from '../support/cli.js'
import { OFFICE, ORDERS, shopPolicy, startShop } from '../support/totals-world.js'

const portal = { agent: 'retail/portal', subject: 'u-1' }
const PIN = '4821'
const [PLACE, LOOKUP] = [`${ORDERS}/place`, `${OFFICE}/customer`]
const when = (condition) => ({ to: PLACE, when: { customer: condition }, scopes: ['vip'] })
const sameCustomer = { to: LOOKUP, startedAt: PLACE, equal: { 'query.customer': 'first.customer' } }
const lookUp = (shop, { holder }, customer) => shop.tool(holder, 'customer', { query: { customer } })

/** The four-digit PINs whose plain SHA-256 begins anywhere in the text. */
function pinsIn(text) {
  const pins = Array.from({ length: 10_000 }, (_, pin) => String(pin).padStart(4, '0'))
  const spellings = (pin) => ['base64url', 'hex'].map((as) => createHash('sha256').update(pin).digest(as).slice(0, 16))
  return pins.filter((pin) => spellings(pin).some((spelling) => text.includes(spelling)))
}

async function rotate({ world }) {
  const [gateway] = world.gateways
  const reloads = () => gateway.metric('hopward_reloads_total', { what: 'keys' })
  const before = await reloads()
  const { code } = await hopward(['keys', 'rotate', '--file', world.path('keys.json'), '--after', '0s'])
  expect(code).toBe(0)
  await gateway.pollFiles()
  await expect.poll(reloads).toBeGreaterThan(before || 0)
}

/** `replay` and `explain` of the shop's log, under a policy with these rules. */
function workbench({ world }) {
  const run = async (rules, ...args) => {
    world.write('candidate.yaml', shopPolicy({ require: rules }))
    return JSON.parse((await hopward([...args, '--policies', world.path('candidate.yaml'), '--json'])).stdout)
  }
  const log = world.path('audit-0.jsonl')
  return {
    keys: ['--keys', world.path('keys.json')],
    changes: async (rules, ...more) =>
      (await run(rules, 'replay', log, ...more)).changes.map((one) => `${one.count} ${one.before} ${one.after}`).sort(),
    explain: async (rules, { decision }, ...more) =>
      (await run(rules, 'explain', '--decision', decision, '--audit', log, ...more)).outcome,
  }
}

test('no four-digit PIN can be found by guessing in the audit log, the store or an export', async () => {
  expect(pinsIn(digestText(PIN))).toEqual([PIN])
  const shop = await startShop(shopPolicy({ require: { sameCustomer, vip: when({ oneOf: ['1111', '2222'] }) } }))
  const { world } = shop
  const order = await shop.order(portal, 1, { customer: PIN })
  const calls = [
    order,
    await lookUp(shop, order, PIN),
    await lookUp(shop, order, '0007'),
    await shop.order(portal, 1, { customer: '0008', task: order.task }),
    await shop.order(portal, undefined, { task: order.task }),
    await shop.order(portal, 1, { customer: '1111' }),
    await shop.order(portal, 1, { customer: PIN }),
  ]
  expect(calls.map(({ outcome }) => outcome).join(' ')).toBe('allow allow not_matching allow allow missing_scope allow')
  const [first, again] = await Promise.all([order.record(), calls.at(-1).record()])
  expect(first.facts.inputs.customer).toMatch(/^hmac:/)
  // Otherwise whoever may call could send every PIN and compare.
  expect(again.facts.inputs.customer).not.toBe(first.facts.inputs.customer)

  await world.halt('SIGTERM')
  expect((await world.run('store', 'export', '--out', world.path('store.jsonl'))).code).toBe(0)
  for (const file of ['audit-0.jsonl', 'store.jsonl', 'data-0/owners.mdb']) {
    const text = readFileSync(world.path(file), 'latin1')
    expect(text).toContain('customer')
    expect(pinsIn(text.replaceAll('\0', '')), file).toEqual([])
  }
})

test('a record says no more of a listed text than its decision does', async () => {
  const rules = { pin: { ...when({ oneOf: [PIN] }), when: { customer: { oneOf: [PIN] }, amount: { above: 100 } } } }
  const shop = await startShop(shopPolicy({ require: rules }))
  const calls = [await shop.order(portal, 1, { customer: PIN }), await shop.order(portal, 1, { customer: '0007' })]
  const records = await Promise.all(calls.map((call) => call.record()))
  const [listed, other] = records.map(({ time, id, chainId, traceId, seq, prev, hash, ...rest }) =>
    JSON.stringify(rest).replace(/hmac:[^"]+/g, ''),
  )
  expect(listed).toBe(other)
  const { stdout } = await hopward([
    ...['explain', '--decision', calls[0].decision, '--audit', shop.world.path('audit-0.jsonl')],
    ...['--policies', shop.world.path('policy.yaml')],
  ])
  expect(stdout).toMatch(/: allow\n.*does not say whether the text of customer .* the same either way/s)

  // Were a guess hidden as the task's own chain hides it, the two digests could be compared.
  const guess = await shop.order({ ...portal, subject: 'u-2' }, 1, { customer: PIN, task: calls[0].task })
  expect(guess.outcome).toBe('task_not_found')
  expect(JSON.stringify(await guess.record())).not.toContain(records[0].facts.inputs.customer)
})

test('learn guesses no text: it needs the keys once the policy has changed', async () => {
  const observing = (oneOf) => {
    const policy = shopPolicy({ allow: {}, require: { vip: when({ oneOf }) } })
    policy.agents[ORDERS].unsafeObserve = true
    return policy
  }
  const shop = await startShop(observing(['a']))
  const { world } = shop
  await shop.order(portal, 1, { customer: 'b' })
  await (await shop.order(portal, 1, { customer: 'c' })).record()
  const learn = async (oneOf, out, ...more) => {
    world.write('candidate.yaml', observing(oneOf))
    const args = ['audit-0.jsonl', '--policies', 'candidate.yaml', '--out', out, ...more]
    return hopward(['learn', ...args], { cwd: world.path('.') })
  }
  const learned = async (...args) => JSON.parse((await learn(...args, '--json')).stdout)
  expect(await learned(['a'], 'same')).toMatchObject({ needKeys: 0, added: [{ calls: 2 }], uncovered: [] })
  expect(await learn(['b'], 'blind')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/Nothing was added\.\n.*Nothing is learned from 2 calls.*--keys/s),
  })
  expect(await learned(['b'], 'keyed', '--keys', 'keys.json')).toMatchObject({
    needKeys: 0,
    added: [{ calls: 1 }],
    uncovered: [{ calls: 1, why: expect.stringContaining('missing_scope') }],
  })
})

test('replay and explain judge recorded texts rightly, or say that they cannot tell', async () => {
  const own = { to: LOOKUP, equal: { 'query.customer': 'person.sub' } }
  const live = { own, vip: when({ oneOf: ['a', 'b'] }), known: when({ notOneOf: ['a', 'c', 'd', 'u-1'] }) }
  const shop = await startShop(shopPolicy({ require: live }))
  const calls = []
  for (const customer of ['a', 'c', 'd', 'x', 'u-1']) calls.push(await shop.order(portal, 1, { customer }))
  const [, c, d] = calls
  calls.push(await lookUp(shop, c, 'u-1'), await lookUp(shop, c, 'c'))
  const outcomes = calls.map(({ outcome }) => outcome)
  expect(outcomes.join(' ')).toBe('missing_scope allow allow missing_scope allow allow not_matching')
  await calls.at(-1).record()

  const { changes, explain, keys } = workbench(shop)
  expect(await changes(live)).toEqual([])
  const renamed = { own, one: live.known, other: when({ oneOf: ['b', 'a'] }) }
  expect(await changes(renamed)).toEqual(['2 allow cannot_tell', '2 missing_scope cannot_tell'])
  expect(await changes(renamed, ...keys)).toEqual([])
  for (const [at, call] of calls.entries()) expect(await explain(live, call)).toBe(outcomes[at])

  const longer = { ...live, vip: when({ oneOf: ['a', 'b', 'c'] }) }
  expect(await changes(longer)).toContain('2 allow cannot_tell')
  expect([await explain(longer, c), await explain(longer, d)]).toEqual(['cannot_tell', 'cannot_tell'])
  expect(await changes(longer, ...keys)).toEqual(['1 allow missing_scope'])
  expect([await explain(longer, c, ...keys), await explain(longer, d, ...keys)]).toEqual(['missing_scope', 'allow'])

  expect(await changes({ ...live, own: sameCustomer }, ...keys)).toEqual([
    '1 allow not_matching',
    '1 not_matching allow',
  ])
})

test('without keys, what rests on an unknown text is not stated as sure', async () => {
  const totals = { day: { to: PLACE, sum: 'amount', max: 40, per: 'person', every: '1h' } }
  const big = { ...when(), when: { customer: { notOneOf: ['a'] }, amount: { above: 20 } } }
  const shop = await startShop(shopPolicy())
  const { world } = shop
  const first = await shop.order(portal, 30, { customer: 'b' })
  await (await shop.order(portal, 15, { customer: 'z' })).record()
  const message = { time: new Date().toISOString(), level: 'warn', message: 'a send', decision: first.decision }
  world.write('own.jsonl', message)
  const run = (rules, ...args) => {
    world.write('candidate.yaml', shopPolicy(rules))
    return hopward([...args, '--policies', 'candidate.yaml'], { cwd: world.path('.') })
  }
  const candidate = { require: { big }, totals }
  const { code, stdout } = await run(candidate, 'replay', 'audit-0.jsonl', 'own.jsonl')
  expect(code).toBe(1)
  expect(stdout).toMatch(
    /^2 calls replayed: 0 would change, and for 2 the log cannot tell.*--keys.*1 call, the outcome depends/s,
  )
  expect(stdout).not.toMatch(/allow.start|could not be read/)
  expect((await run(candidate, 'replay', 'audit-0.jsonl', '--keys', 'keys.json')).stdout).toContain(
    'and 1 would change',
  )
  expect(await run(candidate, 'replay', 'own.jsonl')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('own messages'),
  })

  const changes = async (customer, ...more) => {
    const rules = { allow: {}, require: { vip: when({ oneOf: [customer] }) } }
    const args = ['explain', '--decision', first.decision, '--audit', 'audit-0.jsonl', '--json', ...more]
    return JSON.parse((await run(rules, ...args)).stdout).changes
  }
  const [grant, scope] = await changes('b', '--keys', 'keys.json')
  expect(scope).toContain('vip')
  expect(await changes('b')).toEqual([grant, `depending on the text of customer: ${scope}`])
  expect(await changes('other', '--keys', 'keys.json')).toEqual([grant])
})

test('chains, stored tasks and their records outlast a rotation of the keys', async () => {
  const live = { sameCustomer, known: when({ notOneOf: [PIN, 'other'] }) }
  const shop = await startShop(shopPolicy({ require: live }))
  const { world } = shop
  const order = await shop.order(portal, 1, { customer: PIN })
  const idle = await shop.order(portal, 1, { customer: PIN })
  const followUp = ({ task }) => shop.order(portal, undefined, { task })
  await rotate(shop)
  expect((await lookUp(shop, order, PIN)).outcome).toBe('allow')
  expect((await followUp(order)).outcome).toBe('allow')

  copyFileSync(world.path('keys.json'), world.path('older.json'))
  await world.halt('SIGTERM')
  const file = JSON.parse(readFileSync(world.path('keys.json')))
  writeFileSync(world.path('keys.json'), JSON.stringify({ ...file, keys: file.keys.slice(1) }))
  await world.serve()
  const resumed = await followUp(order)
  const calls = [resumed, await lookUp(shop, resumed, PIN), await lookUp(shop, resumed, 'other')]
  expect(calls.map(({ outcome }) => outcome)).toEqual(['allow', 'allow', 'not_matching'])
  await calls.at(-1).record()

  const { changes, explain, keys } = workbench(shop)
  const older = ['--keys', world.path('older.json')]
  expect(await changes({ renamed: sameCustomer, known: live.known }, ...older)).toEqual([])
  const shorter = { ...live, known: when({ notOneOf: [PIN] }) }
  expect(await explain(shorter, order, ...keys)).toBe('cannot_tell')
  expect(await explain(shorter, order, ...keys, ...older)).toBe('allow')
  const replay = (...args) =>
    hopward(['replay', 'audit-0.jsonl', '-p', 'candidate.yaml', ...args], { cwd: world.path('.') })
  expect((await replay(...keys)).stdout).toContain(`No --keys file has key "${file.keys[0].kid}"`)
  world.write(
    'jwks.json',
    JSON.stringify({ keys: file.keys.map(({ kid, signing: { d, ...key } }) => ({ kid, ...key })) }),
  )
  expect(await replay('--keys', 'jwks.json')).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/not its public JWKS\n$/),
  })
  expect(await replay('--keys', '.')).toMatchObject({ code: 2, stderr: expect.stringContaining('. is a folder') })

  // Its key was dropped before any follow-up.
  expect((await followUp(idle)).outcome).toBe('bad_input')
  expect((await shop.order(portal, 1, { customer: PIN, task: idle.task })).outcome).toBe('allow')
})
