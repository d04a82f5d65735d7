import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { createKeyFile, parseKeyFile } from '../../dist/chain/key-file.js'
import { KeySet } from '../../dist/chain/key-set.js'
import { chainFacts, nextTicket, openTicket, sealTicket } from '../../dist/chain/ticket.js'
import { decide } from '../../dist/policy/decide.js'
import { NOW, policyOf, scratch, verdict } from './support.js'

const { folder } = scratch()
const until = new Date(NOW + 1000).toISOString()
const LATE = { now: NOW + 1000 }
const starter = (more) => ({ startsChains: true, ...more })
const policy = policyOf({
  limits: { maxCallsPerChain: 5, chainLifetime: '10s' },
  agents: {
    'a/app': starter({ scopes: ['own'], webhooks: ['https://hooks.test/in'] }),
    'a/user': starter({ identity: { oauth: { issuer: 'idp', client: 'user' } } }),
    'a/idle': {},
    'a/barred': starter(),
    'b/guest': starter(),
    'c/far': starter(),
    'a/mid': { skills: { relay: { mayCall: ['a/desk/read', 'a/tools', 'b/shop'] }, stay: { chainLifetime: '1m' } } },
    'a/desk': {
      dispatch: 'by-skill',
      skills: { shut: {}, read: {}, pay: { scopes: ['own'], inputs: { sum: 'number', rush: 'boolean' } }, wipe: {} },
    },
    'a/vault': { dispatch: 'by-skill', skills: { shut: {}, burn: {}, open: { scopes: ['key'] } } },
    'a/bare': {},
    'a/front': { public: true },
    'a/lobby': { public: true, dispatch: 'by-skill' },
    'b/shop': { skills: { buy: {} } },
    'b/stall': { public: true, skills: { buy: {} } },
  },
  mcpServers: { 'a/tools': { tools: { find: {} } } },
  allow: {
    home: { from: 'a/*', to: ['a/mid', 'a/desk/read', 'a/desk/pay', 'a/desk/wipe', 'a/tools', 'a/bare'] },
    vault: { from: 'a/*', to: ['a/vault/burn', 'a/vault/open'] },
    abroad: { from: 'a/*', to: 'b/shop', crossTenant: true, until },
    inland: { from: 'b/*', to: 'a/desk' },
    behalf: { from: 'a/mid', to: 'a/tools', for: ['b'] },
  },
  require: {
    big: { to: 'a/desk/pay', when: { sum: { above: 100 } }, scopes: ['own', 'big'] },
    rush: { to: 'a/desk/pay', when: { sum: { above: 10 }, rush: { oneOf: [true] } }, scopes: ['rush'] },
    small: { to: 'a/desk/pay', when: { sum: { below: 1 } }, scopes: ['small'] },
  },
  deny: { barred: { from: 'a/barred', to: '*', until, why: 'Leaked' }, wipe: { from: '*', to: 'a/desk/wipe' } },
  never: { burn: { from: '*', reaches: 'a/vault/burn' } },
})

const judge = (facts) =>
  decide(policy, {
    ...{ now: NOW, intent: 'work', caller: 'a/app', scopes: [], chain: { ticket: 'none', hops: 0 } },
    ...{ target: 'a/desk', skill: 'read', ...facts },
  })
const via = (chain, facts) => ({
  caller: 'a/mid',
  chain: { ticket: 'live', hops: 1, upstream: ['a/app'], serving: ['relay'], calls: 0, ...chain },
  ...facts,
})
const pay = (sum, rush, facts) => ({ skill: 'pay', inputs: { sum, rush }, ...facts })
const user = (...scopes) => ({ caller: 'a/user', scopes })
const tool = { target: 'a/tools', skill: 'find' }
const shop = { target: 'b/shop', skill: undefined }
const each = (intent, target = 'a/desk') => ({ intent, target, skill: undefined })

test.each([
  ['a granted skill', {}, 'ok'],
  ['an unknown caller', { caller: 'a/ghost' }, 'unknown_caller: the policy has no such agent'],
  ['a server as caller', { caller: 'a/tools' }, 'unknown_caller'],
  ['an unknown target', { target: 'a/ghost' }, 'not_found: the policy has no such target'],
  ['a private target without skills', { target: 'a/bare' }, 'not_found: the target is private'],
  ['a public target without skills', each('work', 'a/front'), 'not_allowed: the policy lists no skills for a/front'],
  ['a list of a target without skills', each('list', 'a/front'), 'not_allowed'],
  ['a list of a by-skill target without skills', each('list', 'a/lobby'), 'not_allowed'],
  ['an unknown skill', { skill: 'nope' }, /^not_allowed: .*nope/],
  ['an unknown skill of a free-text agent', { target: 'a/mid', skill: 'nope' }, 'not_allowed'],
  ['a skill without a rule', { skill: 'shut' }, /^not_allowed: no rule lets a.app call a.desk.shut$/],
  ['a rule across tenants', shop, 'ok'],
  ['that rule at the moment it ends', { ...shop, ...LATE }, 'not_found'],
  ['a rule that does not cross tenants', { caller: 'b/guest' }, 'not_found'],
  ['a public target of another tenant', each('work', 'b/stall'), /^not_allowed.* across tenants$/],
  ['a denied caller', { caller: 'a/barred' }, 'denied deny.barred: Leaked'],
  ['that caller at the moment the ban ends', { caller: 'a/barred', ...LATE }, 'ok'],
  ['a denied caller further up', via({ upstream: ['a/barred'] }), 'denied'],
  ['a denied caller in the middle of a chain', via({ upstream: ['a/app', 'a/barred'] }), 'denied'],
  ['a card for a denied caller', { caller: 'a/barred', ...each('card') }, 'denied'],
  ['a denied skill', { skill: 'wipe' }, 'denied deny.wipe'],
  ['a never rule', { target: 'a/vault', skill: 'burn' }, 'denied never.burn'],
  ['a foreign task, whatever its skill', { skill: 'wipe', foreignTask: true }, 'task_not_found: the task'],
  ['a foreign task for a denied caller', { caller: 'a/barred', foreignTask: true }, 'denied'],
  ['a delegated call', via(), 'ok'],
  ['a call without its ticket', { caller: 'a/mid' }, 'chain_required: a/mid sent no ticket'],
  ['a preview for an agent that serves nothing', { caller: 'a/idle', ...each('preview') }, 'chain_required'],
  ['a forged ticket', { chain: { ticket: 'invalid' } }, 'chain_invalid: the ticket is forged'],
  ['a card with a forged ticket', { chain: { ticket: 'invalid' }, ...each('card') }, 'chain_invalid'],
  ['work with an expired ticket', via({ ticket: 'expired' }), 'chain_invalid: the ticket has expired'],
  ['polling with an expired ticket', via({ ticket: 'expired' }, { intent: 'observe' }), 'ok'],
  ['the last hop', via({ hops: 2 }), 'ok'],
  ['one hop more', via({ hops: 3 }), 'chain_too_deep: this is hop 4'],
  ['a tool call from the last hop', via({ hops: 3 }, tool), 'ok'],
  ['a second visit', via({ upstream: ['a/desk'] }), 'chain_loop: this is visit 2'],
  ['the last call of the budget', via({ calls: 4 }), 'ok'],
  ['one call more', via({ calls: 5 }), 'chain_budget: maxCallsPerChain is 5'],
  ['polling past the budget', via({ calls: 5 }, { intent: 'observe' }), 'ok'],
  ['a call outside mayCall', via({ serving: ['stay'] }), 'not_delegable: mayCall of stay lacks a/desk/read'],
  ['a served skill that has been removed', via({ serving: ['gone'] }), 'not_delegable'],
  ['one served skill of several that may call', via({ serving: ['stay', 'relay'] }), 'ok'],
  ['a chain starter that holds a ticket', via({ upstream: ['a/user'] }, { caller: 'a/app' }), 'not_delegable'],
  ['a call for an unlisted tenant', via({ upstream: ['b/guest'] }), /^not_allowed.* for b$/],
  ['a call for a listed tenant', via({ upstream: ['b/guest'] }, tool), 'ok'],
  ['a call for an agent that has been removed', via({ upstream: ['b/gone'] }, tool), 'ok'],
  ['a call for a listed and an unlisted tenant', via({ upstream: ['b/guest', 'c/far'] }, tool), 'not_allowed'],
  ["a call for the target's own tenant", via({ upstream: ['b/guest'] }, shop), 'ok'],
  ['a missing input', pay(5), /^bad_input.*rush/],
  ['an input of the wrong type', pay('5', false), /^bad_input.*sum/],
  ['no inputs', { skill: 'pay' }, 'bad_input'],
  ['polling, which has no inputs or requirements', { skill: 'pay', intent: 'observe' }, 'ok'],
  ['scopes from the policy', pay(5, true), 'ok'],
  ['scopes from a token', pay(5, true, user('own')), 'ok'],
  ['a token without the scope', pay(5, true, user()), 'missing_scope insufficient_scope: Missing scope: own.'],
  ['scopes of a token that is not in the identity', pay(500, false, { scopes: ['big'] }), 'missing_scope'],
  ['two unmet requirements', pay(500, true), 'missing_scope require.big: Missing scope: big rush.'],
  ['a met and an unmet requirement', pay(500, true, user('own', 'big')), 'missing_scope require.rush'],
  ['a listed webhook', { webhook: 'https://hooks.test/in/1' }, 'ok'],
  ['another webhook', { webhook: 'https://hooks.test/out' }, 'webhook_refused: the URL'],
  ['a list, for the reason closest to an allow', each('list', 'a/vault'), 'missing_scope'],
  ['a list that no rule allows', each('list', 'b/stall'), 'not_allowed'],
])('decides %s', (_, facts, expected) => {
  expect(verdict(judge(facts))).toMatch(expected === 'ok' ? /^ok$/ : expected)
})

test.each([
  ['a named skill', {}, ['read allow.home']],
  ['every skill of a free-text agent', { target: 'a/mid', skill: 'stay' }, ['relay allow.home', 'stay allow.home']],
  ['the usable skills in a list', each('list'), ['read allow.home', 'pay allow.home']],
  ['all skills of a free-text agent in a list', each('list', 'a/mid'), ['relay allow.home', 'stay allow.home']],
  ['what may be delegated in a preview', { caller: 'a/mid', ...each('preview') }, ['read allow.home']],
  ['nothing on the card of a closed agent', each('card', 'b/stall'), []],
])('a permit holds %s', (_, facts, expected) => {
  const { skills, rules } = judge(facts)
  expect(skills.map(({ id }, at) => `${id} ${rules[at].id}`)).toEqual(expected)
})

const held = (expiresAt) => ({
  ...{
    chainId: 'first',
    store: 'here',
    origin: { agent: 'a/app' },
    links: [{ agent: 'a/mid', skill: 'relay', work: ['w'] }],
  },
  ...{ expiresAt, budget: { id: 'w', endsAt: NOW + 99_000 } },
})
const after = (facts, before, store = 'here') =>
  nextTicket(policy, judge(facts), {
    caller: { agent: 'a/app' },
    held: before,
    store,
    chainId: before?.chainId ?? 'new',
  })

test.each([
  ["the policy's lifetime", {}, undefined, NOW + 10_000],
  ["its skills' longest lifetime", each('work', 'a/mid'), undefined, NOW + 60_000],
  ['what is left of the ticket before it', via(), held(NOW + 50_000), NOW + 50_000],
  ['no longer than the ticket before it', each('work', 'a/mid'), held(NOW + 5), NOW + 5],
  ['no time, when it only polls', { intent: 'observe' }, undefined, 0],
])('a ticket lasts for %s', (_, facts, before, expiresAt) => {
  expect(after(facts, before)).toMatchObject({ expiresAt, budget: before?.budget ?? { endsAt: expiresAt } })
})

test('a ticket carries the chain on, and is expired from the moment it ends', () => {
  const ticket = after(via(), held(NOW + 1))
  const facts = { hops: 2, upstream: ['a/app', 'a/mid'], serving: ['read'], calls: 0, links: ['relay', 'read'] }
  expect(ticket.chainId).toBe('first')
  expect(chainFacts(ticket, NOW)).toEqual({ ticket: 'live', ...facts })
  expect(chainFacts(ticket, NOW + 1)).toEqual({ ticket: 'expired', ...facts })
})

test('a ticket names its store only while the whole chain has had that one', () => {
  const elsewhere = after(via(), held(NOW), 'there')
  expect([after({}).store, after(via(), held(NOW)).store]).toEqual(['here', 'here'])
  expect([elsewhere.store, after(via(), elsewhere).store]).toEqual([undefined, undefined])
})

test('a ticket opens for its holder alone', async () => {
  const name = join(folder, 'keys.json')
  await createKeyFile(name)
  const keys = new KeySet(parseKeyFile({ name, bytes: readFileSync(name) }))
  const sealed = sealTicket(keys, 'a/mid', held(NOW), NOW)
  expect(openTicket(keys, 'a/mid', sealed)).toEqual(held(NOW))
  expect(openTicket(keys, 'a/desk', sealed)).toBeUndefined()
})
