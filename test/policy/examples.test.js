import { readdirSync, readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { hopwardWith } from '../support/policy-files.js'

const inProject = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url))
const examples = readdirSync(inProject('policies/examples'))
const example = (name) => readFileSync(inProject(`policies/examples/${name}`), 'utf8')

test.each(['.', ...examples.map((name) => `examples/${name}`)])('%s passes check --strict', async (name) => {
  const { code, output } = await hopward(['check', '--strict', inProject(`policies/${name}`)])
  expect(code, output).toBe(0)
})

test('the manual lists each example, with a refusal that it tests', () => {
  const rows = [
    ...readFileSync(inProject('docs/topologies.md'), 'utf8').matchAll(/^\|.*examples\/(.*?)\).*`(\w+)` \|$/gm),
  ]
  expect(rows.map(([, name]) => name).sort()).toEqual(examples.toSorted())
  for (const [, name, reason] of rows) expect(example(name)).toContain(`expect: ${reason}`)
})

test.each([
  ['orchestrator-worker', 'maxCallsPerChain: 20', 'maxCallsPerChain: 21', 'expected chain_budget'],
  ['hierarchy', 'maxHops: 3', 'maxHops: 4', 'expected chain_too_deep'],
  ['swarm', 'maxVisits: 1', 'maxVisits: 2', 'expected chain_loop'],
  ['pipeline', 'mayCall: [press/reviewer/review]', 'mayCall: [press/*]', 'expected not_delegable'],
  ['map-reduce', 'maxCallsPerChain: 201', 'maxCallsPerChain: 202', 'expected chain_budget'],
  ['blackboard', '[fraud/board/add-clue]', '[fraud/board]', 'outside-text-concludes-nothing'],
  ['contract-net', '[shop/specs]', '[shop/specs, shop/payments]', 'bidders-move-no-money'],
  ['debate', 'maxVisits: 2', 'maxVisits: 3', 'expected chain_loop'],
  ['planner-executor', 'above: 500', 'above: 501', 'expected missing_scope'],
  ['on-behalf', 'above: 10000', 'above: 10001', 'expected missing_person'],
  ['no-leak', 'within: 1h }\nnever', 'within: 5m }\nnever', 'strangers-get-no-salaries'],
  ['bounded-payment', 'max: first.amount', 'max: 900', 'expected over_total'],
])('%s fails once %s is loosened', async (name, tight, loose, finding) => {
  const files = { 'policy.yaml': example(`${name}.yaml`).replaceAll(tight, loose) }
  expect(await hopwardWith(files, ['check', 'policy.yaml'])).toMatchObject({
    code: 1,
    output: expect.stringContaining(finding),
  })
})
