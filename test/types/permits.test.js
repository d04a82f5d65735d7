import { spawnSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'

const pathOf = (name) => fileURLToPath(new URL(name, import.meta.url))

test('only a permit that holds the judged call reaches an upstream', () => {
  const { status, stdout } = spawnSync(pathOf('../../node_modules/.bin/tsc'), ['-p', pathOf('.')], { encoding: 'utf8' })
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' })
})
