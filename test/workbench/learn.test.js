import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { gzipSync } from 'node:zlib'
import { expect, test } from 'vitest'
import { parse } from 'yaml'
import { compileOrThrow } from '../../dist/policy/compile.js'
import { factsOf } from '../../dist/policy/described-call.js'
import { newFolder } from '../onboarding/support.js'
import { observedLine } from '../support/observed-log.js'

const POLICY = `# The shop
version: 1
tenants: [shop]
agents:
  shop/web: { identity: { spiffe: spiffe://corp.test/web }, startsChains: true }
  shop/cron: { identity: { spiffe: spiffe://corp.test/cron }, startsChains: true }
  shop/orders: # takes orders
    unsafeObserve: true
    dispatch: by-skill
    skills:
      place: # the busy one
      refund: {}
  shop/helper:
    skills: { ask: {}, tell: {} }
    unsafeObserve: true # until Friday
mcpServers:
  shop/db:
    unsafeObserve: true
    tools:
      read: {} # harmless
`
const ORDER = ['shop/web', 'shop/orders/place']

/** A folder with these policy files and the log of these calls: each a path, or a path with other facts. */
function observed(files, calls) {
  const folder = newFolder()
  const write = (name, text) => {
    mkdirSync(dirname(join(folder.cwd, name)), { recursive: true })
    writeFileSync(join(folder.cwd, name), text)
  }
  for (const [name, text] of Object.entries(files)) write(name, text)
  const policy = compileOrThrow(Object.entries(files).map(([name, text]) => ({ name, bytes: Buffer.from(text) })))
  const lines = calls.map((call) => {
    const { path, ...facts } = call.path ? call : { path: call }
    const described = factsOf(policy, { path, scopes: [] }, Date.now())
    if (path.length > 2) described.chain.links = path.slice(1, -1).map((step) => step.split('/')[2] ?? null)
    return observedLine(policy, { ...described, ...facts }) ?? expect.unreachable(`${path} is refused`)
  })
  write('audit.jsonl', lines.join('\n'))
  const learn = (...args) => folder.run('learn', 'audit.jsonl', '--out', 'new', ...args)
  return { ...folder, write, lines, learn }
}

async function expectSound({ run }) {
  expect((await run('check', 'new')).output).toContain('is valid')
  expect((await run('replay', 'audit.jsonl', '-p', 'new')).output).toContain('and 0 would change')
}

test('the copy gains what the calls lacked, with counts, and keeps its comments, BOM and line ends', async () => {
  const saved = (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`
  const calls = [
    ORDER,
    ORDER,
    [...ORDER, 'shop/db/write'],
    [...ORDER, 'shop/helper'],
    [...ORDER, 'shop/helper', 'shop/db/read'],
  ]
  const folder = observed({ 'policy.yaml': saved(POLICY) }, calls)
  const { code, stdout } = await folder.learn()
  expect(code, stdout).toBe(0)
  expect(stdout).toMatch(/^2 +allow.learned-web-to-orders +shop\/web → shop\/orders\/place$/m)
  expect(stdout).toMatch(/^1 +listed +shop\/db\/write$/m)
  expect(folder.text('policy.yaml')).toBe(saved(POLICY))
  const expected = POLICY.replaceAll('    unsafeObserve: true\n', '')
    .replace('unsafeObserve: true ', '')
    .replace('place:', 'place: { mayCall: [shop/db/write, shop/helper/ask, shop/helper/tell] }')
    .replace('ask: {}', 'ask: { mayCall: [shop/db/read] }')
  expect(folder.text('new/policy.yaml')).toBe(
    saved(`${expected}      write: {}

allow:
  learned-helper-to-db: { from: shop/helper, to: [shop/db/read] }
  learned-orders-to-db: { from: shop/orders, to: [shop/db/write] }
  learned-orders-to-helper: { from: shop/orders, to: [shop/helper/ask, shop/helper/tell] }
  learned-web-to-orders: { from: shop/web, to: [shop/orders/place] }
`),
  )
  await expectSound(folder)
})

test('in a folder, each line goes to the file of its subject, and an anchor shares none of them', async () => {
  const files = {
    'policies/root.json': JSON.stringify({ version: 1, mcpServers: { 'shop/db': { unsafeObserve: true } } }, null, 2),
    'policies/other.tenant.yaml': '# Nothing yet\nagents: {}\n',
    'policies/shop.tenant.yaml': `agents:
  shop/web: { identity: { spiffe: spiffe://corp.test/web }, startsChains: true }
  shop/orders: &agent
    unsafeObserve: &on true
    dispatch: by-skill
    skills:
      place: &skill
        mayCall:
          - shop/spare # rarely
      refund: *skill
  shop/twin:
    <<: *agent
    public: *on
  shop/spare: *agent
allow:
  learned-web-to-orders: { from: shop/web, to: shop/orders/refund }
`,
  }
  const twin = ['shop/web', 'shop/twin/refund']
  const folder = observed(files, [
    [...ORDER, 'shop/db/a'],
    [...twin, 'shop/db/prompt:b'],
  ])
  const { code, output } = await folder.learn()
  expect(code, output).toBe(0)
  expect(folder.text('new/other.tenant.yaml')).toBe(files['policies/other.tenant.yaml'])
  const root = JSON.parse(folder.text('new/root.json'))
  expect(root.mcpServers).toEqual({ 'shop/db': { tools: { a: {} }, prompts: { b: {} } } })
  const text = folder.text('new/shop.tenant.yaml')
  expect(text).toContain('- shop/spare # rarely\n          - shop/db/a\n')
  const { agents, allow } = parse(text, { merge: true })
  const [asIs, gained] = [{ mayCall: ['shop/spare'] }, (name) => ({ mayCall: ['shop/spare', name] })]
  expect(agents).toEqual({
    'shop/web': expect.anything(),
    'shop/orders': { dispatch: 'by-skill', skills: { place: gained('shop/db/a'), refund: asIs } },
    'shop/twin': { dispatch: 'by-skill', public: true, skills: { place: asIs, refund: gained('shop/db/prompt:b') } },
    'shop/spare': { dispatch: 'by-skill', skills: { place: asIs, refund: asIs } },
  })
  expect(Object.keys(allow)).toEqual(['learned-web-to-orders', 'learned-web-to-orders-2', 'learned-web-to-twin'])
  await expectSound(folder)
})

test('a new rule holds only for the people who were observed, unless told otherwise', async () => {
  const by = (subject) => ({ path: ORDER, person: { issuer: 'corp', subject, in: [], catalog: '' } })
  const folder = observed({ 'policy.yaml': POLICY }, [by('007'), by('u-2'), by('007')])
  expect((await folder.learn()).stdout).toContain('for learned-people (2)')
  const { people, allow } = folder.data('new/policy.yaml')
  expect(people).toEqual({ 'learned-people': { issuer: 'corp', subjects: ['007', 'u-2'] } })
  expect(allow['learned-web-to-orders'].people).toEqual(['learned-people'])
  await expectSound(folder)
  await folder.run('learn', 'audit.jsonl', '--out', 'all', '--any-person')
  expect(folder.data('all/policy.yaml').allow).toEqual({
    'learned-web-to-orders': { from: 'shop/web', to: [ORDER[1]] },
  })
})

test('with --any-person, someone whom the policy has since banned still stands apart', async () => {
  const by = (subject) => ({ path: ORDER, person: { issuer: 'corp', subject, in: [], catalog: '' } })
  const folder = observed({ 'policy.yaml': POLICY }, [by('left'), by('a'), by('b')])
  const ban =
    'people:\n  gone: { issuer: corp, subjects: [left] }\ndeny:\n  gone: { from: "*", to: "*", people: gone }\n'
  folder.write('policy.yaml', POLICY + ban)
  expect(JSON.parse((await folder.learn('--any-person', '--json')).stdout)).toMatchObject({
    added: [{ calls: 2 }],
    uncovered: [{ calls: 1, why: expect.stringContaining('refuses it too (denied: deny.gone') }],
  })
})

test("a tool's name from a log stays text, and never becomes a pattern", async () => {
  const odd = ['a, b] #c', '"}\u2028x: \'', '<<', 'true', '1e3', 'x/y', '&a', 'group:all', 'constructor', '\u202egnp']
  const unwritable = ['*', 'get*', 'x/*', '__proto__', 'two\nlines\u001b[2J', ' padded']
  const folder = observed(
    { 'policy.yaml': POLICY },
    [...odd, ...unwritable].map((name) => ['shop/web', `shop/db/${name}`]),
  )
  const { code, stdout } = await folder.learn()
  expect(code).toBe(1)
  expect(stdout.match(/a policy cannot hold this name/g)).toHaveLength(unwritable.length)
  expect(stdout).not.toMatch(/[^\P{Cc}\n]|\p{Cf}/u)
  const { mcpServers, allow } = folder.data('new/policy.yaml')
  expect(Object.keys(mcpServers['shop/db'].tools).sort()).toEqual(['read', ...odd].sort())
  expect(allow['learned-web-to-db'].to.sort()).toEqual(odd.map((name) => `shop/db/${name}`).sort())
  expect((await folder.run('check', 'new')).code).toBe(0)
})

test("a send that refers to another skill's task is granted both skills", async () => {
  const folder = observed({ 'policy.yaml': POLICY }, [ORDER])
  const record = JSON.parse(folder.lines[0])
  record.lacks.push({ ...record.lacks[0], skill: 'refund' })
  folder.write('audit.jsonl', JSON.stringify(record))
  expect((await folder.learn()).stdout).toMatch(/orders\/place$.*orders\/refund$/ms)
})

test("a record's own list of what it lacked brings no pattern, new skill or other caller", async () => {
  const folder = observed({ 'policy.yaml': POLICY }, [ORDER, [...ORDER, 'shop/db/read']])
  await folder.learn()
  const record = JSON.parse(folder.lines[1])
  const lack = { caller: 'shop/orders', target: 'shop/db', skill: 'read' }
  const lacks = [
    { ...lack, what: 'allow' },
    { ...lack, what: 'mayCall', serving: ['place'] },
    { ...lack, what: 'mayCall', serving: ['invented'] },
    { ...lack, what: 'allow', caller: 'shop/cron' },
    { ...lack, what: 'allow', target: 'shop/helper', skill: 'ask' },
  ]
  const patterns = lacks.map((one) => ({ ...one, skill: '*' }))
  const odd = [lacks, patterns].map((lacks, at) => JSON.stringify({ ...record, id: `odd-${at}`, lacks }))
  folder.write('odd.jsonl', [folder.lines[0], ...odd].join('\n'))
  expect(await folder.run('learn', 'odd.jsonl', '--out', 'odd')).toMatchObject({ code: 0 })
  expect(folder.text('odd/policy.yaml')).toBe(folder.text('new/policy.yaml'))
})

test('what cannot be covered without granting more, or failing check, is left out with its reason', async () => {
  const policy = `${POLICY.replace('[shop]', '[shop, acme]').replace('agents:', 'agents:\n  acme/buyer: { identity: { spiffe: spiffe://corp.test/buyer }, startsChains: true }')}  shop/files: { unsafeObserve: true, tools: { list: {} } }
allow:
  cron-has-all: { from: shop/cron, to: shop/db }
  buyer: { from: acme/buyer, to: shop/orders/place, crossTenant: true }
  for-acme: { from: shop/orders, to: shop/db/read, for: acme }
never:
  apart: { from: shop/cron, reaches: shop/helper }
`
  const calls = [
    ORDER,
    ['shop/cron', 'shop/orders/refund'],
    ['shop/cron', 'shop/orders/refund'],
    ['shop/web', 'shop/orders/refund', 'shop/helper'],
    ['shop/web', 'shop/db/drop'],
    [...ORDER, 'shop/db/read'],
    { path: ['shop/web', 'shop/files'], intent: 'preview' },
    ['shop/web', 'shop/files/resource:* (file:///a)'],
  ]
  const folder = observed({ 'policy.yaml': policy }, calls)
  const { code, stdout } = await folder.learn('--json')
  expect(code).toBe(1)
  expect(Object.fromEntries(JSON.parse(stdout).uncovered.map(({ path, why }) => [path.at(-1), why]))).toEqual({
    'shop/helper': expect.stringContaining('the grants break never.apart'),
    'shop/db/drop': expect.stringContaining('allow.cron-has-all would give it to shop/cron'),
    'shop/db/read': expect.stringContaining('allow.for-acme would then let chains of acme'),
    'shop/files': expect.stringContaining('no call shows which'),
    'shop/files/resource:* (file:///a)': expect.stringContaining('list the resource by hand'),
  })
  expect((await folder.run('check', 'new')).code).toBe(0)
  expect((await folder.run('replay', 'audit.jsonl', '-p', 'new')).stdout).toContain('and 5 would change')
})

test('a policy that would fail check whatever is added is not written', async () => {
  const policy = `${POLICY}tests:\n  - { path: [shop/cron, shop/db/read], expect: allow }\n`
  const folder = observed({ 'policy.yaml': policy }, [ORDER])
  const { code, stderr } = await folder.learn()
  expect([code, stderr]).toEqual([2, expect.stringMatching(/Nothing was written.*expected allow/s)])
  expect(readdirSync(folder.cwd)).not.toContain('new')
})

test('logs may be packed, repeated and cut short, but one with no record is an error', async () => {
  const folder = observed({ 'policy.yaml': POLICY }, [ORDER, ORDER])
  folder.write('old.gz', gzipSync(`${folder.lines[0]}\r\n{"time":`))
  expect(JSON.parse((await folder.learn('old.gz', '--json')).stdout)).toMatchObject({
    unreadable: 1,
    added: [{ calls: 2 }],
  })
  const { code, stderr } = await folder.run('learn', 'policy.yaml', '--out', 'other')
  expect([code, stderr]).toEqual([2, 'no line of policy.yaml is an audit record\n'])
})

test('an empty log is an error, since its policy would refuse everything', async () => {
  const folder = observed({ 'policy.yaml': POLICY }, [])
  const { code, stderr } = await folder.learn()
  expect([code, stderr]).toEqual([2, expect.stringContaining('there is no record in audit.jsonl')])
  expect(readdirSync(folder.cwd)).not.toContain('new')
})

test('it counts the calls that the gateway refused, and says why it added nothing', async () => {
  const folder = observed({ 'policy.yaml': POLICY }, [ORDER])
  const { observed: _observed, lacks: _lacks, ...record } = JSON.parse(folder.lines[0])
  const lost = (id) => JSON.stringify({ ...record, id, decision: 'deny', reason: 'chain_required' })
  folder.write('lost.jsonl', ['a', 'b'].map(lost).join('\n'))
  expect(JSON.parse((await folder.learn('lost.jsonl', '--json')).stdout).refused).toEqual({ chain_required: 2 })
  expect((await folder.run('learn', 'lost.jsonl', '--out', 'none')).stdout).toMatch(
    /Only calls to a target with unsafeObserve.*nothing is learned from those: 2 chain_required/s,
  )
  const { stdout } = await folder.run('learn', 'audit.jsonl', '-p', 'new', '--out', 'again')
  expect(stdout).toContain('the policy already allows these calls')
  expect(stdout).not.toContain('refused')
})

test('the input is never overwritten, under any name', async () => {
  const folder = observed({ 'policies/policy.yaml': POLICY }, [ORDER])
  symlinkSync('policies', join(folder.cwd, 'link'))
  for (const out of ['policies', 'link', '.', 'audit.jsonl', 'policies/new', 'link/new/deeper']) {
    const { code, stderr } = await folder.run('learn', 'audit.jsonl', '--out', out)
    expect([code, stderr], out).toEqual([2, expect.stringContaining('with --out')])
  }
  expect(readdirSync(join(folder.cwd, 'policies'))).toEqual(['policy.yaml'])
  expect(folder.text('policies/policy.yaml')).toBe(POLICY)
})

test('rules that remember are kept, and no grant is learned that breaks a never with after', async () => {
  const policy = `${POLICY.replace('read: {} # harmless', 'read: { marks: secret }\n      send: {}')}never:
  no-leak: { from: "*", reaches: shop/db/send, after: secret }
totals:
  few: { to: shop/db/read, max: 9 }
`
  const reads = ['1', '2', '3'].map((spent) => ({ path: ['shop/web', 'shop/db/read'], spent: { 'totals.few': spent } }))
  const folder = observed({ 'policy.yaml': policy }, [
    ...reads,
    ['shop/web', 'shop/db/send'],
    ['shop/cron', 'shop/db/send'],
  ])
  const { output } = await folder.learn()
  expect(output).toContain('check would fail: the grants break never.no-leak')
  const { allow, never, totals, mcpServers } = parse(folder.text('new/policy.yaml'))
  expect(Object.values(allow)).toEqual([
    { from: 'shop/web', to: ['shop/db/read'] },
    { from: 'shop/cron', to: ['shop/db/send'] },
  ])
  expect({ never, totals }).toEqual({ never: parse(policy).never, totals: parse(policy).totals })
  expect(mcpServers['shop/db'].tools.read).toEqual({ marks: 'secret' })
  expect((await folder.run('check', 'new')).output).toContain('1 never rule proved')
})
