import { execFile } from 'node:child_process'
import { readdirSync, readFileSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { gunzipSync } from 'node:zlib'
import { expect, test } from 'vitest'
import { lastHead, verifierOf } from '../support/audit-log.js'
import { message } from '../support/messages.js'
import { startReplica } from '../support/replicas.js'
import { useWorld } from '../support/world.js'
import { onlyRawAgent } from './endurance/mixed-load.js'

const ROTATIONS = 12
const world = useWorld({ policy: onlyRawAgent })

async function auditingTo(folder) {
  const replica = await startReplica(world, (config) => Object.assign(config.audit, { file: `${folder}/audit.jsonl` }))
  const caller = replica.caller('retail/kiosk')
  return {
    gateway: replica.gateway,
    verify: await verifierOf(replica),
    file: world.path(`${folder}/audit.jsonl`),
    send: () => caller.send('retail/raw', message('run')),
  }
}

test.each([
  ['create', 'create\ncompress'],
  ['nocreate', 'nocreate\ncompress'],
  ['delaycompress', 'create\ncompress\ndelaycompress'],
  ['copytruncate', 'copytruncate\ncompress'],
  ['SIGHUP', 'create\ncompress\npostrotate\nkill -HUP PID\nendscript'],
  ['SIGUSR1', 'create\ncompress\npostrotate\nkill -USR1 PID\nendscript'],
])(
  'logrotate with %s loses no record under load, and the log verifies',
  { timeout: 120_000 },
  async (name, directives) => {
    const { gateway, file, send, verify } = await auditingTo(name)
    const rules = world.write(
      `${name}.conf`,
      `${file} {\nrotate 100\n${directives.replace('PID', gateway.child.pid)}\n}\n`,
    )
    const replies = []
    let running = true
    const lanes = Array.from({ length: 16 }, async () => {
      while (running) replies.push(await send())
    })
    try {
      for (let round = 0; round < ROTATIONS; round++) {
        const before = replies.length
        while (replies.length < before + 60) await sleep(20)
        await promisify(execFile)('logrotate', ['--force', '--state', world.path(`${name}.state`), rules])
      }
    } finally {
      running = false
      await Promise.all(lanes)
    }
    expect(await gateway.stop('SIGTERM')).toBe(0)

    const files = readdirSync(world.path(name))
    expect(files.filter((one) => !/^audit\.jsonl(\.\d+(\.gz)?)?$/.test(one))).toEqual([])
    expect(files.length).toBeGreaterThanOrEqual(ROTATIONS)
    const ids = files.flatMap((one) => {
      const bytes = readFileSync(world.path(`${name}/${one}`))
      // A rotated file may end in part of a line, which is whole in the next.
      const lines = String(one.endsWith('.gz') ? gunzipSync(bytes) : bytes)
        .split('\n')
        .slice(0, -1)
      return lines.flatMap((line) => JSON.parse(line).id ?? [])
    })
    const written = new Set(ids)
    expect(replies.filter(({ status }) => status !== 200)).toEqual([])
    expect(replies.filter(({ decision }) => !written.has(decision)).length).toBe(0)
    if (name !== 'copytruncate') expect(ids.length - written.size).toBeLessThanOrEqual(ROTATIONS * lanes.length)
    expect(gateway.logs.filter(({ message }) => /debugger/i.test(message))).toEqual([])

    const age = (one) => Number(/\d+/.exec(one)?.[0] ?? 0)
    const oldestFirst = files.sort((a, b) => age(b) - age(a)).map((one) => world.path(`${name}/${one}`))
    expect(await verify(...oldestFirst, '--head', lastHead(gateway))).toMatchObject({
      code: 0,
      problems: [],
      unproved: 0,
      runs: [{ first: 1, end: 'stopped' }],
    })
  },
)

test('the last records before a truncation come back although no call follows', async () => {
  const { file, send } = await auditingTo('quiet')
  const { decision } = await send()
  truncateSync(file)
  await expect.poll(() => readFileSync(file, 'utf8'), { timeout: 10_000 }).toContain(decision)
})

test('calls are refused while the renamed file cannot be replaced', async () => {
  const { file, send } = await auditingTo('blocked')
  renameSync(world.path('blocked'), world.path('moved'))
  writeFileSync(world.path('blocked'), '')
  const before = world.requestCount()
  expect(await send()).toMatchObject({ status: 503, reason: 'unavailable' })
  expect(world.requestCount()).toBe(before)
  rmSync(world.path('blocked'))
  await expect.poll(async () => (await send()).status).toBe(200)
  const { decision } = await send()
  expect(readFileSync(file, 'utf8')).toContain(decision)
})
