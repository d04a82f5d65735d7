import { readFileSync } from 'node:fs'
import { expect, onTestFinished, test, vi } from 'vitest'
import { AuditLog } from '../../dist/audit/audit-log.js'
import { loadKeySet } from '../../dist/cli/keys-option.js'
import { lastHead, verifierOf } from '../support/audit-log.js'
import { message } from '../support/messages.js'
import { shareKeys } from '../support/replicas.js'
import { useWorld } from '../support/world.js'
import { onlyRawAgent } from './endurance/mixed-load.js'

const world = useWorld({ policy: onlyRawAgent, config: shareKeys })

test('a running gateway proves its latest records by itself, although no call follows', async () => {
  const verify = await verifierOf(world)
  const { decision } = await world.caller('retail/kiosk').send('retail/raw', message('run'))
  const { seq } = await world.audit.outcome(decision)
  const signed = () => Number(lastHead(world.gateway).split(':')[1])
  await expect.poll(signed, { timeout: 40_000 }).toBeGreaterThan(seq)
  expect(await verify(world.path('audit.jsonl'), '--head', lastHead(world.gateway))).toMatchObject({
    code: 0,
    unproved: 0,
    runs: [{ end: 'open' }],
  })
})

test('the write that brings the unproved records to 10,000 proves them', async () => {
  const verify = await verifierOf(world)
  const keys = await loadKeySet([world.path('keys.json')])
  // With no timer, only the count can cause a checkpoint.
  vi.useFakeTimers({ toFake: ['setInterval'] })
  const file = world.path('busy.jsonl')
  const log = new AuditLog({ file, headFile: world.path('head.json'), key: () => keys.active(Date.now()) }, () => {})
  vi.useRealTimers()
  onTestFinished(() => log.close())
  const write = (length) => Promise.all(Array.from({ length }, (_, id) => log.write({ id, decision: 'deny' })))

  for (const length of [5000, 4999]) await write(length)
  expect(await verify(file)).toMatchObject({ code: 0, unproved: 9999 })
  await write(1)
  expect(await verify(file)).toMatchObject({ code: 0, unproved: 0 })
  await write(9999)
  expect(await verify(file)).toMatchObject({ code: 0, unproved: 9999 })
  expect(readFileSync(file, 'utf8').match(/"event":"\w+"/g)).toEqual(['"event":"start"', '"event":"interval"'])
})
