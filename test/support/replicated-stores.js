// A primary with one replica, under a Sentinel or in a Cluster, for the enclosing file or `describe`.
// Each gives `primary`, `replica`, and `settings()` for under `store`.
import { afterAll, beforeAll, vi } from 'vitest'
import { reservePort } from './loopback.js'
import { newServer } from './valkey.js'

const LAST_SLOT = 16383

const until = (ask, pattern) =>
  vi.waitUntil(async () => pattern.test(String(await ask())), { timeout: 20_000, interval: 50 })

function useServers({ program, tls, password }, setUp) {
  const all = []
  const group = {}
  async function start(settings, sentinel) {
    const usual = {
      ...(tls && { 'tls-replication': 'yes' }),
      ...(!sentinel && { 'repl-diskless-sync-delay': 0 }),
      ...(password && !sentinel && { requirepass: password, masterauth: password }),
    }
    const server = await newServer({ program, tls, sentinel, settings: { ...usual, ...settings } })
    all.push(server)
    await server.start()
    return server
  }
  beforeAll(async () => {
    Object.assign(group, await setUp(start))
    await until(() => group.primary.admin.info('replication'), /state=online/)
    await until(() => group.replica.admin.info('replication'), /master_link_status:up/)
  }, 60_000)
  afterAll(() => Promise.all(all.map((server) => server.remove())))
  return group
}

/** The address in `url` is dead, so the store is found through `nodes`. */
async function seeds({ tls, password }, server) {
  const url = `${tls ? 'rediss' : 'redis'}://127.0.0.1:${await reservePort()}`
  return { url, nodes: [`127.0.0.1:${server.port}`], password }
}

export const useSentinel = (options) =>
  useServers(options, async (start) => {
    const { password } = options
    const [primary, replica] = [await start(), await start()]
    await replica.admin.replicaof('127.0.0.1', primary.port)
    await until(() => primary.admin.info('replication'), /state=online/)
    const sentinel = { name: 'main', password: password && `sentinel-${password}` }
    const watcher = await start(password && { requirepass: sentinel.password }, [
      `sentinel monitor main 127.0.0.1 ${primary.port} 1`,
      'sentinel down-after-milliseconds main 1500',
      ...(password ? [`sentinel auth-pass main ${password}`] : []),
    ])
    await until(() => watcher.admin.call('SENTINEL', 'REPLICAS', 'main'), /master-link-status,ok/)
    const found = await seeds(options, watcher)
    return { primary, replica, entry: watcher, settings: () => ({ ...found, sentinel }) }
  })

/** Two more primaries, with one slot each, make the majority that a failover needs. */
export const useCluster = (options) =>
  useServers(options, async (start) => {
    const nodes = []
    for (const _ of [1, 2, 3, 4]) {
      const bus = await reservePort()
      const tls = options.tls && { 'tls-cluster': 'yes' }
      const node = await start({ 'cluster-enabled': 'yes', 'cluster-port': bus, 'cluster-node-timeout': 1500, ...tls })
      await node.admin.cluster('SET-CONFIG-EPOCH', nodes.push(Object.assign(node, { bus })))
    }
    const [primary, replica, ...others] = nodes
    await primary.admin.cluster('ADDSLOTSRANGE', others.length, LAST_SLOT)
    for (const [slot, node] of others.entries()) await node.admin.cluster('ADDSLOTS', slot)
    for (const [at, node] of nodes.entries())
      for (const { port, bus } of nodes.slice(0, at)) await node.admin.cluster('MEET', '127.0.0.1', port, bus)
    for (const node of nodes) await until(() => node.admin.cluster('INFO'), /cluster_state:ok/)
    await replica.admin.cluster('REPLICATE', await primary.admin.cluster('MYID'))
    for (const node of nodes) await until(() => node.admin.cluster('NODES'), /slave/)
    const found = await seeds(options, others[0])
    return { primary, replica, entry: others[0], settings: () => ({ ...found, cluster: true }) }
  })
