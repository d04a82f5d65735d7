// Runs docs/engines.md against real OPA: its Rego, its command, its rule and its entry in gateway.yaml.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { afterAll, expect, onTestFinished, test, vi } from 'vitest'
import { parse } from 'yaml'
import { grpc } from '../support/bindings/v1.js'
import { reservePort } from '../support/loopback.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const ORDERS = 'retail/orders'
const address = `127.0.0.1:${await reservePort()}`
const page = readFileSync(new URL('../../docs/engines.md', import.meta.url), 'utf8').replaceAll(
  '127.0.0.1:8181',
  address,
)
const blocks = (language) =>
  [...page.matchAll(new RegExp(`\`\`\`${language}\n([^]*?)\`\`\``, 'g'))].map(([, text]) => text)
const [rules, settings] = blocks('yaml').map((text) => parse(text))

let opa
async function startOpa(rego) {
  world.write('hopward.rego', rego)
  const [program, ...args] = blocks('sh')[0].trim().split(' ')
  // Otherwise OPA asks the internet for its latest version.
  opa = spawn(program, [...args, '--skip-version-check'], { cwd: world.dir, stdio: 'ignore' })
  await once(opa, 'spawn')
  await vi.waitFor(async () => expect((await fetch(`http://${address}/health`)).ok).toBe(true), { timeout: 30_000 })
}
async function stopOpa() {
  if (opa?.kill('SIGKILL')) await once(opa, 'close')
}
afterAll(stopOpa)

const world = useWorld({
  binding: grpc,
  policy({ agents, require }) {
    agents[ORDERS].skills['place-order'].inputs.customer = 'string'
    Object.assign(require, rules.require)
  },
  async config(config) {
    config.engines = { opa: { ...settings.engines.opa, timeout: '30s' } }
    await startOpa(blocks('rego')[0])
  },
})

const place = (caller, amount, customer, text) =>
  world.client(caller, ORDERS).send(message('place-order', { data: { amount, customer }, text }))
async function expectPlaced(call) {
  const before = world.agents[ORDERS].received.length
  await call()
  expect(world.agents[ORDERS].received).toHaveLength(before + 1)
}

test("the manual's Rego judges amounts, customers and chains", async () => {
  await expectPlaced(() => place('retail/kiosk', 500, 'c-1042'))
  await expectPlaced(() => place('retail/storefront', 900, 'c-1042'))
  await world.expectRefusal('vetoed', () => place('retail/kiosk', 500.01, 'c-1042'))
  await world.expectRefusal('vetoed', () => place('retail/kiosk', 5, 'c-1313'))
  await world.expectRefusal('vetoed', () => place('retail/storefront', 5, 'c-1313'))
})

test("the manual's Rego lets a follow-up through, and judges any new inputs", async () => {
  const sent = await place('retail/kiosk', 40, 'c-1042', 'need input')
  const followUp = (data) =>
    world.client('retail/kiosk', ORDERS).send(message(undefined, { taskId: (sent.task ?? sent).id, data }))
  await world.expectRefusal('vetoed', () => followUp({ amount: 900, customer: 'c-1042' }))
  await expectPlaced(followUp)
})

test('an undefined rule, and one that is not a boolean, let nothing through', async () => {
  onTestFinished(() => world.changeConfig())
  for (const [path, cause] of [
    ['hopward/alow', 'the rule is undefined'],
    ['hopward', 'neither true nor false'],
  ]) {
    await world.changeConfig(({ engines }) => Object.assign(engines.opa, { url: `http://${address}/v1/data/${path}` }))
    const { record } = await world.expectRefusal('unavailable', () => place('retail/kiosk', 5, 'c-1042'))
    expect(record.detail).toContain(cause)
  }
})

test('calls are refused while OPA is down, and go on once it is back', async () => {
  await stopOpa()
  await world.expectRefusal('unavailable', () => place('retail/kiosk', 5, 'c-1042'))
  await startOpa(blocks('rego')[0])
  await expectPlaced(() => place('retail/kiosk', 5, 'c-1042'))
})
