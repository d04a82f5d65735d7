import type { ServerResponse } from 'node:http'
import type { Http2ServerRequest } from 'node:http2'
import type { Server, Socket } from 'node:net'
import { entry } from '../core/collections.js'
import { fileLimit } from '../core/file-limit.js'
import { busy, type Refusal } from '../core/refusal.js'
import { noteConnection } from '../core/turns.js'
import type { Wire } from '../protocols/http/wire.js'
import type { LateReplies } from './late-replies.js'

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
/** A call counts once more for each of these in its head, which it keeps until it ends. */
const HEAD_UNIT = 8 * 1024
export const MAX_HEADER_BYTES = 64 * 1024
/** What a request is taken to cost besides its head. */
const REQUEST_BYTES = 8 * 1024
/** The memory for unfinished heads, requests whose callers are not yet known, and pipelined ones. */
const MAX_UNPROVEN_BYTES = 20 * 1024 * 1024
const SWEEP_MS = 100

export const SHED_CAUSES = ['stranger', 'idle', 'unfinished', 'full'] as const
export type ShedCause = (typeof SHED_CAUSES)[number]

export interface Connection {
  readonly table: ConnectionTable
  /** The TCP socket, under any TLS. */
  readonly socket: Socket
  readonly key: string
  readonly peer: string
  /** That of its latest known caller. */
  tenant: string | undefined
  /** In the pipeline, whoever sent them. Over HTTP/2, until their streams close. */
  requests: number
  /** Of those over HTTP/2, where compression hides it from the socket's count. */
  headBytes: number
  /** Of known callers, until their responses are over. A connection that has one never makes way for another. */
  calls: number
  /** Pipelined requests whose responses wait for earlier ones. */
  queued: number
  usedAt: number
  /** `bytesRead` when its latest request was over. */
  settledBytes: number
}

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

const bySocket = new WeakMap<Socket, Connection>()
/** A table may stand for several ports, and the kernel reuses a source port for each. */
const keyOf = (socket: Socket) =>
  `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress} ${socket.localPort}`

/**
 * Counts a known caller's call against the share of `payer`, the tenant that it is for, on its listener. It counts until
 * its response has ended or, if `payer` is provisional, until that is `over`.
 */
export const admitCall = (wire: Wire, tenant: string, payer: string, over?: Promise<unknown>) => {
  const connection = bySocket.get(wire.socket)
  connection?.table.assign(connection, tenant)
  return connection?.table.admit(connection, wire, payer, over)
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
  #queued = 0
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

  /** Notes a request on this socket, which may be a TLS socket or an HTTP/2 session's stand-in for one. */
  begin(socket: Socket): Connection | undefined {
    const connection = this.#find(socket)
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

  /** A stranger can leave a thousand answers unread on one HTTP/2 connection. */
  countStream({ stream, rawHeaders }: Http2ServerRequest): void {
    const connection = stream.session && this.begin(stream.session.socket)
    if (!connection) return
    const bytes = rawHeaders.reduce((sum, text) => sum + text.length, 0)
    connection.headBytes += bytes
    stream.once('close', () => {
      connection.headBytes -= bytes
      this.end(connection)
    })
  }

  /** Notes a pipelined request, which stays in memory until its turn even if it is refused. False if it was shed. */
  queue(socket: Socket, response: ServerResponse): boolean {
    const connection = this.#find(socket)
    if (!connection || !this.#has(connection)) return false
    const count = (by: number) => {
      connection.queued += by
      this.#queued += by
    }
    count(1)
    response.once('socket', () => this.#has(connection) && count(-1))
    // One turn of the event loop can bring tens of thousands.
    if (this.#queued * REQUEST_BYTES > MAX_UNPROVEN_BYTES) this.#sweep()
    return this.#has(connection)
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
    const room = Math.floor(this.options.capacity() * CALLS)
    const { lateReplies } = this.options
    const attended = this.#held.get(tenant) ?? 0
    const held = attended + (lateReplies?.sentFor(tenant) ?? 0)
    const displaced = held > room * MODEST ? (this.options.displaced?.() ?? 0) : 0
    const free = room - displaced - this.#calls - (lateReplies?.all.size ?? 0)
    if (held >= free * (over ? PROVISIONAL_SHARE : SHARE))
      return this.#refusal(tenant, held, displaced, Math.max(free, 0))
    let headBytes = wire.path.length + wire.query.length
    for (const text of wire.request.rawHeaders) headBytes += text.length
    const weight = 1 + Math.floor(headBytes / HEAD_UNIT)
    this.#held.set(tenant, attended + weight)
    this.#calls += weight
    connection.calls++
    const release = () => {
      this.#held.set(tenant, (this.#held.get(tenant) ?? 0) - weight)
      this.#calls -= weight
      connection.calls--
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

  #find(socket: Socket): Connection | undefined {
    const known = bySocket.get(socket)
    if (known) return known
    const connection = this.#all.get(keyOf(socket))
    if (connection) bySocket.set(socket, connection)
    return connection
  }

  #has(connection: Connection): boolean {
    return this.#all.get(connection.key) === connection
  }

  #accept(socket: Socket): void {
    noteConnection()
    const connection: Connection = {
      table: this,
      socket,
      key: keyOf(socket),
      peer: socket.remoteAddress ?? '',
      tenant: undefined,
      requests: 0,
      headBytes: 0,
      calls: 0,
      queued: 0,
      usedAt: 0,
      settledBytes: 0,
    }
    // Its peer has already reset it, or an earlier one from the same port.
    const earlier = this.#all.get(connection.key)
    if (earlier) this.#drop(earlier)
    const hasRoom = this.#makeRoom()
    this.#all.set(connection.key, connection)
    entry(this.#strangers, connection.peer, () => new Set()).add(connection)
    this.#strangerCount++
    socket.once('close', () => this.#forget(connection))
    // Once the server's own listeners have had the socket.
    if (!hasRoom) process.nextTick(() => this.#shed(connection, 'full'))
  }

  #makeRoom(): boolean {
    const capacity = this.options.capacity()
    while (this.#all.size >= capacity) {
      const idle = this.#strangerCount > capacity * NEWCOMERS ? undefined : this.#idleOfLargestTenant()
      const victim = idle ?? this.#oldestOfLargestAddress()
      if (!victim) return false
      this.#shed(victim, idle ? 'idle' : 'stranger')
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
      for (const one of group) if (one.calls === 0 && (!oldest || one.usedAt < oldest.usedAt)) oldest = one
      if (oldest) return oldest
    }
    return undefined
  }

  /** Node's parsers say nothing until a head is whole, so the bytes are counted from outside. */
  #sweep(): void {
    const most = this.#all.size * MAX_HEADER_BYTES + this.#requests * (MAX_HEADER_BYTES + REQUEST_BYTES)
    if (most + this.#queued * REQUEST_BYTES <= MAX_UNPROVEN_BYTES) return
    let total = 0
    for (const connection of this.#all.values()) total += unprovenBytes(connection)
    if (total <= MAX_UNPROVEN_BYTES) return
    const weighed = [...this.#all.values()].map((connection) => ({ connection, bytes: unprovenBytes(connection) }))
    for (const { connection, bytes } of weighed.sort((a, b) => b.bytes - a.bytes)) {
      if (total <= MAX_UNPROVEN_BYTES) return
      total -= bytes
      this.#shed(connection, 'unfinished')
    }
  }

  #shed(connection: Connection, cause: ShedCause): void {
    this.#drop(connection)
    this.options.onShed(cause, connection)
  }

  #drop(connection: Connection): void {
    this.#forget(connection)
    connection.socket.destroy()
  }

  #forget(connection: Connection): void {
    if (!this.#has(connection)) return
    this.#all.delete(connection.key)
    this.#queued -= connection.queued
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

function unprovenBytes({ socket, requests, headBytes, calls, queued, settledBytes }: Connection): number {
  if (calls > 0) return queued * REQUEST_BYTES
  return (
    Math.max(requests, queued) * REQUEST_BYTES +
    Math.max(headBytes, Math.min(socket.bytesRead - settledBytes, (requests + 1) * MAX_HEADER_BYTES))
  )
}
