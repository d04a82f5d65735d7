// What a server says of itself, and what follows from that.
import type { Redis } from 'ioredis'
import type { Log } from '../core/log.js'

export type ServerInfo = ReadonlyMap<string, string>

/** With any other value the server can forget what it has acknowledged. */
const DURABLE = { appendonly: 'yes', appendfsync: 'always', 'maxmemory-policy': 'noeviction' }

export const IS_CLUSTER = 'it is a node of a Cluster: set `cluster: true` under `store`'
export const IS_REPLICA =
  'it is a read-only replica: give `url` the address of the primary, or of a Sentinel together with `sentinel.name`'
const IS_SENTINEL = 'it is a Sentinel: set `sentinel: { name: NAME }` under `store`, with the name of its primary'

export const parseInfo = (text: string): ServerInfo =>
  new Map([...text.matchAll(/^(\w+):(.*)$/gm)].map(([, name = '', value = '']) => [name, value]))

/** Why this server cannot be the store, with the remedy. */
export function wrongKind(info: ServerInfo, expectsCluster: boolean): string | undefined {
  const mode = info.get('server_mode') ?? info.get('redis_mode')
  if (mode === 'sentinel') return IS_SENTINEL
  if (mode === 'cluster' && !expectsCluster) return IS_CLUSTER
  return info.get('role') === 'slave' ? IS_REPLICA : undefined
}

/** A replica reports once a second, so one that has been silent for longer hangs. */
export const hasLiveReplica = (info: ServerInfo) =>
  [...info].some(([name, value]) => /^slave\d+$/.test(name) && /state=online.*\blag=[0-2]\b/.test(value))

export function warnIfForgetful(log: Log, setting: keyof typeof DURABLE, found: unknown): void {
  const wanted = DURABLE[setting]
  if (found !== undefined && found !== wanted)
    log('warn', 'the store may forget owners, ends and budgets', { setting, found, wanted })
}

export async function checkPersistence(server: Redis, log: Log): Promise<void> {
  for (const setting of ['appendonly', 'appendfsync'] as const) {
    // Managed services often disable CONFIG.
    const reply = await server.config('GET', setting).catch(() => [])
    warnIfForgetful(log, setting, Object.values(Object(reply)).at(-1))
  }
}
