import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { gunzipSync } from 'node:zlib'
import { open } from 'lmdb'
import { describe, expect, test } from 'vitest'
import { policy } from '../fixtures/format-1/deployment.js'
import { hopwardWith } from '../support/policy-files.js'
import { fixture, readLines, upgradeContract } from '../support/upgrade.js'

describe('the embedded store', () => {
  upgradeContract({
    exportFile: 'embedded-export.jsonl',
    store: () => undefined,
    install(world) {
      mkdirSync(world.path('data-0'))
      writeFileSync(world.path('data-0/owners.mdb'), gunzipSync(readFileSync(fixture('owners.mdb.gz'))))
    },
    async formatOf(world) {
      const file = open({ path: world.path('data-0/owners.mdb'), encoding: 'json' })
      const format = file.openDB({ name: 'meta' }).get('format')
      await file.close()
      return format
    },
  })
})

describe('the released audit log', () => {
  const log = fixture('audit.jsonl')
  const records = readLines(log)
  const run = (args, rules = policy) =>
    hopwardWith({ 'policy.yaml': JSON.stringify(rules) }, [...args, '--policies', 'policy.yaml'])

  test('replays with no change under its own policy', async () => {
    const { code, output } = await run(['replay', log])
    expect(output).toContain(`${records.filter(({ facts }) => facts).length} calls replayed`)
    expect(code, output).toBe(0)
  })

  test('shows what another policy would change', async () => {
    const { code, output } = await run(['replay', log], { ...policy, require: {} })
    expect(output).toMatch(/missing_scope +allow/)
    expect(code, output).toBe(1)
  })

  test.each([
    ['allow', ({ decision, chain }) => decision === 'allow' && chain.length > 1],
    ['task_not_found', ({ reason }) => reason === 'task_not_found'],
    ['chain_invalid', ({ reason }) => reason === 'chain_invalid'],
    ['missing_scope', ({ reason }) => reason === 'missing_scope'],
  ])('explains a decision of %s', async (outcome, wanted) => {
    const { id, target } = records.find(wanted)
    const { output } = await run(['explain', '--decision', id, '--audit', log])
    expect(output.split('\n')[0]).toMatch(new RegExp(`${target}.*: ${outcome}`))
  })
})
