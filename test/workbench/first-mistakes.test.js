import { readFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { run } from './commands.js'

const example = (name) => readFileSync(new URL(`../../policies/examples/${name}.yaml`, import.meta.url), 'utf8')
const [SHOP, OFFICE] = ['bounded-payment', 'no-leak'].map(example)
const CHARGE = 'shop/storefront shop/orders/place-order shop/payments/charge'

test.each([
  [
    'a total without its sum',
    SHOP.replace('sum: amount, ', ''),
    /allows first.amount calls, each with any amount \[no-sum\]/,
  ],
  ['a max in quotes', SHOP.replace('max: first.amount', 'max: "50,000"'), /without quotes or separators/],
  ['an undeclared input', SHOP.replace('string, amount: number } }', 'string } }'), /or declare it in `inputs`/],
  [
    'a mark that is misspelt where it is set',
    OFFICE.replace('[untrusted] }', '[untrsted] }'),
    /or list it under `marks`/,
  ],
  [
    'an approval without by',
    SHOP.replace(/^require:/m, 'require:\n  big: { to: shop/payments, approval: treasury }'),
    /approval must be a mapping.*write it as \{ by: … \}/s,
  ],
  [
    'a total that is only a number',
    SHOP.replace(/^totals:/m, 'totals:\n  daily: 500'),
    /daily must be a mapping.*its keys are to, sum, max/s,
  ],
  ['a test without first', SHOP.replace(/ +first: .*\n/, ''), /first.customer is not known.*under `first`/s],
])('check names the cause of %s', async (_, policy, cause) => {
  expect((await run({ 'policy.yaml': policy }, 'check')).stdout).toMatch(cause)
})

test('a total may count calls up to an input that its target lacks', async () => {
  const policy = SHOP.replace('sum: amount, max: first.amount', 'max: first.parts').replace(
    'amount: number }, mayCall',
    'amount: number, parts: integer }, mayCall',
  )
  const { stdout } = await run({ 'policy.yaml': policy.replace(/tests:.*/s, '') }, 'check')
  expect(stdout).toContain('is valid')
  expect(stdout).not.toContain('no-sum')
})

test('explain asks for --first where a rule reads it', async () => {
  const { stdout } = await run({ 'policy.yaml': SHOP }, `explain ${CHARGE} --input amount=1 --input customer=c`)
  expect(stdout).toContain('--first NAME=VALUE')
})

describe('a log', () => {
  const policy = `version: 1
tenants: bank
agents:
  bank/app: { identity: { oauth: { issuer: corp, client: app } }, startsChains: true }
  bank/core: { dispatch: by-skill, skills: { pay: {} } }
people: { treasury: { issuer: corp, claims: { groups: treasury } } }
allow: { pay: { from: bank/app, to: bank/core } }
require: { risk: { to: bank/core, ask: opa, approval: { by: treasury } } }
`
  const id = '830a5616-23b0-47ce-a9fe-b34334b9773f'
  async function read(command, fields) {
    const files = { 'policy.yaml': policy }
    const [, hash] = (await run(files, 'check')).stdout.match(/Policy (\w+) is valid/)
    const record = {
      time: '2027-01-01T09:00:00.000Z',
      id,
      decision: 'deny',
      reason: 'unavailable',
      rule: 'require.risk',
      caller: 'bank/app',
      chain: ['bank/app'],
      target: 'bank/core',
      skill: 'pay',
      operation: 'SendMessage',
      policy: hash,
      ...fields,
    }
    return run({ ...files, 'audit.jsonl': `${JSON.stringify(record)}\n` }, command)
  }
  const explain = `explain --decision ${id} --audit audit.jsonl`
  const facts = (engines) => ({ intent: 'work', scopes: [], chain: { ticket: 'none', hops: 0 }, engines })

  test('explains why an engine gave no answer', async () => {
    const { stdout } = await read(explain, { detail: 'the rule is undefined', facts: facts({}) })
    expect(stdout).toContain('The record gives the cause: the rule is undefined')
    expect(stdout).toContain('get the consent of the engine opa')
  })

  test("explains an approver's decision", async () => {
    const approval = { id: 'r-1', decisions: [{ decision: 'reject', by: { iss: 'https://idp.test', sub: 'u-2' } }] }
    const { stdout } = await read(explain, { decision: 'allow', reason: null, operation: 'DecideApproval', approval })
    expect(stdout).toContain('u-2 chose to reject request r-1')
  })

  test('of a gateway without approvals replays unchanged under its own policy', async () => {
    const { stdout, code } = await read('replay audit.jsonl', { facts: facts({ opa: true }) })
    expect(stdout).toMatch(/^1 call replayed/)
    expect(code).toBe(0)
  })
})
