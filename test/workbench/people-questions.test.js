import { readFileSync } from 'node:fs'
import { beforeAll, describe, expect, test } from 'vitest'
import { toYaml, useWorld } from '../support/world.js'
import { run } from './commands.js'
import { orderAs, withPeople } from './people-world.js'

describe('a described call', () => {
  const policy = readFileSync(new URL('../../policies/examples/on-behalf.yaml', import.meta.url), 'utf8')
  const ask = (command) => run({ 'policy.yaml': policy }, command)
  const PAY = 'explain office/portal office/assistant/help office/payments/pay --input amount=20000'

  test('explain says which sets held, and whom the call needs', async () => {
    const { code, stdout } = await ask(`${PAY} --people buyers`)
    expect(code).toBe(1)
    expect(stdout).toMatch(/pay: missing_person.*✗ The chain's person/s)
    expect(stdout).toContain('buyers (allow.some-pay): yes')
    expect(stdout).toContain('treasury (allow.some-pay, require.large-payments): no')
    expect(stdout).toContain('1. have a person in treasury start the chain, as require.large-payments')
  })

  test.each([
    [
      '',
      {
        outcome: 'not_allowed',
        changes: [expect.stringContaining('a person in treasury start')],
      },
    ],
    [' --people buyers,treasury', { outcome: 'allow', changes: [] }],
    [' --people treasury --people leavers', { outcome: 'denied', stoppedAt: { call: 1 } }],
  ])('explain%s', async (people, expected) => {
    expect((await ask(`${PAY}${people} --json`)).json).toMatchObject(expected)
  })

  test.each([
    ['office/assistant --people contractors', ['balance']],
    ['office/assistant --people buyers', ['balance', 'pay']],
    ['office/portal', ['help']],
    ['office/portal --people leavers', []],
  ])('card --as %s', async (who, ids) => {
    const { json } = await ask(`card --as ${who} --json`)
    expect(json.flatMap(({ skills }) => skills.map(({ id }) => id))).toEqual(ids)
  })

  test.each([
    [`${PAY} --people byers`, 'did you mean "buyers"'],
    ['card --people buyers', '--people needs --as'],
  ])('%s is an error', async (command, error) => {
    expect(await ask(command)).toMatchObject({ code: 2, output: expect.stringContaining(error) })
  })
})

describe('recorded calls', () => {
  const world = useWorld({ policy: withPeople })
  let paid
  let refused
  let log
  beforeAll(async () => {
    paid = await (await orderAs(world, 'u-1', ['treasury']))()
    refused = await (await orderAs(world, 'u-2', ['interns']))()
    log = world.audit.text()
  })
  const ask = (command, edit, text = log) =>
    run({ 'audit.jsonl': text, 'policy.yaml': toYaml(world.editedPolicy(edit)) }, command)
  const explain = async ({ id }, edit) => (await ask(`explain --decision ${id} --audit audit.jsonl --json`, edit)).json
  const banInterns = ({ people, deny }) => {
    people.interns = { issuer: 'lab', claims: { groups: 'interns' } }
    deny.interns = { from: '*', to: 'finance/payments', people: 'interns' }
  }

  test('explain gives the cause of each membership', async () => {
    expect(await explain(refused)).toMatchObject({
      outcome: 'missing_person',
      notes: ['The person is u-2, of lab.'],
      people: [
        { set: 'leavers', holds: 'no', why: 'it does not list u-2' },
        { set: 'treasury', holds: 'no', why: 'the first token did not hold groups: "treasury"' },
      ],
    })
    expect(await explain(paid, banInterns)).toMatchObject({
      outcome: 'denied',
      people: expect.arrayContaining([expect.objectContaining({ set: 'interns', holds: 'unknown' })]),
      changes: ['start a new chain, to show that the person is not in interns'],
    })
  })

  test('replay knows a renamed set and a new subject', async () => {
    const { json } = await ask('replay audit.jsonl --json', ({ people, require }) => {
      people.payers = people.treasury
      delete people.treasury
      require.payers.people = 'payers'
      people.leavers.subjects.push('u-2')
    })
    expect(json).toMatchObject({ replayed: 4, changed: 2, unknownSets: [] })
    expect(json.changes.map(({ rule }) => rule)).toEqual(['deny.left', 'deny.left'])
  })

  test('replay says when a set is newer than the log, even if no outcome changes', async () => {
    const { stdout } = await ask('replay audit.jsonl', banInterns)
    expect(stdout).toMatch(/allow +denied \(interns unknown\)/)
    expect(stdout).toContain('For 2 calls, the log does not say whether the person is in interns')
    const { json } = await ask('replay audit.jsonl --json', ({ people, require }) => {
      people.interns = { issuer: 'lab', claims: { groups: 'interns' } }
      require.payers.people = ['treasury', 'interns']
    })
    expect(json).toMatchObject({ changed: 0, unknownSets: [{ set: 'interns', calls: 1 }] })
  })

  test('replay says when a record names no person, though its first caller now has one', async () => {
    const old = JSON.stringify({ ...paid, policy: 'older', facts: { ...paid.facts, person: undefined } })
    const { json } = await ask('replay audit.jsonl --json', undefined, old)
    expect(json.changes).toMatchObject([{ after: 'missing_person', unknownSets: ['leavers', 'treasury'] }])
  })

  test('a new set and its deny stop a running chain while the policy does not load', async () => {
    const [leaving, staying] = [await orderAs(world, 'u-3', ['treasury']), await orderAs(world, 'u-4', ['treasury'])]
    const broken = world.editedPolicy((policy) => {
      policy.alow = {}
      policy.people.suspended = { issuer: 'lab', subjects: ['u-3'] }
      policy.deny.stop = { from: '*', to: '*', people: 'suspended' }
    })
    world.write('policies/company.yaml', toYaml(broken))
    await expect.poll(() => JSON.stringify(world.gateway.logs)).toContain('deny.stop')
    const received = world.agents['finance/payments'].received.length
    expect(await leaving()).toMatchObject({ reason: 'denied', rule: 'deny.stop' })
    expect(world.agents['finance/payments'].received).toHaveLength(received)
    expect(await staying()).toMatchObject({ decision: 'allow' })
  })
})
