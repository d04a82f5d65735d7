import { expect, test } from 'vitest'
import { LastGood } from '../../dist/policy/fallback.js'
import { policyOrDenies } from '../../dist/policy/load.js'
import { readableDenies } from '../../dist/policy/readable-denies.js'
import { outcome, policyWith, sourcesWith } from './tenants.js'

const OLD = { 'old.yaml': 'deny: { old: { from: bank/teller, to: bank/pay/ask } }' }
const good = policyWith(OLD)
const RULE = '{ from: shop/front, to: bank/pay }'
const STOP = `deny:\n  stop: ${RULE}\n`

const fallback = (files, lastGood = new LastGood(good)) =>
  lastGood.with(policyOrDenies(sourcesWith({ ...OLD, 'typo.yaml': 'alow: {}', ...files })).readable)
const front = (policy) => outcome(policy, 'shop/front bank/pay/ask')

test.each([
  ['in a sound file', STOP, 2],
  ['beside an unknown key', `alow: {}\n${STOP}`, 3],
  ['after a syntax error', `allow:\n  a: [\n${STOP}`, 4],
  [
    'beside a rule that cannot be parsed',
    `deny:\n  a: { from: *, to: * }\n  stop:\n    from: shop/front\n    to: bank/pay\n`,
    3,
  ],
  ['under a repeated section', `${STOP}deny: {}\n`, 2],
  ['under a repeated name', `${STOP}  stop: {}\n`, 2],
  ['in a second document', `version: 1\n---\n${STOP}`, 4],
  ['in a Markdown fence', `\`\`\`yaml\n${STOP}\`\`\``, 3],
  ['with a date that cannot be read', STOP.replace(' }', ', until: 03/04/2099 }'), 2],
  ['with an unknown key', STOP.replace(' }', ', wyh: Leak }'), 2],
  ['with one unknown name', STOP.replace('shop/front', '[shop/new, shop/front]'), 2],
  ['with a colon in its why', 'deny:\n  stop:\n    why: Incident 42: key\n    from: shop/front\n    to: bank/pay\n', 2],
  ['with a colon in its why, in braces', STOP.replace(' }', ', why: Incident 42: key }'), 2],
  ['with a group in a damaged file', `groups: { g: shop/* }\n${STOP.replace('shop/front', 'group:g')}a: [`, 3],
  ['with a new group', `groups: { g: shop/* }\n${STOP.replace('shop/front', 'group:g')}`, 3],
])('a deny is added %s', (_, text, line) => {
  const policy = fallback({ 'stop.yaml': text })
  expect(front(policy)).toBe('denied')
  expect(policy.fallback).toMatchObject({ lastGood: good.hash, added: [{ id: 'deny.stop', file: 'stop.yaml', line }] })
  expect(policy.hash).not.toBe(good.hash)
})

const EVERYONE = 'deny: { stop: { from: "*", to: "*" } }'

test.each([
  ['names only what is new', 'stop.yaml', STOP.replace('shop/front', 'shop/new'), /"shop\/new" matches nothing/],
  ['has no target', 'stop.yaml', 'deny: { stop: { from: "*" } }', /needs from and to/],
  ['leaves its tenant file', 'guest.tenant.yaml', STOP, /outside that tenant/],
  [
    'leaves it through a group',
    'guest.tenant.yaml',
    `groups: { g: "*" }\n${EVERYONE.replace('"*"', 'group:g')}`,
    /outside/,
  ],
  ['leaves a misplaced one', 'team/guest.tenant.yaml.txt', EVERYONE, /outside that tenant/],
  ['leaves one that claims to be another', 'guest.tenant.yaml', `tenant: bank\n${STOP}`, /outside that tenant/],
  ['leaves one that is yet to be renamed', 'guest.yaml', `tenant: guest\na: [\n${EVERYONE}`, /outside that tenant/],
])('a deny that %s is skipped', (_, name, text, why) => {
  const policy = fallback({ [name]: text })
  expect(policy.hash).toBe(good.hash)
  expect(policy.fallback.added).toEqual([])
  expect(policy.fallback.skipped).toContainEqual(
    expect.objectContaining({ id: 'deny.stop', why: expect.stringMatching(why) }),
  )
})

test('a group keeps its last good members, and a tenant cannot add to it', () => {
  const policy = fallback({
    'root.yaml': 'a: [',
    'guest.tenant.yaml': 'groups: { fronts: "*" }',
    'stop.yaml': STOP.replace('shop/front', 'group:fronts'),
  })
  expect(front(policy)).toBe('denied')
  expect(outcome(policy, 'guest/app bank/pay/ask')).toBe('allow')
})

test('an edited deny is added beside the old one, and nothing is granted', () => {
  const policy = fallback({
    'old.yaml': `deny: { old: ${RULE} }\nallow: { all: { from: "*", to: "*", crossTenant: true } }`,
  })
  expect(policy.fallback.added).toMatchObject([{ id: 'deny.old#2' }])
  expect(outcome(policy, 'bank/teller bank/pay/ask')).toBe('denied')
  expect(outcome(policy, 'bank/teller guest/desk')).toBe('not_found')
})

test('a deny stays while its file is half written, and leaves when it is withdrawn', () => {
  const lastGood = new LastGood(good)
  const texts = [STOP, STOP.slice(0, 20), 'deny:\n  stop:\n    from: shop/front\n', 'deny: {}', STOP.slice(0, 20)]
  expect(texts.map((text) => front(fallback({ 'stop.yaml': text }, lastGood)))).toEqual([
    'denied',
    'denied',
    'denied',
    'allow',
    'allow',
  ])
})

test.each([
  ['misspelt', STOP, STOP.replace('deny', 'denny')],
  ['in capitals', STOP, STOP.replace('deny', 'Deny')],
  ['cut short', STOP, 'den'],
  ['damaged twice', `${STOP}a: [`, STOP.slice(0, 20)],
])('a file that is %s withdraws nothing, and is reported', (_, first, second) => {
  const lastGood = new LastGood(good)
  fallback({ 'stop.yaml': first }, lastGood)
  const policy = fallback({ 'stop.yaml': second }, lastGood)
  expect(front(policy)).toBe('denied')
  expect(policy.fallback.skipped).toMatchObject([{ file: 'stop.yaml' }])
  expect(front(fallback({ 'stop.yaml': 'deny: {}' }, lastGood))).toBe('allow')
})

test.each(['latin1', 'utf16le'])('a deny is read from %s', (encoding) => {
  const bytes = Buffer.from(`${encoding === 'latin1' ? '' : '\ufeff'}# José\n${STOP}`, encoding)
  expect(readableDenies([{ name: 'a.yaml', bytes }])).toMatchObject({ denies: [{ name: 'stop' }], skipped: [] })
})

test('no file keeps the rules of another out', () => {
  expect(front(fallback({ 'a.yaml': 'tenant: { toString: 1 }', 'stop.yaml': STOP }))).toBe('denied')
  const sources = [{ name: 'a.yaml' }, { name: 'b.yaml', bytes: Buffer.from(STOP) }]
  expect(readableDenies(sources)).toMatchObject({ denies: [{ name: 'stop' }], skipped: [{ file: 'a.yaml' }] })
})

test('a repeated key is reported only if a rule is lost', () => {
  const other = 'stop: { from: guest/app, to: bank/pay }'
  for (const text of [`${STOP}  ${other}`, `${STOP}deny:\n  ${other}`])
    expect(fallback({ 'stop.yaml': text }).fallback).toMatchObject({ added: [{}, {}], skipped: [] })
  expect(fallback({ 'stop.yaml': `deny: { stop: ${RULE}, ${other} }` }).fallback.skipped).toHaveLength(1)
})
