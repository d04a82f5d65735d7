import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { parse } from 'yaml'

const MAIN = fileURLToPath(new URL('../../dist/main.js', import.meta.url))
const POLICIES = fileURLToPath(new URL('../../policies', import.meta.url))
const POLICY = readFileSync(join(POLICIES, 'demo.yaml'), 'utf8')

const scratch = mkdtempSync(join(tmpdir(), 'hopward-test-'))
const children = []
afterAll(() => {
  for (const child of children) child.kill('SIGKILL')
  rmSync(scratch, { recursive: true, force: true })
})

/** Runs in an empty folder that is also its temporary folder, with a name that a shell must quote. */
function hopward(...args) {
  const home = mkdtempSync(join(scratch, "it's here "))
  const child = spawn(process.execPath, [MAIN, ...args], { cwd: home, env: { ...process.env, TMPDIR: home } })
  children.push(child)
  const run = { child, home, output: '', status: once(child, 'close').then(([status]) => status) }
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => {
      run.output += text
    })
  }
  return run
}

/** A copy of the demo's folder, with this text as its demo.yaml. */
function policyFolder(name, text) {
  const folder = join(scratch, name)
  cpSync(POLICIES, folder, { recursive: true })
  writeFileSync(join(folder, 'demo.yaml'), text)
  return folder
}

test('the demo policy passes its own tests', async () => {
  const run = hopward('check', POLICIES)
  expect(await run.status, run.output).toBe(0)
})

test("the demo's unchanged agent imports nothing of ours, and names no header of ours", () => {
  const source = readFileSync(new URL('../../src/cli/demo/unchanged/payables.ts', import.meta.url), 'utf8')
  expect(source).toContain("from '@a2a-js/sdk/server'")
  expect(source).not.toMatch(/from '\.|hopward|baggage/i)
})

test('two tours at once show every boundary and leave nothing behind', async () => {
  for (const run of [hopward('demo', '--once'), hopward('demo', '--once')]) {
    expect(await run.status, run.output).toBe(0)
    for (const line of [
      /✓ .*retail\/orders → finance\/payments\/charge +allow\.orders-take-payment/,
      /✗ retail\/storefront → retail\/orders\/place-order +missing_scope/,
      /✗ acme\/buyer → retail\/inventory\/reserve +not_allowed/,
      /✗ acme\/buyer → finance\/payments.* not_found/,
      /✗ acme\/buyer → retail\/inventory.* task_not_found/,
      /✗ .*retail\/purchasing → finance\/payments\/pay-supplier +chain_too_deep/,
      /✗ retail\/orders → finance\/payments\/charge +chain_required/,
      /“check-stock, reserve”[\s\S]*“check-stock”/,
      /✓ .*retail\/inventory → retail\/stock-db\/read-stock +allow\.inventory-keeps-stock/,
      /✓ .*retail\/inventory → retail\/stock-db\/write-stock +allow\.inventory-keeps-stock/,
      /✗ .*retail\/inventory → retail\/stock-db\/write-stock +not_delegable[\s\S]*“kettle: 119 in stock”/,
      /✓ .*\(CancelTask\).*\n.*“cancelled”\n.*✗ .*retail\/orders → finance\/payments\/charge +chain_ended/,
      /\$ hopward revoke --config .*gateway\.yaml' --chain (\S+)\n +Revoked chain \1 /,
      /✗ .*finance\/payments\/charge +revoked[\s\S]*✓ .*finance\/payments\/charge.*\n.*\$25 charged”/,
      /✓ .*finance\/bank → finance\/ledger\/book.*\n.*“\$20000 booked for u-treasurer \(staff, treasury\)”/,
      /✓ finance\/portal for u-intern →.*\n.*\n.*✗ .*finance\/bank\/transfer +missing_person/,
      /✗ finance\/portal for u-intern → finance\/assistant.* task_not_found/,
      /✗ .*finance\/assistant → finance\/payables.* task_not_found/,
      /✗ .*finance\/payables → finance\/bank.* task_not_found/,
      /--person u-intern\n[\s\S]*✗ .*finance\/payables\/pay-invoice +revoked[\s\S]*“\$80 booked for u-treasurer/,
      /✓ .*finance\/payroll → finance\/office\/read-salaries.*\n.*✗ .*finance\/office\/send-mail +denied\s+deny\.no-leak/,
      /(✓ .*finance\/payments\/charge.*\n.*){2}✗ .*finance\/payments\/charge +over_total\s+.*30 is spent/,
      /✗ u-treasurer approves[\s\S]*✓ u-controller approves.*\n.*✓ .*finance\/bank\/transfer[\s\S]*\$90000 booked/,
      /All \d+ steps went as expected/,
    ]) {
      expect(run.output).toMatch(line)
    }
    expect(readdirSync(run.home)).toEqual([])
  }
})

test('the tour fails when the gateway allows what it should refuse', async () => {
  const run = hopward('demo', '--once', '--policies', policyFolder('deep', POLICY.replace('maxHops: 3', 'maxHops: 4')))
  expect(await run.status, run.output).toBe(1)
  expect(run.output).toContain('Expected allow, allow, allow, allow, chain_too_deep; the caller got allow')
  expect(run.output).toMatch(/1 of \d+ steps did not go as expected: 5\./)
})

test('the tour ends, and fails, when the orders that it would cancel and revoke are refused', async () => {
  const policy = POLICY.replace('# deny:\n# ', 'deny:\n').replace('to: ["*"]', 'to: [retail/orders]')
  const run = hopward('demo', '--once', '--policies', policyFolder('locked', policy))
  expect(await run.status, run.output).toBe(1)
  expect(run.output).toContain('Order A did not start')
  expect(run.output).toMatch(/steps did not go as expected: .*9, 10, 15\./)
  expect(readdirSync(run.home)).toEqual([])
})

test('a broken policy stops the demo with its place, and leaves nothing behind', async () => {
  const run = hopward('demo', '--once', '--policies', policyFolder('broken', POLICY.replace('maxHops', 'maxHop')))
  expect(await run.status, run.output).toBe(2)
  expect(run.output).toMatch(/demo\.yaml:\d+/)
  expect(readdirSync(run.home)).toEqual([])
})

describe('while it serves', () => {
  let run
  let policy
  let commands

  beforeAll(async () => {
    const folder = policyFolder('live', POLICY)
    policy = join(folder, 'demo.yaml')
    run = hopward('demo', '--policies', folder)
    while (!run.output.includes('Still serving')) {
      if (run.child.exitCode !== null) throw new Error(run.output)
      await Promise.race([once(run.child.stdout, 'data'), run.status])
    }
    const [setUp, order, largeOrder, checkStock, reserve, card] = run.output
      .split('Try it yourself')[1]
      .match(/(^ {4}.*\n)+/gm)
    commands = { setUp, order, largeOrder, checkStock, reserve, card }
  })

  async function paste(command) {
    const env = { PATH: process.env.PATH }
    return (await promisify(execFile)('sh', ['-ec', commands.setUp + command], { env })).stdout
  }
  const sinceTheTour = () => run.output.split('Still serving')[1]

  test('the printed commands work as printed', async () => {
    const { status } = JSON.parse(await paste(commands.order)).result.task
    expect(status.state).toBe('TASK_STATE_COMPLETED')
    expect(status.message.parts).toEqual([{ text: 'order placed: kettle reserved, $40 charged' }])
    expect(await paste(commands.largeOrder)).toMatch(/^HTTP\S+ 403[\s\S]*hopward-reason: missing_scope/i)
    expect(JSON.parse(await paste(commands.card)).skills.map((skill) => skill.id)).toEqual(['check-stock'])
    await expect.poll(sinceTheTour).toMatch(/✓ .*finance\/payments\/charge[\s\S]*✗ .*missing_scope/)
  })

  test("the partner's printed commands check the stock, and are refused a reservation", async () => {
    const stock = async () => JSON.parse(await paste(commands.checkStock)).result.task.status.message.parts[0].text
    const before = await stock()
    expect(before).toMatch(/^kettle: \d+ in stock$/)
    expect(await paste(commands.reserve)).toMatch(/^HTTP\S+ 403[\s\S]*hopward-reason: not_allowed/i)
    expect(await stock()).toBe(before)
    await expect.poll(sinceTheTour).toMatch(/✗ acme\/buyer → retail\/inventory\/reserve +not_allowed/)
  })

  test('the token endpoint refuses a wrong secret, grant or scope', async () => {
    const [, credentials, url] = /-u (\S+)[\s\S]*?(http:\S+)/.exec(commands.setUp)
    const ask = async (basic, form) => {
      const headers = { authorization: `Basic ${btoa(basic)}` }
      const response = await fetch(url, { method: 'POST', headers, body: new URLSearchParams(form) })
      return [response.status, (await response.json()).error]
    }
    const grant = 'grant_type=client_credentials'
    expect(await ask('storefront:wrong', grant)).toEqual([401, 'invalid_client'])
    expect(await ask(credentials, 'grant_type=password')).toEqual([400, 'unsupported_grant_type'])
    expect(await ask(credentials, `${grant}&scope=orders:high-value`)).toEqual([400, 'invalid_scope'])
  })

  test.each(['finance/payments', 'retail/stock-db'])(
    '%s refuses a caller who goes around the gateway',
    async (name) => {
      const { upstreams } = parse(readFileSync(/Config +(.+)/.exec(run.output)[1], 'utf8'))
      const response = await fetch(upstreams[name].url, {
        method: 'POST',
        headers: { 'content-type': 'application/json', 'a2a-version': '1.0' },
        body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'ListTasks', params: {} }),
      })
      expect(response.status).toBe(401)
    },
  )

  test('a broken edit is reported with its place, and the last good policy stays', async () => {
    writeFileSync(policy, POLICY.replace('maxHops', 'maxHop'))
    await expect.poll(sinceTheTour).toMatch(/policy reload failed[\s\S]*demo\.yaml:\d+/)
    expect(await paste(commands.order)).toContain('order placed')
  })

  test('uncommenting the deny rule locks the storefront out', async () => {
    writeFileSync(policy, POLICY.replace('# deny:\n# ', 'deny:\n'))
    await expect.poll(sinceTheTour).toContain('policy reloaded')
    expect(await paste(`${commands.order.trimEnd()} -i`)).toMatch(/hopward-reason: denied/i)
    await expect.poll(sinceTheTour).toMatch(/✗ .*denied\s+deny\.leaked-credential/)
  })

  test('Ctrl-C stops it and removes its keys', async () => {
    run.child.kill('SIGINT')
    expect(await run.status).toBe(0)
    expect(readdirSync(run.home)).toEqual([])
  })
})
