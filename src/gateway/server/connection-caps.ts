import type { Server as HttpServer } from 'node:http'
import type { Server } from 'node:net'
import { Counter } from 'prom-client'
import { type Config, listensWithTls } from '../../config/schema.js'
import { latest } from '../../core/collections.js'
import { connectionLimit, fileLimit, socketsPerSide } from '../../core/file-limit.js'
import { watchHttp1 } from '../connections/arrivals.js'
import { ConnectionTable, SHED_CAUSES, type ShedCause, type TableOptions } from '../connections/table.js'
import { idleConnections } from '../upstream/pool.js'
import type { Assembly } from './assemble.js'

/** For each of the admin and console listeners. */
const SIDE_CONNECTIONS = 32
const LOG_EVERY_MS = 10_000

/**
 * By who has TLS. At their worst, each takes about 240 MiB, which is what 512 MiB leaves beside a lean budget for
 * bodies, garbage and the process itself. TLS to an upstream costs most, since it decrypts all that has arrived.
 */
const USUAL_CONNECTIONS = { neither: 3400, callers: 1200, upstreams: 1000, both: 700 }
/** Calls and bodies draw on the same memory. Past this part of the calls, bodies get less. */
const LEAN_FROM = 1 / 2
const REVIEW_LEAN_MS = 100
/** And bodies that already have more keep up to this part of the calls out. */
const DISPLACED = 2 / 5

function usualConnections(config: Config): number {
  const toCallers = listensWithTls(config)
  const toUpstreams = Object.values(config.upstreams).some(({ url, restUrl, grpcUrl }) =>
    [url, restUrl, grpcUrl].some((address) => address && new URL(address).protocol === 'https:'),
  )
  if (toUpstreams) return USUAL_CONNECTIONS[toCallers ? 'both' : 'upstreams']
  return USUAL_CONNECTIONS[toCallers ? 'callers' : 'neither']
}

const wantedConnections = (config: Config) => config.limits.maxConnections ?? usualConnections(config)

/** The most callers' connections that are kept under this configuration. */
export const maxConnections = (config: Config) => connectionLimit(wantedConnections(config))

interface Unlogged {
  readonly shed: Partial<Record<ShedCause, number>>
  readonly lastPeer: string
  readonly lastTenant?: string
}

/** Logs the first at once, and from then on what has come together. */
function summingUp(write: (fields: Unlogged) => void): TableOptions['onShed'] {
  let unlogged: Unlogged | undefined
  let isQuiet = true
  const report = () => {
    isQuiet = !unlogged
    if (!unlogged) return
    write(unlogged)
    unlogged = undefined
    setTimeout(report, LOG_EVERY_MS).unref()
  }
  return (cause, { peer, tenant }) => {
    const shed = { ...unlogged?.shed, [cause]: (unlogged?.shed[cause] ?? 0) + 1 }
    unlogged = { ...unlogged, shed, lastPeer: peer, ...(tenant && { lastTenant: tenant }) }
    if (isQuiet) report()
  }
}

type ListenerName = 'main' | 'admin' | 'console' | 'outbound'

/** Gives each listener its cap, and reports what they shed. */
export class ConnectionCaps {
  readonly #tables = new Map<ListenerName, ConnectionTable>()
  readonly #shed: Counter

  constructor(private readonly assembly: Assembly) {
    const { metrics } = assembly.services
    this.#shed = new Counter({
      name: 'hopward_connections_shed_total',
      help: 'Connections that were closed to make room.',
      labelNames: ['listener', 'cause'],
      registers: [metrics.registry],
    })
    metrics.gauge('hopward_connections', 'Open connections.', ['listener', 'caller'], () =>
      [...this.#tables].flatMap(([listener, { counts }]) => [
        [{ listener, caller: 'stranger' }, counts.strangers] as const,
        [{ listener, caller: 'known' }, counts.known] as const,
      ]),
    )
    metrics.gauge('hopward_connections_limit', 'The most connections that a listener keeps.', ['listener'], () =>
      [...this.#tables].map(([listener, { counts }]) => [{ listener }, counts.capacity]),
    )
    metrics.gauge('hopward_open_calls', "Known callers' calls and streams under way.", [], () => [
      [{}, this.#tables.get('main')?.counts.calls ?? 0],
    ])
  }

  main(server: Server): ConnectionTable {
    const { snapshots, services } = this.assembly
    const { buffers, lateReplies } = services
    let capacity = 0
    let wanted = 0
    const takeUp = () => {
      const { config } = snapshots.current
      wanted = wantedConnections(config)
      capacity = maxConnections(config)
      if (config.limits.maxConnections !== undefined && capacity < wanted) {
        const fields = { wanted, maxConnections: capacity, fileLimit: fileLimit() }
        services.log('warn', 'the limit on open files is too low for limits.maxConnections', fields)
      }
    }
    takeUp()
    snapshots.onSwap((now, before) => {
      if (now.config === before.config) return
      const was = capacity
      takeUp()
      if (capacity !== was) services.log('info', 'the limit on connections has changed', { maxConnections: capacity })
    })
    const displaced = () => {
      const excess = buffers.excess(snapshots.current.config.limits.maxBufferedBytes)
      // What a low limit on open files has taken off is not taken again.
      return Math.max(0, Math.floor(excess * DISPLACED * wanted) - (wanted - capacity))
    }
    const table = this.#cap('main', server, { capacity: () => capacity, wanted: () => wanted, displaced, lateReplies })
    buffers.openCalls = () => table.calls
    let isLean = false
    // A connection keeps its buffers when its call is over.
    const lingering = () => Math.max(table.counts.known, table.calls + idleConnections())
    buffers.isLean = () => {
      isLean = table.calls > wanted * LEAN_FROM || (isLean && lingering() > wanted * LEAN_FROM)
      return isLean
    }
    // Calls come and go while no body asks.
    let wasLean = false
    const review = setInterval(() => {
      const hasEnded = !buffers.isLean() && wasLean
      wasLean = isLean
      if (hasEnded) buffers.admit()
    }, REVIEW_LEAN_MS).unref()
    server.once('close', () => clearInterval(review))
    return table
  }

  side(listener: 'admin' | 'console', server: HttpServer): ConnectionTable {
    const table = this.#cap(listener, server, { capacity: () => SIDE_CONNECTIONS })
    watchHttp1(server, table)
    return table
  }

  /** A call holds two of the descriptors that are kept for upstreams, so these leave half of those to the others. */
  outbound(server: Server): ConnectionTable {
    const limitFor = latest((config: Config) => Math.min(maxConnections(config), Math.floor(socketsPerSide() / 4)))
    const { snapshots } = this.assembly
    return this.#cap('outbound', server, {
      capacity: () => limitFor(snapshots.current.config),
      wanted: () => wantedConnections(snapshots.current.config),
    })
  }

  #cap(listener: ListenerName, server: Server, options: Omit<TableOptions, 'onShed'>): ConnectionTable {
    for (const cause of SHED_CAUSES) this.#shed.inc({ listener, cause }, 0)
    const { log } = this.assembly.services
    const logFlood = summingUp((fields) => log('warn', 'connections brought too much at once', { listener, ...fields }))
    const logOthers = summingUp((fields) =>
      log('warn', 'connections were closed to make room', { listener, limit: options.capacity(), ...fields }),
    )
    const table = new ConnectionTable(server, {
      ...options,
      onShed: (cause, connection) => {
        this.#shed.inc({ listener, cause })
        const log = cause === 'flood' ? logFlood : logOthers
        log(cause, connection)
      },
    })
    this.#tables.set(listener, table)
    return table
  }
}
