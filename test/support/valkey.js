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

export const VALKEY = 'valkey-server'
/** Valkey's package may have a program of this name too. */
export const REDIS = process.env.HOPWARD_TEST_REDIS ?? 'redis-server'

/**
 * A server that is not started yet. With `tls`, which is `{ca, cert, key}` in PEM, `tlsUrl` demands a client
 * certificate. `admin` reaches it through a socket file. With `sentinel`, lines of its configuration, it is a Sentinel.
 * `extra` is more such lines.
 */
export async function newServer({ program = VALKEY, settings, tls, sentinel, extra = [] } = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'hopward-valkey-'))
  const all = { bind: '127.0.0.1', port: await reservePort(), unixsocket: join(dir, 'socket'), dir }
  if (tls) {
    for (const [setting, pem] of Object.entries({ 'ca-cert': tls.ca, cert: tls.cert, key: tls.key })) {
      all[`tls-${setting}-file`] = join(dir, `${setting}.pem`)
      writeFileSync(join(dir, `${setting}.pem`), pem)
    }
    all['tls-port'] = await reservePort()
  }
  const file = join(dir, 'server.conf')
  const lines = Object.entries({ ...all, ...(!sentinel && { save: '', ...DURABLE }), ...settings }).map(
    ([name, value]) => `${name} ${JSON.stringify(String(value))}`,
  )
  writeFileSync(file, [...lines, ...extra, ...(sentinel ?? []), ''].join('\n'))

  let child
  let closed
  const server = {
    url: `redis://127.0.0.1:${all.port}`,
    tlsUrl: tls && `rediss://127.0.0.1:${all['tls-port']}`,
    /** For other servers. */
    port: all['tls-port'] ?? all.port,
    /** Starts it unless it is running. The data stays. */
    async start() {
      if (child) return void child.kill('SIGCONT')
      child = spawn(program, sentinel ? [file, '--sentinel'] : [file])
      await once(child, 'spawn')
      closed = once(child, 'close')
      await new Promise((resolve, reject) => {
        const said = []
        createInterface(child.stdout).on('line', (line) =>
          /Ready to accept|\+monitor/.test(line) ? resolve() : said.push(line),
        )
        closed.then(() => reject(new Error(`${program} ended:\n${said.join('\n')}`)))
      })
      server.admin = new Redis({ path: join(dir, 'socket'), password: settings?.requirepass })
    },
    async kill() {
      server.admin?.disconnect()
      child?.kill('SIGKILL')
      await closed
      child = undefined
    },
    /** Connections stay open, and nothing is answered. */
    freeze: () => child.kill('SIGSTOP'),
    data: join(dir, 'appendonlydir'),
    async remove() {
      await server.kill()
      rmSync(dir, { recursive: true, force: true })
    },
  }
  return server
}

/** A running `newServer`, for the enclosing file or `describe`. */
export function useValkey(options) {
  const valkey = {}
  beforeAll(async () => {
    Object.setPrototypeOf(valkey, await newServer(options))
    await valkey.start()
  })
  afterAll(() => valkey.remove())
  return valkey
}
