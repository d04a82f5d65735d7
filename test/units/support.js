import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll } from 'vitest'
import { logToStderr } from '../../dist/core/log.js'
import { Refusal } from '../../dist/core/refusal.js'
import { compileOrThrow } from '../../dist/policy/compile.js'
import { EmbeddedStore } from '../../dist/store/embedded.js'

export const NOW = Date.UTC(2030, 0, 1)

export const policyOf = (document) =>
  compileOrThrow([
    { name: 'policy.json', bytes: Buffer.from(JSON.stringify({ version: 1, tenants: ['a', 'b', 'c'], ...document })) },
  ])

/** A refusal as one line, `reason rule challenge: cause`. Anything else is `ok`. */
export function verdict(result) {
  if (!(result instanceof Refusal)) return 'ok'
  const { rule, challenge, detail, message } = result.fields
  return `${[result.reason, rule, challenge].filter(Boolean).join(' ')}: ${detail ?? message ?? ''}`
}

/** A folder, and an embedded store in it, that last as long as the test file. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'hopward-units-'))
  const store = new EmbeddedStore(folder, logToStderr)
  afterAll(async () => {
    await store.close()
    rmSync(folder, { recursive: true })
  })
  return { folder, store }
}
