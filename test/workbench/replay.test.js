import { execFileSync } from 'node:child_process'
import { gzipSync } from 'node:zlib'
import { beforeAll, describe, expect, test } from 'vitest'
import { walk } from '../support/chains.js'
import { main } from '../support/cli.js'
import { message, order } from '../support/messages.js'
import { toYaml, useWorld } from '../support/world.js'
import { run } from './commands.js'

const world = useWorld()
const ids = {}

beforeAll(async () => {
  const [storefront, acme] = [world.caller('retail/storefront'), world.caller('acme/buyer')]
  await walk(world, ['retail/storefront', 'retail/orders/place-order', 'finance/payments/charge'])
  await storefront.send('retail/orders', order(5000))
  await storefront.send('retail/orders', order(6000))
  await storefront.send('retail/orders', order(10001))
  await storefront.rpc('retail/orders', 'GetTask', { id: 'missing' })
  await acme.card('retail/inventory')
  await acme.send('retail/inventory', message('check-stock'))
  ids.refused = (await acme.send('retail/inventory', message('reserve'))).decision
  ids.anonymous = (await world.caller().send('retail/orders', order())).decision
  await world.audit.find(ids.anonymous)
})

const withLog = (command, edit, files) =>
  run(
    { 'audit.jsonl': world.audit.text(), 'policy.yaml': toYaml(world.editedPolicy(edit)), ...files },
    `${command} --policies policy.yaml`,
  )
const replay = (edit) => withLog('replay audit.jsonl --json', edit)
const openToAcme = ({ allow }) => Object.assign(allow['acme-checks-stock'], { to: 'retail/inventory' })

describe.concurrent("replay of a gateway's own log", () => {
  test('changes nothing under the same policy, and lists the grants never used', async () => {
    const { code, json } = await replay()
    expect(json).toMatchObject({ changed: 0, unreadable: 0, unusedGrants: [{ id: 'allow.finance-agents' }] })
    expect(json.replayed).toBeGreaterThanOrEqual(7)
    expect(json.replayed + json.withoutFacts).toBe(world.audit.records().length)
    expect(code).toBe(0)
  })

  test.each([
    [
      'a new grant',
      openToAcme,
      { before: 'not_allowed', after: 'allow', target: 'retail/inventory/reserve', count: 1 },
    ],
    [
      'a lower threshold',
      ({ require }) => Object.assign(require['large-orders'].when.amount, { above: 100 }),
      { before: 'allow', after: 'missing_scope', rule: 'require.large-orders', count: 2 },
    ],
    [
      'a deny on someone earlier in the chain',
      ({ deny }) => Object.assign(deny, { x: { from: 'retail/storefront', to: 'finance/*' } }),
      { after: 'denied', chain: ['retail/storefront', 'retail/orders'], count: 1 },
    ],
    ['fewer hops', ({ limits }) => Object.assign(limits, { maxHops: 1 }), { after: 'chain_too_deep', count: 1 }],
    [
      'an input that the log does not hold',
      ({ agents }) => Object.assign(agents['finance/payments'].skills.charge, { inputs: { iban: 'string' } }),
      { after: 'cannot_tell', count: 1 },
    ],
  ])('shows the calls that %s changes', async (_, edit, change) => {
    const { code, json } = await replay(edit)
    expect(json.changes).toMatchObject([change])
    expect(code).toBe(1)
  })

  test('counts a record once that rotation has written twice, in one file or in two', async () => {
    const text = world.audit.text()
    const files = { 'old.gz': gzipSync(text), 'new.jsonl': text + text }
    const twice = await withLog('replay old.gz new.jsonl --json', openToAcme, files)
    expect(twice.json).toEqual((await replay(openToAcme)).json)
  })

  test('reads gzip and standard input alike', async () => {
    const plain = (await replay()).json
    const zipped = await withLog('replay a.gz --json', undefined, { 'a.gz': gzipSync(world.audit.text()) })
    expect(zipped.json).toEqual(plain)
    const words = [main, 'replay', '-', '--json', '--policies', world.path('policies')]
    expect(JSON.parse(execFileSync(process.execPath, words, { input: world.audit.text() })).replayed).toBe(
      plain.replayed,
    )
  })

  test('counts the lines that it cannot read, and goes on', async () => {
    const log = `{"time":"2030-\n${world.audit.text().replaceAll('\n', '\r\n')}`
    const { stdout } = await withLog('replay cut.jsonl', openToAcme, { 'cut.jsonl': log })
    expect(stdout).toMatch(new RegExp(`1 would change[\\s\\S]*${ids.refused}[\\s\\S]*1 line could not be read`))
  })

  test.each(['missing.jsonl', 'policy.yaml', 'cut.gz', 'plain.gz'])('cannot run on %s', async (log) => {
    const files = { 'cut.gz': gzipSync(world.audit.text()).subarray(0, -40), 'plain.gz': world.audit.text() }
    const { code, stdout, stderr } = await withLog(`replay ${log}`, undefined, files)
    expect({ code, stdout }).toEqual({ code: 2, stdout: '' })
    expect(stderr).toContain(log)
  })
})

describe.concurrent('explain --decision', () => {
  const explain = (id, edit) => withLog(`explain --decision ${id} --audit audit.jsonl`, edit)

  test('gives the cause and the change', async () => {
    const { code, stdout } = await explain(ids.refused)
    expect(stdout).toMatch(/^acme\/buyer → retail\/inventory\/reserve: not_allowed[\s\S]*add an allow rule/)
    expect(stdout).not.toContain('another policy')
    expect(code).toBe(1)
  })

  test('says when the policy has changed since', async () => {
    expect((await explain(ids.refused, openToAcme)).stdout).toMatch(/: allow\n[\s\S]*not_allowed under another policy/)
  })

  test('covers a call that never got to the policy', async () => {
    expect((await explain(ids.anonymous)).stdout).toMatch(/^unauthenticated/)
  })

  test('cannot run for an id that the log lacks', async () => {
    expect(await explain('absent')).toMatchObject({ code: 2, stderr: expect.stringContaining('absent') })
  })
})
