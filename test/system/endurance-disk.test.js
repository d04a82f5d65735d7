import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { text as readText } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { lastHead, verifierOf } from '../support/audit-log.js'
import { task } from '../support/raw-agent.js'
import { startReplica } from '../support/replicas.js'
import { useWorld } from '../support/world.js'
import { expectAudited, onlyRawAgent, outcomesOf, trusting, underLoad } from './endurance/mixed-load.js'
import { AGENT } from './endurance/protocols.js'

const DISK_BYTES = 8 * 1024 * 1024
const world = useWorld({ policy: onlyRawAgent })

/** A tmpfs in a mount namespace of its own, which needs no privileges and ends with the test. */
async function smallDisk() {
  const mountPoint = world.path('disk')
  mkdirSync(mountPoint, { recursive: true })
  const script = `mount -t tmpfs -o size=${DISK_BYTES} tmpfs "$0" && echo mounted && exec cat`
  const holder = spawn('unshare', ['--map-root-user', '--mount', 'sh', '-c', script, mountPoint])
  onTestFinished(() => holder.kill())
  const failed = readText(holder.stderr).then((text) => Promise.reject(new Error(`No tmpfs: ${text}`)))
  await Promise.race([once(holder.stdout, 'data'), failed])
  const path = (name) => `/proc/${holder.pid}/root${mountPoint}/${name}`
  return {
    path,
    fill: () => expect(() => writeFileSync(path('filler'), Buffer.alloc(DISK_BYTES))).toThrow('ENOSPC'),
    free: () => rmSync(path('filler')),
  }
}

/** Uses up the free pages inside the store's file sooner. */
const withLongIds = ({ result }) => result({ task: task({ id: randomUUID().padEnd(1000, 'x') }) })

test.each([
  ['the store', { store: true }],
  ['the audit file', { audit: true }],
  ['both', { store: true, audit: true }],
])('the disk under %s fills up twice, and the gateway recovers by itself', async (_, { store, audit }) => {
  const agent = world.agents[AGENT]
  const disk = await smallDisk()
  const file = audit ? disk.path('audit.jsonl') : world.path('audit.jsonl')
  const replica = await startReplica(world, (config) =>
    Object.assign(config, { audit: { file } }, store && { dataDir: disk.path('data') }),
  )
  const health = async () => ({
    storeUp: await replica.gateway.metric('hopward_store_up'),
    auditFailing: await replica.gateway.metric('hopward_audit_failing'),
  })

  const load = await underLoad(replica, async ({ refused, served, failures }) => {
    for (let round = 0; round < 2; round++) {
      disk.fill()
      agent.answerAlways(withLongIds)
      await refused('unavailable')
      await expect.poll(health).toMatchObject(audit ? { auditFailing: 1 } : { storeUp: 0 })
      agent.answerAlways(trusting)
      disk.free()
      await served()
      await expect.poll(health).toEqual({ storeUp: 1, auditFailing: 0 })
    }
    expect(outcomesOf({ failures })).toEqual(['unavailable'])
    // What was acknowledged must be in the file, not only in the process.
    await replica.restart()
  })
  expectAudited(load, readFileSync(file, 'utf8').split('\n'))

  const verify = await verifierOf(replica)
  expect(await replica.gateway.stop('SIGTERM')).toBe(0)
  const { code, problems, runs } = await verify(file, '--head', lastHead(replica.gateway))
  expect({ code, problems }).toEqual({ code: 0, problems: [] })
  const ends = runs.map(({ end }) => end)
  expect(ends.includes('failed write')).toBe(Boolean(audit))
  expect(ends.filter((end) => end !== 'failed write')).toEqual(['unclean stop', 'stopped'])
})
