// Traffic is drawn at random and recorded under one policy. Another is then replayed, with and without the keys.
import { createHash } from 'node:crypto'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Replay } from '../../dist/analysis/replay.js'
import { compileOrThrow } from '../../dist/policy/compile.js'
import { decide } from '../../dist/policy/decide.js'
import { effectsOf } from '../../dist/policy/effects.js'
import { digestText, withTexts } from '../../dist/policy/inputs.js'
import { runsOf } from '../support/thoroughness.js'

const [PORTAL, ORDERS, OFFICE] = ['shop/portal', 'shop/orders', 'shop/office']
const [PLACE, PAY, READ, MAIL] = [`${ORDERS}/place`, ...['pay', 'read', 'mail'].map((tool) => `${OFFICE}/${tool}`)]
const NOW = Date.parse('2027-01-01T00:00:00Z')
const inputs = { amount: 'number', customer: 'string' }

const hideText = (chain, digest) => `hmac:k:${createHash('sha256').update(`${chain} ${digest}`).digest('base64url')}`
const KEYS = { named: () => ({ hideText }) }

function policyOf({ rules = [], max = 1000, window, budget = 100, ban, mail = {} }) {
  const identity = (name) => ({ spiffe: `spiffe://example.test/${name}` })
  const document = {
    version: 1,
    tenants: ['shop'],
    limits: { maxCallsPerChain: budget },
    agents: {
      [PORTAL]: { identity: identity(PORTAL), startsChains: true },
      [ORDERS]: { identity: identity(ORDERS), dispatch: 'by-skill', skills: { place: { inputs, mayCall: [OFFICE] } } },
    },
    mcpServers: { [OFFICE]: { tools: { pay: { inputs }, read: { inputs, marks: ['secret'] }, mail } } },
    allow: Object.fromEntries([PLACE, PAY, READ, MAIL].map((to, at) => [`g${at}`, { from: at ? ORDERS : PORTAL, to }])),
    deny: ban ? { leak: { from: ORDERS, to: MAIL, after: ['secret'], ...ban } } : {},
    require: Object.fromEntries(rules.map((rule, at) => [`r${at}`, { ...rule, scopes: ['vip'] }])),
    totals: { paid: { to: mail.inputs ? [PAY, MAIL] : PAY, sum: 'amount', max, ...(window ?? { per: 'chain' }) } },
  }
  return compileOrThrow([{ name: 'policy.json', bytes: Buffer.from(JSON.stringify(document)) }])
}

/** The log of a gateway that keeps one budget and one sum for each chain. */
function logOf(policy, calls) {
  const chains = new Map()
  return calls.flatMap(({ chain: chainId, to, amount, customer }, at) => {
    const isFirst = to === PLACE || !chains.has(chainId)
    const state = chains.get(chainId) ?? { calls: 0, spent: 0, marks: [] }
    const [, target, skill] = /(.*)\/(.*)/.exec(isFirst ? PLACE : to)
    const ticket = {
      ticket: 'live',
      hops: 1,
      upstream: [PORTAL],
      serving: ['place'],
      links: ['place'],
      calls: state.calls,
    }
    const call = { caller: isFirst ? PORTAL : ORDERS, target, skill }
    const facts = {
      intent: 'work',
      scopes: [],
      chain: isFirst ? { ticket: 'none', hops: 0 } : ticket,
      inputs: skill === 'mail' ? undefined : { amount, customer: digestText(customer) },
      marks: state.marks,
      spent: { 'totals.paid': String(state.spent) },
    }
    const whole = { ...facts, ...call, now: NOW + at }
    const { reason = null, fields = {} } = decide(policy, whole)
    const effects = effectsOf(policy, whole)
    const record = {
      ...{ time: new Date(whole.now).toISOString(), id: String(at), chainId, policy: policy.hash, ...call, ...effects },
      ...{ decision: reason ? 'deny' : 'allow', reason, rule: fields.rule, detail: fields.detail ?? fields.message },
      // Each call is then listed by itself.
      operation: String(at),
      task: isFirst && chains.has(chainId) ? 'task' : undefined,
      facts: withTexts(facts, (digest) => hideText(chainId, digest)),
    }
    if (!reason) {
      const spent = state.spent + (skill === 'pay' ? amount : 0)
      chains.set(chainId, { calls: isFirst ? 0 : state.calls + 1, spent, marks: effects?.sets ?? state.marks })
    }
    return record
  })
}

function replayed(policy, log, keys) {
  const replay = new Replay(policy, keys)
  for (const record of log) replay.add(JSON.stringify(record))
  const changes = new Map(replay.changes.map(({ operation, after }) => [operation, after]))
  return { replay, outcomes: log.map(({ operation, reason }) => changes.get(operation) ?? reason ?? 'allow') }
}

const customer = fc.constantFrom('a', 'b', 'c')
const rule = fc
  .tuple(fc.constantFrom(PLACE, PAY, READ), fc.constantFrom('oneOf', 'notOneOf'), customer, fc.constantFrom(0, 20))
  .map(([to, test, text, above]) => ({ to, when: { customer: { [test]: [text] }, amount: { above } } }))
const settings = (more) =>
  fc.record({
    rules: fc.array(rule, { maxLength: 3 }),
    max: fc.constantFrom(40, 60, 1000),
    budget: fc.constantFrom(2, 4, 100),
    ban: fc.constantFrom(undefined, {}),
    ...more,
  })
const candidates = settings({
  window: fc.constantFrom(undefined, { per: 'caller', every: '1h' }),
  ban: fc.constantFrom(undefined, {}, { within: '1h' }),
})
const call = fc.record({
  chain: fc.constantFrom('one', 'two'),
  to: fc.constantFrom(PAY, PAY, PAY, READ, READ, MAIL, MAIL, PLACE),
  amount: fc.constantFrom(15, 30),
  customer,
})

test('without keys, replay gives the answer that it gives with them, or says that it cannot tell', () => {
  const hidden = new Set()
  let sure = 0
  const traffic = fc.array(call, { minLength: 8, maxLength: 16 })
  const property = fc.property(settings(), candidates, traffic, (live, next, calls) => {
    const [log, candidate] = [logOf(policyOf(live), calls), policyOf(next)]
    const [blind, keyed] = [replayed(candidate, log), replayed(candidate, log, KEYS)]
    expect(keyed.outcomes).not.toContain('cannot_tell')
    const doubt = blind.outcomes.indexOf('cannot_tell')
    for (const [at, outcome] of blind.outcomes.entries()) {
      if (outcome === 'cannot_tell') hidden.add(keyed.outcomes[at])
      else expect(outcome, `call ${at}`).toBe(keyed.outcomes[at])
      if (doubt >= 0 && at > doubt && outcome !== 'cannot_tell') sure++
    }
    for (const grant of blind.replay.unusedGrants) expect(keyed.replay.unusedGrants).toContain(grant)
  })
  fc.assert(property, { seed: 18, numRuns: runsOf(500) })
  expect([...hidden].sort()).toEqual(['allow', 'chain_budget', 'denied', 'missing_scope', 'over_total'])
  expect(sure).toBeGreaterThan(100)
})

test('a call whose amount is not in the log leaves the rest of its total unknown', () => {
  const calls = [PLACE, PAY, MAIL, PAY, READ].map((to) => ({ chain: 'one', to, amount: 15, customer: 'a' }))
  const { replay, outcomes } = replayed(policyOf({ max: 40, mail: { inputs } }), logOf(policyOf({}), calls), KEYS)
  expect(outcomes).toEqual(['allow', 'allow', 'cannot_tell', 'cannot_tell', 'allow'])
  expect(replay).toMatchObject({ needKeys: 0, dependent: 1, unusedGrants: [] })
})
