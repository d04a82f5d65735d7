import { describe, expect, test } from 'vitest'
import { demo, run } from './commands.js'

const SKILL = 'x"] | <img src=x> [a](b) `c` @team, see https://evil.test www.evil.test \u202e\u{e0041}'
const RULE = 'r\u001b[2J\u009b\r\n::error::forged'
const FORMULA = '=HYPERLINK("x")'
const UNSAFE = /[\p{Cf}\p{Cc}](?<!\n)/u

const files = {
  'old.yaml': demo(),
  'new.yaml': demo(({ agents, allow }) => {
    Object.assign(agents['retail/inventory'].skills, { [SKILL]: { scopes: ['=1+1'] }, [FORMULA]: {} })
    allow[RULE] = { from: 'acme/buyer', to: [SKILL, FORMULA].map((id) => `retail/inventory/${id}`), crossTenant: true }
  }),
}
const ask = (command) => run(files, `${command} --policies new.yaml`)

describe.concurrent('a name stays text', () => {
  test.each([
    'check new.yaml',
    'check new.yaml --format github',
    'diff old.yaml new.yaml',
    'reach acme/buyer -p new.yaml',
    'who-can retail/inventory -p new.yaml --format csv',
    'card --as acme/buyer -p new.yaml',
  ])('in the output of %s', async (command) => {
    const { code, stdout } = await run(files, command)
    expect(code).toBe(0)
    expect(stdout).toMatch(/forged|evil/)
    expect(stdout).not.toMatch(UNSAFE)
    // A quoted CSV cell may hold a line break. Anywhere else it would start a line that passes for ours.
    if (!command.includes('csv')) expect(stdout).not.toMatch(/^\s*::error::forged/m)
  })

  test('in an explanation', async () => {
    const { stdout } = await run(files, ['explain', 'acme/buyer', `retail/inventory/${FORMULA}`, '-p', 'new.yaml'])
    expect(stdout).toContain('forged')
    expect(stdout).not.toMatch(UNSAFE)
    expect(stdout).not.toMatch(/^::/m)
  })

  test('in JSON, where it keeps its value', async () => {
    const result = await ask('reach acme/buyer --json')
    expect(result.stdout).not.toMatch(UNSAFE)
    const access = result.json.find(({ target }) => target === `retail/inventory/${SKILL}`)
    expect(access.rules[0].id).toBe(`allow.${RULE}`)
  })

  test.each(['card --as acme/buyer', 'reach acme/buyer'])('in the CSV of %s', async (command) => {
    const { stdout } = await ask(`${command} --format csv`)
    expect(stdout).toContain("'=1+1")
    expect(stdout).toContain('HYPERLINK(""x"")')
    expect(stdout).not.toMatch(/(^|,)"?=/m)
  })

  test('in Markdown', async () => {
    const { stdout } = await run(files, 'diff old.yaml new.yaml --format markdown')
    const rows = stdout.split('\n').filter((line) => line.includes('evil'))
    expect(rows).toHaveLength(2)
    for (const row of rows) {
      expect(row.split('|')).toHaveLength(6)
      expect(row.replace(/<\/?code>/g, '')).not.toMatch(/[<[`@]|:\/\/|www\./)
    }
  })

  test('in Mermaid', async () => {
    const { stdout } = await ask('reach acme/buyer --format mermaid')
    expect(stdout.split('\n').find((line) => line.includes('evil'))).toMatch(/^ +n\d+\["[^"<>[\]`|]+"\]$/)
    expect(stdout).not.toMatch(UNSAFE)
  })

  test('as the file of an annotation', async () => {
    const { stdout } = await run({ 'a,line=9%.yaml': 'version: 2\n' }, 'check . --format github')
    expect(stdout).toMatch(/^::error file=a%2Cline=9%25\.yaml,line=1,/)
  })
})
