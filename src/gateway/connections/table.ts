import { IncomingMessage } from 'node:http'
import { constants, Http2ServerRequest, type ServerHttp2Stream } from 'node:http2'
import type { Server, Socket } from 'node:net'
import { entry } from '../../core/collections.js'
import { fileLimit } from '../../core/file-limit.js'
import { busy, type Refusal } from '../../core/refusal.js'
import { noteConnection } from '../../core/turns.js'
import { SHED } from '../../protocols/http/cuts.js'
import type { Wire } from '../../protocols/http/wire.js'
import type { LateReplies } from '../late-replies.js'
import { Connection, keyOf, MAX_HEADER_BYTES, MAX_REQUEST_BYTES, sizeOfHead } from './connection.js'
import { type Burst, Intake, weightOf } from './intake.js'

/** This part of the connections is not taken from strangers, since every new caller starts as one. */
const NEWCOMERS = 1 / 8
/** Calls never fill the table, so there is always a connection to shed. */
const CALLS = 15 / 16
/** A tenant may hold this many times the calls that are still free. */
const SHARE = 15
/** The same for calls whose tenant is still a guess. They count apart from its others, so a full share would be a second. */
const PROVISIONAL_SHARE = 1
/** A tenant with less than this part of the calls does not make way for bodies. */
const MODEST = 1 / 64
/**
 * The memory for unfinished heads, requests whose callers are not yet known, and pipelined ones. Known callers'
 * connections have as much again, so that strangers cannot get those shed.
 */
const MAX_UNPROVEN_BYTES = 20 * 1024 * 1024
const SWEEP_MS = 100

export const SHED_CAUSES = ['stranger', 'idle', 'unfinished', 'flood', 'full'] as const
export type ShedCause = (typeof SHED_CAUSES)[number]

export interface TableOptions {
  capacity(): number
  /** The capacity if there were enough open files. */
  wanted?(): number
  /** How many calls must make way for the bodies that are in memory. */
  displaced?(): number
  /** These have lost their callers, but may still hold a connection to an upstream. */
  readonly lateReplies?: LateReplies
  onShed(cause: ShedCause, connection: Connection): void
}

type Groups = Map<string, Set<Connection>>

const bySocket = new WeakMap<Socket, { table: ConnectionTable; connection: Connection }>()

/**
 * Counts a known caller's call against the share of `payer`, the tenant that it is for, on its listener. It counts until
 * its response has ended or, if `payer` is provisional, until that is `over`.
 */
export const admitCall = (wire: Wire, tenant: string, payer: string, over?: Promise<unknown>) => {
  const found = bySocket.get(wire.socket)
  found?.table.assign(found.connection, tenant)
  return found?.table.admit(found.connection, wire, payer, over)
}

export const noteCutCalls = (socket: Socket, why: Refusal) => bySocket.get(socket)?.connection.noteCut(why)

/** Frees it now, since the reset may never leave. gRPC reads this code as RESOURCE_EXHAUSTED. */
function resetStream(stream: ServerHttp2Stream): void {
  stream.close(constants.NGHTTP2_ENHANCE_YOUR_CALM)
  stream.destroy()
}

/** One listener's connections and calls. When it is full, a new connection takes the place of the least deserving. */
export class ConnectionTable {
  readonly #all = new Map<string, Connection>()
  /** By address, oldest first. */
  readonly #strangers: Groups = new Map()
  readonly #tenants: Groups = new Map()
  readonly #held = new Map<string, number>()
  #strangerCount = 0
  #calls = 0
  #requests = 0
  #extras = 0
  /** Apart, so that strangers cannot fill known callers' turns. */
  readonly #intake = { strangers: new Intake(() => 0), known: new Intake(() => this.options.capacity()) }
  #clock = 0

  constructor(
    server: Server,
    private readonly options: TableOptions,
  ) {
    server.prependListener('connection', (socket: Socket) => this.#accept(socket))
    const sweeper = setInterval(() => this.#sweep(), SWEEP_MS).unref()
    server.once('close', () => clearInterval(sweeper))
  }

  get calls(): number {
    return this.#calls
  }

  get counts() {
    const strangers = this.#strangerCount
    return { strangers, known: this.#all.size - strangers, calls: this.#calls, capacity: this.options.capacity() }
  }

  /** `socket` may be a TLS socket, or an HTTP/2 session's stand-in for one. */
  find(socket: Socket): Connection | undefined {
    const known = bySocket.get(socket)
    if (known) return known.connection
    const connection = this.#all.get(keyOf(socket))
    if (connection) bySocket.set(socket, { table: this, connection })
    return connection
  }

  /** Notes an HTTP/1 request on this socket. */
  begin(socket: Socket): Connection | undefined {
    const connection = this.find(socket)
    if (!connection) return undefined
    connection.requests++
    connection.usedAt = ++this.#clock
    this.#requests++
    return connection
  }

  end(connection: Connection): void {
    connection.requests--
    connection.settledBytes = connection.socket.bytesRead
    this.#requests--
  }

  /** Notes a request that shares its connection with others. It stays in memory until it is read, even if it is refused. */
  addExtra(connection: Connection, request: IncomingMessage | ServerHttp2Stream, headBytes: number): void {
    if (!this.#has(connection)) return
    connection.extras.set(request, headBytes)
    connection.usedAt = ++this.#clock
    this.#extras++
  }

  removeExtra(connection: Connection, request: IncomingMessage | ServerHttp2Stream): void {
    if (connection.extras.delete(request)) this.#extras--
    connection.settledBytes = connection.socket.bytesRead
  }

  /** Counts what has just arrived. True if its sender has to stop. */
  overflows({ tenant, peer }: Connection, burst: Burst, cost: number): boolean {
    return this.#intake[tenant === undefined ? 'strangers' : 'known'].overflows(tenant ?? peer, burst, cost)
  }

  shed(connection: Connection, cause: ShedCause): void {
    if (!this.#has(connection)) return
    connection.isCut = cause === 'flood' || connection.calls.size > 0
    connection.noteCut(SHED)
    this.#drop(connection)
    this.report(connection, cause)
  }

  cutAll(why: Refusal): void {
    for (const connection of this.#all.values()) {
      connection.noteCut(why)
      this.#drop(connection)
    }
  }

  report(connection: Connection, cause: ShedCause): void {
    this.options.onShed(cause, connection)
  }

  /** Notes a request that was answered at once. */
  answered(socket: Socket): void {
    const connection = this.begin(socket)
    if (connection) this.end(connection)
  }

  /** From here on the connection is this tenant's, and no stranger's. */
  assign(connection: Connection, tenant: string): void {
    if (connection.tenant === tenant || !this.#has(connection)) return
    this.#leaveGroup(connection)
    connection.tenant = tenant
    entry(this.#tenants, tenant, () => new Set()).add(connection)
  }

  admit(connection: Connection, wire: Wire, tenant: string, over?: Promise<unknown>): Refusal | undefined {
    if (connection.isCut) return SHED
    const room = Math.floor(this.options.capacity() * CALLS)
    const { lateReplies } = this.options
    const attended = this.#held.get(tenant) ?? 0
    const held = attended + (lateReplies?.sentFor(tenant) ?? 0)
    const displaced = held > room * MODEST ? (this.options.displaced?.() ?? 0) : 0
    const free = room - displaced - this.#calls - (lateReplies?.all.size ?? 0)
    if (held >= free * (over ? PROVISIONAL_SHARE : SHARE))
      return this.#refusal(tenant, held, displaced, Math.max(free, 0))
    const { request, path, query } = wire
    if (request instanceof Http2ServerRequest) this.removeExtra(connection, request.stream)
    const weight = weightOf(path.length + query.length + sizeOfHead(request.rawHeaders))
    this.#held.set(tenant, attended + weight)
    this.#calls += weight
    // A request can count twice, while its tenant is a guess and afterwards.
    const call = { wire }
    connection.calls.add(call)
    const release = () => {
      this.#held.set(tenant, (this.#held.get(tenant) ?? 0) - weight)
      this.#calls -= weight
      connection.calls.delete(call)
    }
    if (over) void over.then(release)
    else wire.onGone(release)
    return undefined
  }

  #refusal(tenant: string, held: number, displaced: number, free: number): Refusal {
    const lacksFiles = this.options.capacity() < (this.options.wanted?.() ?? 0)
    const name = lacksFiles ? `the limit on open files (${fileLimit()})` : 'maxConnections'
    const limit = displaced > 0 ? `${name}, less ${displaced} for large bodies,` : name
    const detail = `${tenant} has ${held} calls under way, and ${limit} leaves ${free} for others`
    return busy(held > 0 ? 'rate_limited' : 'unavailable', lacksFiles ? 'openFiles' : 'maxConnections', detail)
  }

  #has(connection: Connection): boolean {
    return this.#all.get(connection.key) === connection
  }

  #accept(socket: Socket): void {
    noteConnection()
    const connection = new Connection(socket)
    // Its peer has already reset it, or an earlier one from the same port.
    const earlier = this.#all.get(connection.key)
    if (earlier) this.#drop(earlier)
    const hasRoom = this.#makeRoom()
    this.#all.set(connection.key, connection)
    entry(this.#strangers, connection.peer, () => new Set()).add(connection)
    this.#strangerCount++
    socket.once('close', () => this.#forget(connection))
    // Once the server's own listeners have had the socket.
    if (!hasRoom) process.nextTick(() => this.shed(connection, 'full'))
  }

  #makeRoom(): boolean {
    const capacity = this.options.capacity()
    while (this.#all.size >= capacity) {
      const idle = this.#strangerCount > capacity * NEWCOMERS ? undefined : this.#idleOfLargestTenant()
      const victim = idle ?? this.#oldestOfLargestAddress()
      if (!victim) return false
      this.shed(victim, idle ? 'idle' : 'stranger')
    }
    return true
  }

  #oldestOfLargestAddress(): Connection | undefined {
    let largest: Set<Connection> | undefined
    for (const group of this.#strangers.values()) if (group.size > (largest?.size ?? 0)) largest = group
    return largest?.values().next().value
  }

  #idleOfLargestTenant(): Connection | undefined {
    for (const group of [...this.#tenants.values()].sort((a, b) => b.size - a.size)) {
      let oldest: Connection | undefined
      for (const one of group) if (one.calls.size === 0 && (!oldest || one.usedAt < oldest.usedAt)) oldest = one
      if (oldest) return oldest
    }
    return undefined
  }

  #sweep(): void {
    const most = this.#all.size * MAX_HEADER_BYTES + (this.#requests + this.#extras) * MAX_REQUEST_BYTES
    if (most <= MAX_UNPROVEN_BYTES) return
    for (const isKnown of [false, true]) {
      const group = [...this.#all.values()].filter(({ tenant }) => (tenant !== undefined) === isKnown)
      let total = group.reduce((sum, { unprovenBytes }) => sum + unprovenBytes, 0)
      if (total <= MAX_UNPROVEN_BYTES) continue
      const weighed = group.map((connection) => ({ connection, bytes: connection.unprovenBytes }))
      for (const { connection, bytes } of weighed.sort((a, b) => b.bytes - a.bytes)) {
        if (total <= MAX_UNPROVEN_BYTES) break
        total -= bytes
        this.#free(connection)
      }
    }
  }

  /** Over HTTP/2, a known caller keeps its connection and its calls. */
  #free(connection: Connection): void {
    const streams = [...connection.extras.keys()].flatMap((extra) => (extra instanceof IncomingMessage ? [] : extra))
    if (connection.tenant === undefined || streams.length === 0) this.shed(connection, 'unfinished')
    else {
      // A proxy's connection may also carry calls whose tokens are still being checked.
      const answered = streams.filter(({ headersSent }) => headersSent)
      for (const stream of 2 * answered.length >= streams.length ? answered : streams) resetStream(stream)
      this.report(connection, 'unfinished')
    }
  }

  #drop(connection: Connection): void {
    this.#forget(connection)
    connection.socket.destroy()
  }

  #forget(connection: Connection): void {
    if (!this.#has(connection)) return
    this.#all.delete(connection.key)
    this.#extras -= connection.extras.size
    connection.extras.clear()
    this.#leaveGroup(connection)
  }

  #leaveGroup(connection: Connection): void {
    const { tenant, peer } = connection
    const groups = tenant === undefined ? this.#strangers : this.#tenants
    const group = groups.get(tenant ?? peer)
    group?.delete(connection)
    if (group?.size === 0) groups.delete(tenant ?? peer)
    if (tenant === undefined) this.#strangerCount--
  }
}
