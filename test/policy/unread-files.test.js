import { execFileSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join, relative } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { compilePolicy } from '../../dist/policy/compile.js'
import { readPolicyFiles } from '../../dist/policy/read.js'
import { hopward } from '../support/cli.js'

const MAIN = 'version: 1\ntenants: [a]\nagents: { a/b: {} }\n'
const STOP = 'deny:\n  stop: { from: "*", to: "*" }\n'

/** A folder with a sound `policies/main.yaml`, and these files and links beside that. */
function project(files, links = {}) {
  const cwd = mkdtempSync(join(tmpdir(), 'hopward-test-'))
  onTestFinished(() => rmSync(cwd, { recursive: true }))
  const place = (name) => {
    const path = join(cwd, 'policies', name)
    mkdirSync(dirname(path), { recursive: true })
    return path
  }
  for (const [name, text] of Object.entries({ 'main.yaml': MAIN, ...files })) writeFileSync(place(name), text)
  for (const [name, target] of Object.entries(links)) symlinkSync(target, place(name))
  return cwd
}

async function blamed(files, links) {
  const folder = join(project(files, links), 'policies')
  return compilePolicy(await readPolicyFiles(folder)).problems.map(({ file }) => relative(folder, file))
}

function commit(cwd) {
  const git = (...words) => execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@t.test', ...words], { cwd })
  git('init', '-q')
  git('add', '-Af')
  git('commit', '-qm', 'Policy')
}

const UNREAD = [
  'team/stop.yaml',
  'a/b/c/stop.json',
  'stop.yaml.txt',
  'a/stop.yml.txt',
  'stop.yaml ',
  'stop.ymal',
  'stop.jsonc',
  'stop',
  'stop.txt',
  'emergency-block',
  'emergency-lock',
  'license-stop',
  '.stop',
  'stop.md',
  'README.txt',
  'stop.log',
  '.stop.yaml',
  'stop.yaml.bak',
  'folder.yaml/stop.yaml',
]
const HARMLESS = {
  ...Object.fromEntries(
    [
      'examples/a.yaml',
      'a/examples/b/c.yaml',
      '.github/a.yaml',
      'stop.yaml~',
      '.stop.yaml.swp',
      '#stop.yaml#',
      '._main.yaml',
      'main.yaml.bak',
      'main.yaml.orig',
    ].map((name) => [name, STOP]),
  ),
  'README.md': `# Policy\n\nTo stop all calls:\n\n\`\`\`yaml\n${STOP}\`\`\`\n`,
  'docs/notes.md': `Write this.\n\n${STOP}`,
  'audit.jsonl': '{"time":1,"inputs":{"deny":{}}}\n',
  CODEOWNERS: '* @security',
  Makefile: 'check:\n\thopward check .',
  '.rubocop.yml': 'require:\n  - rubocop-rails\n',
  '.gitlab-ci.yml': 'stages: [test]',
}

describe('a file that is not read is an error', () => {
  test.each(UNREAD)('%j', async (name) => {
    expect(await blamed({ [name]: STOP })).toEqual([name])
  })

  test.each(['stop.txt', '.stop.json', 'sub/stop', 'stop.md'])('%j as JSON or UTF-16', async (name) => {
    const data = { version: 1, deny: { stop: { from: '*', to: '*' } } }
    const wide = Buffer.from(`\ufeff${STOP}`, 'utf16le')
    for (const text of [JSON.stringify(data), JSON.stringify(data, null, 2), wide, Buffer.from(wide).swap16()])
      expect(await blamed({ [name]: text })).toEqual([name])
  })

  test('behind a link, and once, though links go in circles', async () => {
    const links = { team: '..data/team', '..data': '..1', '..1/team/again': '.', up: '.', self: 'self' }
    expect(await blamed({ '..1/team/stop.yaml': STOP }, links)).toEqual(['team/stop.yaml'])
  })

  test('as is a link that leads nowhere', async () => {
    expect(await blamed({}, { 'stop.yaml': 'gone', 'loop.yaml': 'loop.yaml' })).toEqual(['loop.yaml', 'stop.yaml'])
  })

  test.each([
    ['check', 1],
    ['report --out report.html', 2],
    ['card', 2],
    ['diff policies policies', 2],
    ['serve --dry-run', 2],
  ])('for %s', async (command, code) => {
    const gateway = 'publicUrl: http://127.0.0.1:8000\nlisten: { host: 127.0.0.1, port: 8000 }\n'
    const cwd = project({ 'team/stop.yaml': STOP, '../gateway.yaml': gateway })
    expect(await hopward(command.split(' '), { cwd })).toMatchObject({
      code,
      output: expect.stringMatching(/team\/stop\.yaml:1.*sub-folder/),
    })
  })

  test('in a git revision', async () => {
    const cwd = project({ ...HARMLESS, ...Object.fromEntries(UNREAD.map((name) => [name, STOP])) })
    commit(cwd)
    const { code, output } = await hopward(['diff', 'HEAD:policies', 'policies/main.yaml'], { cwd })
    expect([...output.matchAll(/policies\/(.*):1:1: error/g)].map(([, name]) => name).sort()).toEqual(UNREAD.toSorted())
    expect(code).toBe(2)
  })
})

test('what nobody meant as a policy is left alone, and so is a file that is read through a link', async () => {
  const links = { '.#main.yaml': 'someone@host.1', 'stop.yaml': 'team/stop.yaml' }
  expect(await blamed({ ...HARMLESS, 'team/stop.yaml': STOP }, links)).toEqual([])
})

test('a tenant file is known by its name in git too', async () => {
  const cwd = project({ '../a.tenant.yaml': 'version: 1\nagents: { a/b: {} }' })
  commit(cwd)
  const { code, output } = await hopward(['diff', 'HEAD:a.tenant.yaml', 'a.tenant.yaml'], { cwd })
  expect(code, output).toBe(0)
})

test('check says what a gateway would do', async () => {
  const cwd = project({ 'team/stop.yaml': STOP, 'b.tenant.yaml': STOP })
  const { stdout } = await hopward(['check'], { cwd })
  expect(stdout).toMatch(
    /would not start.*last good.*\n {2}deny\.stop \(policies\/team\/stop\.yaml:2\)\nIt would skip:\n.*b\.tenant\.yaml:2/,
  )
})

test.each(['a.tenants.yaml', 'a.tenat.yaml', 'a-tenant.yaml', 'a_tennant.yaml', 'a.Tenant.yaml'])(
  '%s is told its right name',
  async (name) => {
    const { problems } = compilePolicy(await readPolicyFiles(join(project({ [name]: '' }), 'policies')))
    expect(problems).toMatchObject([{ fix: expect.stringContaining('a.tenant.yaml') }])
  },
)

test('ordinary names are root files', async () => {
  const names = ['tenants.yaml', 'tenant.yaml', 'a.yaml', 'all-tenants.yaml', 'cross-tenant.yaml', 'deny-tenant.yaml']
  expect(await blamed(Object.fromEntries(names.map((name) => [name, ''])))).toEqual([])
})

test.each([
  ['check', 2],
  ['who-can a/b', 2],
  ['diff HEAD policies', 2],
  ['check policies', 0],
  ['diff policies policy.yaml', 0],
])('with both usual paths, %s exits with %i', async (command, code) => {
  const result = await hopward(command.split(' '), { cwd: project({ '../policy.yaml': MAIN }) })
  expect([result.code, result.output.includes('give its path')]).toEqual([code, code === 2])
})

test('explain prints the record while the policy does not load', async () => {
  const record = {
    time: '2026-01-01T00:00:00Z',
    id: '12345678',
    decision: 'deny',
    reason: 'denied',
    rule: 'deny.stop',
    detail: 'Leak',
    caller: 'a/c',
    chain: ['a/c'],
    target: 'a/b',
    operation: null,
    policy: 'new',
    fallback: { lastGood: 'old', added: ['deny.stop'] },
  }
  const cwd = project({ 'typo.yaml': 'alow: {}', '../audit.jsonl': JSON.stringify(record) })
  const { code, stdout, output } = await hopward(['explain', '--decision', record.id, '--audit', 'audit.jsonl'], {
    cwd,
  })
  expect(stdout).toMatch(/a\/c → a\/b: denied\nLeak\nDecided by deny\.stop\n.*\nA fallback.*old/)
  expect(output).toMatch(/alow.*--policies/s)
  expect(code).toBe(2)
})
