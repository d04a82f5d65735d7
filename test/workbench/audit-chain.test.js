import { existsSync, readFileSync } from 'node:fs'
import { gzipSync } from 'node:zlib'
import { beforeAll, expect, test } from 'vitest'
import { approvalsConfig } from '../support/approvals.js'
import { hopward } from '../support/cli.js'
import { forkedChain, forkedPolicy } from '../support/forked-chain.js'
import { order } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const RELEASED = 'test/fixtures/format-1/audit.jsonl'
const world = useWorld({ policy: forkedPolicy, config: approvalsConfig({ hold: '0s' }) })

let ids
let lines
beforeAll(async () => {
  await world.caller('retail/storefront').send('retail/orders', order())
  ids = await forkedChain(world, { person: 'u-7001', why: 'known buyer' })
  lines = world.audit.text().trimEnd().split('\n')
})

const chain = (...args) => hopward(['audit', 'chain', ...args])
const viewOf = async (...args) => JSON.parse((await chain(...args, '--json')).stdout)
const logOf = (some) => world.write('some.jsonl', some.join('\n'))
const edited = (edit) => logOf(lines.map((line) => JSON.stringify(edit(JSON.parse(line)))))
const shape = ({ calls }) => calls.map((call) => (call.calls.length > 0 ? [call.id, shape(call)] : call.id))
const flat = ({ calls }) => calls.flatMap((call) => [call, ...flat(call)])

test('parallel calls hang under their own parents, with the person, outcomes, marks, totals and approvals', async () => {
  const { chainId, waited, ordered, charges, entries, refused } = ids
  const view = await viewOf(chainId, world.path('audit.jsonl'))
  expect(shape(view)).toEqual([
    [waited, [expect.any(String)]],
    [ordered, [[charges[0], [entries[0]]], [charges[1], [entries[1]]], refused]],
  ])
  expect(view).toMatchObject({
    person: { sub: 'u-7001' },
    origin: 'retail/portal',
    allowed: 5,
    refused: 2,
    partial: false,
    unreadable: 0,
    marks: [{ mark: 'untrusted', setBy: ['retail/orders/place-order'] }],
    totals: [{ total: 'totals.charges', added: '2', reached: '2', max: '2' }],
    approvals: [{ call: 'retail/orders/place-order', decisions: [{ by: { sub: 'u-boss' } }], used: true }],
  })

  const { code, stdout } = await chain(` ${chainId.toUpperCase()}`, world.path('audit.jsonl'))
  expect(code).toBe(0)
  expect(stdout).toMatch(/^Person +u-7001$/m)
  expect(stdout).toContain('\n│  └─ approved by u-boss (known buyer)\n')
  expect(stdout).toMatch(/^ {3}│ {2}└─ finance\/payments → finance\/ledger\/record {2}allow, task completed in /m)
  expect(stdout).toContain('\n   └─ retail/orders → finance/payments/charge  REFUSED over_total')
  expect(stdout).toContain(`To stop this chain: hopward revoke --chain ${chainId}\n`)
})

test('logs that are split, out of order, gzipped, repeated or saved on Windows give the same view', async () => {
  const part = (rest) => lines.filter((_, at) => at % 2 === rest).reverse()
  const zipped = world.write('one.jsonl.gz', gzipSync(part(0).join('\n')))
  const saved = world.write('two.jsonl', `\ufeff${part(1).join('\r\n')}\r\n{"time":"20`)
  const whole = await viewOf(ids.chainId, world.path('audit.jsonl'))
  expect(await viewOf(ids.chainId, saved, zipped, zipped)).toEqual({ ...whole, unreadable: 1 })
})

test.each([
  ['DecideApproval', 'deny', 'u-boss tried to decide the request  REFUSED'],
  ['GetApproval', 'deny', 'u-boss tried to read the request  REFUSED'],
  ['GetApproval', 'allow', 'request read by u-boss'],
])("an approver's %s with the decision %s says what they did", async (operation, decision, words) => {
  const log = edited((record) =>
    record.operation === 'DecideApproval'
      ? { ...record, operation, decision, approval: { ...record.approval, decisions: undefined } }
      : record,
  )
  expect((await chain(ids.chainId, log)).stdout).toContain(words)
})

test("a gateway's slow clock does not move a call from under its parent", async () => {
  const early = (record) => (record.id === ids.entries[1] ? { ...record, time: '2020-01-01T00:00:00.000Z' } : record)
  const calls = flat(await viewOf(ids.chainId, edited(early)))
  expect(shape(calls.find(({ id }) => id === ids.charges[1]))).toEqual([ids.entries[1]])
})

test('a call whose parent is missing is shown apart, and the view says that it is partial', async () => {
  const log = logOf(lines.filter((line) => JSON.parse(line).id !== ids.charges[0]))
  const view = await viewOf(ids.chainId, log)
  expect(view.calls.at(-1)).toMatchObject({ id: ids.entries[0], doubt: 'missing' })
  expect((await chain(ids.chainId, log)).stdout).toContain('Some records of this chain are missing')
})

test('parents that make a circle lose no call', async () => {
  const circle = (record) => (record.id === ids.ordered ? { ...record, parent: ids.entries[0] } : record)
  expect(flat(await viewOf(ids.chainId, edited(circle)))).toHaveLength(8)
})

test('a released log gives a tree, and a place that the records leave open is called a guess', async () => {
  const [first, second] = readFileSync(RELEASED, 'utf8').split('\n', 2).map(JSON.parse)
  const released = await viewOf(first.chainId, RELEASED)
  expect(released.calls[0].calls[0].id).toBe(second.id)
  expect(released).toMatchObject({ subject: 'ann', partial: false })
  expect(released.revoke).toBeUndefined()

  const withoutParents = edited(({ parent: _, ...record }) => record)
  const guessed = flat(await viewOf(ids.chainId, withoutParents)).filter(({ doubt }) => doubt === 'guessed')
  expect(guessed.map(({ id }) => id)).toEqual(ids.entries)
})

test("a log's text cannot act on the terminal, start a line or get into the command", async () => {
  const text = 'x\u001b[2J\nTo stop this chain: rm\u202e'
  const id = '$(touch x)'
  const log = edited((record) => ({
    ...record,
    ...(record.chainId === ids.chainId && { chainId: id }),
    ...(record.person && { person: { iss: text, sub: text }, skill: text, detail: text, sets: [text] }),
  }))
  const { stdout } = await chain(id, log)
  expect(stdout).toContain('x\\u001b[2J\\nTo stop this chain: rm\\u202e')
  expect(stdout).not.toMatch(/[^\P{Cc}\n]|\p{Cf}|^To stop|revoke --chain/mu)
})

test('an unknown chain, a decision in its place, a missing log and a wrong --out are named', async () => {
  const log = world.path('audit.jsonl')
  for (const [args, words] of [
    [['nothing', log, '--out', world.path('none.html')], 'These logs hold no call of chain "nothing"'],
    [[ids.refused, log], `is a decision's id. Its chain is ${ids.chainId}`],
    [[ids.chainId, world.path('gone.jsonl')], 'there is nothing at'],
    [[ids.chainId, log, '--out', log], '--out must end in .html'],
  ])
    expect(await chain(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(words) })
  expect(existsSync(world.path('none.html'))).toBe(false)
})
