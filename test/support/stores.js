import { randomUUID } from 'node:crypto'
import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { stringify } from 'yaml'
import { createKeyFile } from '../../dist/chain/key-file.js'
import { loadConfig } from '../../dist/config/load.js'
import { EmbeddedStore } from '../../dist/store/embedded.js'
import { openStore } from '../../dist/store/open.js'
import { hopward } from './cli.js'

export const ownedTask = (id = randomUUID(), agent = 'retail/orders') => ({ kind: 'task', agent, id })
export const heldBy = (owner, fields) => ({ owner, createdAt: Date.now(), ...fields })
export const newCounter = () => ({ name: `chain ${randomUUID()}`, expiresAt: Date.now() + 600_000 })

/** An empty store of its own, until the test ends. `settings` go under `store`, and `files` beside the configuration. */
export async function newStore(settings, files = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'hopward-store-'))
  const path = (name) => join(dir, name)
  const opened = new Set()
  const logs = []
  const close = async () => {
    for (const store of opened) await store.close()
    opened.clear()
  }
  onTestFinished(async () => {
    await close()
    rmSync(dir, { recursive: true, force: true })
  })

  const config = {
    publicUrl: 'http://127.0.0.1:8443',
    policies: 'policy.yaml',
    keys: 'keys.json',
    store: { prefix: `${randomUUID()}:`, ...settings },
  }
  await createKeyFile(path('keys.json'))
  const all = { 'policy.yaml': 'version: 1\n', 'gateway.yaml': stringify(config), ...files }
  for (const [name, text] of Object.entries(all)) writeFileSync(path(name), text)

  return {
    path,
    logs,
    close,
    async open() {
      const log = (level, message, fields) => logs.push({ level, message, ...fields })
      const store = await openStore(await loadConfig(path('gateway.yaml')), log)
      opened.add(store)
      return store
    },
    run: (...args) => hopward([...args, '--config', path('gateway.yaml')]),
  }
}

/** A folder for embedded stores, until the test ends. Its `copy` is what a crash at this moment would leave. */
export function embeddedFolder(from) {
  const dir = mkdtempSync(join(tmpdir(), 'hopward-store-'))
  if (from) cpSync(from, dir, { recursive: true, filter: (path) => !path.endsWith('-lock') })
  const opened = new Set()
  const logs = []
  const close = (store) => opened.delete(store) && store.close()
  const remove = async () => {
    for (const store of opened) await close(store)
    rmSync(dir, { recursive: true, force: true })
  }
  onTestFinished(remove)
  return {
    logs,
    close,
    remove,
    path: (name) => join(dir, name),
    copy: () => embeddedFolder(dir),
    open(options) {
      const store = new EmbeddedStore(
        dir,
        (level, message, fields) => logs.push({ level, message, ...fields }),
        options,
      )
      opened.add(store)
      return store
    },
  }
}
