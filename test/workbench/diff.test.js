import { execFileSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { ACME_PAYS, demo, demoText, letAcmeReserve, pathsIn, run } from './commands.js'

const diff = (edit, flags = '--json', old = demoText) =>
  run({ 'old.yaml': old, 'new.yaml': demo(edit) }, `diff old.yaml new.yaml --fail-on-gain ${flags}`)

function openUp(policy) {
  letAcmeReserve(policy)
  delete policy.never
}

describe.concurrent('access', () => {
  test('is the same after comments and layout change', async () => {
    expect(await diff(undefined, '--format text')).toMatchObject({ code: 0, stdout: 'No change in access.\n' })
  })

  test('gained through a chain has a shortest path, and crossings come first', async () => {
    const { code, json } = await diff((policy) => {
      openUp(policy)
      policy.agents['acme/buyer-tools'] = { skills: { run: {} } }
      policy.allow.own = { from: 'acme/buyer', to: 'acme/buyer-tools' }
    })
    expect(pathsIn(json.gained)).toEqual([
      ACME_PAYS,
      'acme/buyer > retail/inventory/reserve',
      'acme/buyer > retail/inventory/reserve > retail/purchasing/restock',
      'acme/buyer > retail/inventory/reserve > retail/stock-db/write-stock',
      'acme/buyer > acme/buyer-tools',
    ])
    expect(json.lost).toEqual([])
    expect(code).toBe(1)
  })

  test('lost is no finding', async () => {
    const { code, json } = await diff(({ allow }) => delete allow['acme-checks-stock'])
    expect(json.lost.map(({ target }) => target)).toEqual([
      'retail/inventory/check-stock',
      'retail/stock-db/read-stock',
    ])
    expect(code).toBe(0)
  })

  test('to a new skill under an old wildcard is a gain', async () => {
    const { json } = await diff(({ agents }) => Object.assign(agents['retail/inventory'].skills, { purge: {} }))
    expect(pathsIn(json.gained)).toEqual(['retail/storefront > retail/inventory/purge'])
  })

  test('by a new route to an old target is a gain', async () => {
    const { code, json } = await diff(({ allow }) => allow['storefront-sells'].to.push('retail/purchasing'))
    expect(pathsIn(json.changed)).toContain('retail/storefront > retail/purchasing/restock')
    expect(code).toBe(1)
  })

  test('is a table in Markdown', async () => {
    const { stdout } = await diff(openUp, '--format markdown')
    expect(stdout).toMatch(/^### Access gained \(4\)\n\n\| first caller .*\n\| --- .*\n\| .*acme.*pay-supplier/)
  })
})

describe.concurrent('a changed term is wider one way, and not the other', () => {
  test.each([
    ['identity', ({ agents }) => delete agents['acme/buyer'].identity.spiffe],
    ['scopes', ({ agents }) => delete agents['retail/orders'].skills['place-order'].scopes],
    ['held scopes', ({ agents }) => agents['retail/orders'].scopes.push('payments:send')],
    ['maxHops', ({ limits }) => Object.assign(limits, { maxHops: 4 })],
    ['maxCallsPerChain', ({ limits }) => Object.assign(limits, { maxCallsPerChain: 101 })],
    ['require', ({ require }) => Object.assign(require['large-orders'].when.amount, { above: 10001 })],
    ['webhooks', ({ agents }) => Object.assign(agents['acme/buyer'], { webhooks: 'https://hooks.acme.test/' })],
    ['rule', ({ never }) => delete never['partners-move-no-money']],
  ])('%s', async (what, edit) => {
    const [wider, narrower] = await Promise.all([diff(edit), diff(undefined, '--json', demo(edit))])
    expect(wider.json.settings).toMatchObject([{ what, widens: true }])
    expect(narrower.json.settings).toMatchObject([{ what, widens: false }])
    expect([wider.code, narrower.code]).toEqual([1, 0])
  })
})

describe('git revisions', () => {
  const root = mkdtempSync(join(tmpdir(), 'hopward-test-'))
  const cwd = join(root, 'security')
  const write = (text) => writeFileSync(join(cwd, 'policies/main.yaml'), text)
  const git = (...words) =>
    execFileSync(
      'git',
      ['-c', 'user.name=test', '-c', 'user.email=test@corp.test', '-c', 'commit.gpgsign=false', ...words],
      { cwd: root, stdio: 'pipe' },
    )

  beforeAll(() => {
    mkdirSync(join(cwd, 'policies'), { recursive: true })
    write(demoText)
    git('init')
    git('add', '.')
    git('commit', '-m', 'First')
    write(demo(openUp))
  })
  afterAll(() => rmSync(root, { recursive: true }))

  test.concurrent.each([
    'HEAD policies',
    'HEAD:security/policies policies',
    'HEAD:./policies/main.yaml policies/main.yaml',
    'HEAD policies --policies policies/main.yaml',
  ])('compares %s, without failing unless asked to', async (words) => {
    const { code, stdout, output } = await hopward(['diff', ...words.split(' '), '--json'], { cwd })
    expect(code, output).toBe(0)
    expect(pathsIn(JSON.parse(stdout).gained)).toContain(ACME_PAYS)
  })

  test.concurrent.each(['nowhere', 'HEAD:nowhere', '--output=nowhere'])('cannot run for %s', async (old) => {
    const { code, stderr } = await hopward(['diff', '--', old, 'policies'], { cwd })
    expect(stderr).toContain('nowhere')
    expect(code).toBe(2)
  })
})

test('a policy with a mistake is not compared', async () => {
  const { code, stderr } = await diff(({ allow }) => allow['storefront-sells'].to.push('retail/ordrs'))
  expect(stderr).toMatch(/new\.yaml:\d+/)
  expect(code).toBe(2)
})
