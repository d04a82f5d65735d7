import { readdirSync, readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { parse } from 'yaml'
import { hopward } from '../support/cli.js'
import { schemaErrors } from './support.js'

const inProject = (path) => new URL(`../../${path}`, import.meta.url)
const read = (path) => readFileSync(inProject(path), 'utf8')
const errors = (format, yaml) => schemaErrors(read(`docs/schemas/${format}.json`), parse(yaml))

test.each(['policy', 'gateway'])('docs/schemas/%s.json is fresh, whatever the environment', async (format) => {
  const { stdout } = await hopward(['schema', format], { env: { SPIFFE_ENDPOINT_SOCKET: 'unix:///run/own.test' } })
  expect(JSON.parse(read(`docs/schemas/${format}.json`)), 'run `npm run schemas`').toEqual(JSON.parse(stdout))
})

const policies = readdirSync(inProject('policies'), { recursive: true }).filter((name) => name.endsWith('.yaml'))

test.each(policies)('policies/%s fits the schema', (name) => {
  expect(errors('policy', read(`policies/${name}`))).toEqual([])
})

test.each([
  ['gateway', /```yaml\n([^`]*)/.exec(read('docs/configuration.md'))[1]],
  ['gateway', `publicUrl: \${URL}\nlisten: { port: "\${PORT}" }\nupstreams:\naudit:`],
  ['policy', 'tenant: retail\ngroups: { staff: [retail/a] }\nallow: { a: { from: group:staff, to: retail/b } }\ndeny:'],
  ['policy', '# nothing yet'],
])('the %s schema accepts what the loader does (%#)', (format, yaml) => {
  expect(errors(format, yaml)).toEqual([])
})

test.each([
  ['policy', 'alow: {}', ''],
  ['policy', 'agents: { a/b: { dispatch: skill } }', '/agents/a~1b/dispatch'],
  ['policy', 'allow: { a: { from: a/b } }', '/allow/a'],
  ['policy', 'limits: { maxHops: 33 }', '/limits/maxHops'],
  ['gateway', 'listen: {}', ''],
  ['gateway', 'publicUrl: https://a.test\nlimits: { idleTimeout: soon }', '/limits/idleTimeout'],
])('the %s schema refuses %j', (format, yaml, where) => {
  expect(errors(format, yaml).map(({ instancePath }) => instancePath)).toContain(where)
})
