import { generateKeyPairSync } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { AuditLog } from '../../dist/audit/audit-log.js'
import { message } from '../support/messages.js'
import { startReplica } from '../support/replicas.js'
import { stall } from '../support/stall.js'
import { useWorld } from '../support/world.js'

const world = useWorld()
const KEY = { kid: 'only', privateKey: generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey }

/** A gateway that audits to a pipe, whose reading end is `sink`. */
async function auditToPipe() {
  const replica = await startReplica(world, (config) => delete config.audit)
  const caller = replica.caller('retail/kiosk')
  const send = () => caller.send('retail/inventory', message('check-stock'))
  expect((await send()).status).toBe(200)
  return { gateway: replica.gateway, sink: replica.gateway.child.stdout, send }
}

async function expectClosed(gateway, send) {
  const before = world.requestCount()
  expect(await send()).toMatchObject({ status: 503, reason: 'unavailable' })
  expect(world.requestCount()).toBe(before)
  expect(await gateway.metric('hopward_audit_failing')).toBe(1)
}

test('a sink that fails refuses calls', async () => {
  const { gateway, sink, send } = await auditToPipe()
  sink.destroy()
  await expectClosed(gateway, send)
})

test('a sink that blocks refuses calls until it drains, and every call that went on has its record', async () => {
  const before = world.requestCount()
  const { gateway, sink, send } = await auditToPipe()
  const replies = []
  sink.pause()
  try {
    while (replies.every(({ status }) => status === 200))
      replies.push(...(await Promise.all(Array.from({ length: 20 }, send))))
    await expectClosed(gateway, send)
  } finally {
    sink.resume()
  }
  const allowed = replies.filter(({ status }) => status === 200).map(({ decision }) => decision)
  expect(world.requestCount() - before).toBe(allowed.length + 1)

  await expect.poll(() => gateway.metric('hopward_audit_failing')).toBe(0)
  expect((await send()).status).toBe(200)
  await expect.poll(() => gateway.stdout.map((line) => JSON.parse(line).id)).toEqual(expect.arrayContaining(allowed))
})

test('a stall of the process is not held against the sink', async () => {
  const [file, errors] = [world.path('stalled.jsonl'), []]
  const settings = { file, headFile: world.path('stalled-head.json'), key: () => KEY }
  const audit = new AuditLog(settings, (level, said) => level === 'error' && errors.push(said))
  onTestFinished(() => audit.close())
  expect(await stall(2100, () => audit.write({ id: 'in-flight' }))).toBe(true)
  expect(readFileSync(file, 'utf8')).toContain('in-flight')
  expect(errors).toEqual([])
})
