import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { demo, demoText, pathsIn, run } from './commands.js'

const TO_MONEY = [
  'retail/storefront',
  'retail/inventory/check-stock',
  'retail/purchasing/restock',
  'finance/payments/pay-supplier',
]

test.concurrent('diff names what lies beyond a new route', async () => {
  const wider = demo(({ agents }) => agents['retail/inventory'].skills['check-stock'].mayCall.push(TO_MONEY[2]))
  const { code, json } = await run(
    { 'old.yaml': demoText, 'new.yaml': wider },
    'diff old.yaml new.yaml --json --fail-on-gain',
  )
  expect(json.gained).toEqual([])
  expect(pathsIn(json.changed)).toEqual([TO_MONEY.join(' > '), TO_MONEY.slice(0, 3).join(' > ')])
  expect(code).toBe(1)
})

test.concurrent('explain does not pass a path whose earlier call is refused', async () => {
  const { code, json } = await run({ 'policy.yaml': demoText }, `explain ${TO_MONEY.join(' ')} --json`)
  expect(json.notes).toEqual([expect.stringContaining('restock is not_delegable')])
  expect(code).toBe(1)
})

test.concurrent('check flags a test of such a path', async () => {
  const policy = demo(({ tests }) => tests.push({ path: TO_MONEY, expect: 'allow' }))
  const { code, json } = await run({ 'policy.yaml': policy }, 'check --strict --json')
  expect(json.lints).toMatchObject([{ lint: 'unreachable' }])
  expect(code).toBe(1)
})

test('check flags a policy file in a sub-folder', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'hopward-test-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  mkdirSync(join(folder, 'retail'))
  writeFileSync(join(folder, 'demo.yaml'), demoText)
  writeFileSync(join(folder, 'retail/deny.yaml'), 'deny: { all: { from: "*", to: "*" } }')
  const { code, stdout } = await hopward(['check', folder, '--json'])
  expect(JSON.parse(stdout).problems).toMatchObject([{ file: join(folder, 'retail/deny.yaml') }])
  expect(code).toBe(1)
})
