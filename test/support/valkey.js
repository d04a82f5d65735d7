import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { Redis } from 'ioredis'
import { afterAll, beforeAll } from 'vitest'
import { reservePort } from './loopback.js'

/** What docs/replicas.md asks for. */
const DURABLE = { appendonly: 'yes', appendfsync: 'always', 'maxmemory-policy': 'noeviction' }

/**
 * `valkey-server` from PATH, for the enclosing file or `describe`. With `tls`, which is `{ca, cert, key}` in PEM,
 * `tlsUrl` demands a client certificate. `admin` reaches it through a socket file.
 */
export function useValkey({ settings, tls } = {}) {
  let dir
  let args
  let child
  let closed
  const valkey = {
    /** Starts it unless it is running. The data stays. */
    async start() {
      if (child) return void child.kill('SIGCONT')
      child = spawn('valkey-server', args)
      await once(child, 'spawn')
      closed = once(child, 'close')
      await new Promise((resolve, reject) => {
        const lines = []
        createInterface(child.stdout).on('line', (line) =>
          /Ready to accept/.test(line) ? resolve() : lines.push(line),
        )
        closed.then(() => reject(new Error(`valkey-server ended:\n${lines.join('\n')}`)))
      })
      valkey.admin = new Redis({ path: join(dir, 'socket'), password: settings?.requirepass })
    },
    async kill() {
      valkey.admin?.disconnect()
      child?.kill('SIGKILL')
      await closed
      child = undefined
    },
    /** Connections stay open, and nothing is answered. */
    freeze: () => child.kill('SIGSTOP'),
  }

  beforeAll(async () => {
    dir = mkdtempSync(join(tmpdir(), 'hopward-valkey-'))
    const all = { bind: '127.0.0.1', port: await reservePort(), unixsocket: join(dir, 'socket'), dir, save: '' }
    valkey.url = `redis://127.0.0.1:${all.port}`
    if (tls) {
      for (const [setting, pem] of Object.entries({ 'ca-cert': tls.ca, cert: tls.cert, key: tls.key })) {
        all[`tls-${setting}-file`] = join(dir, `${setting}.pem`)
        writeFileSync(join(dir, `${setting}.pem`), pem)
      }
      all['tls-port'] = await reservePort()
      valkey.tlsUrl = `rediss://127.0.0.1:${all['tls-port']}`
    }
    args = Object.entries({ ...all, ...DURABLE, ...settings }).flatMap(([name, value]) => [`--${name}`, String(value)])
    await valkey.start()
  })
  afterAll(async () => {
    await valkey.kill()
    rmSync(dir, { recursive: true, force: true })
  })
  return valkey
}
