import { createServer, type Server } from 'node:http'
import { Server as NetServer } from 'node:net'
import { authorityOf, type OutboundConfig } from '../../config/outbound-schema.js'
import type { Current } from '../../core/files/reloading.js'
import { repeat } from '../../core/net/refresher.js'
import { errorMessage } from '../../core/text.js'
import { watchHttp1 } from '../connections/arrivals.js'
import { MAX_HEADER_BYTES } from '../connections/connection.js'
import type { ConnectionTable } from '../connections/table.js'
import type { AgentClient } from '../outbound/agent-client.js'
import { Outbound } from '../outbound/outbound.js'
import { claimDescriptor, giveBack } from '../upstream/descriptors.js'
import type { Assembly } from './assemble.js'
import type { ConnectionCaps } from './connection-caps.js'
import { listen, timeouts } from './listener.js'
import { dropIfUnfinished } from './unfinished.js'
import { Unreadable } from './unreadable.js'

const RETRY_MS = 1000
const WHAT = 'outbound listeners'

const addressOf = ({ host, port }: OutboundConfig) => authorityOf(host, port)

/** Keeps one listener open for each `outbound` entry in force. */
export class OutboundListeners {
  /** By address. Each request is for whichever entry has that address at the time. */
  readonly #servers = new Map<string, Server>()
  #clients = new Map<string, AgentClient>()
  readonly #outbound: Outbound
  /** It never listens, and stands for all of them, so that they share one cap. */
  readonly #all = new NetServer()
  #table: ConnectionTable | undefined
  #hasFailed = false

  private constructor(
    private readonly assembly: Assembly,
    private readonly caps: ConnectionCaps,
    own: Current<string>,
  ) {
    this.#outbound = new Outbound(assembly.services, own)
  }

  /** Throws if a port cannot be had. After a reload, that is reported and tried again. */
  static async open(assembly: Assembly, caps: ConnectionCaps, own: Current<string>): Promise<OutboundListeners> {
    const self = new OutboundListeners(assembly, caps, own)
    const { snapshots, reloads } = assembly
    reloads.signal.addEventListener('abort', () => {
      for (const server of self.#servers.values()) server.close().closeAllConnections()
      self.#all.emit('close')
    })
    snapshots.onSwap((now, before) => void (now.config === before.config || self.#follow()))
    await self.#open()
    repeat(RETRY_MS, reloads.signal, () => void (self.#hasFailed && self.#follow()))
    return self
  }

  /** By agent. Undefined if there are none. */
  get ports(): Record<string, number> | undefined {
    const ports = [...this.#clients.values()].map(({ agent, config }) => [agent, config.port])
    return ports.length > 0 ? Object.fromEntries(ports) : undefined
  }

  get isBusy(): boolean {
    return this.#outbound.isBusy
  }

  async #follow(): Promise<void> {
    const { reloads } = this.assembly
    if (reloads.signal.aborted) return
    const error = await this.#open().catch(errorMessage)
    if (error || this.#hasFailed) reloads.report(WHAT, error ?? undefined)
    this.#hasFailed = Boolean(error)
  }

  async #open(): Promise<undefined> {
    const { outbound, config } = this.assembly.snapshots.current
    this.#clients = new Map([...outbound.values()].map((client) => [addressOf(client.config), client]))
    for (const [address, server] of this.#servers) {
      Object.assign(server, timeouts(config.limits))
      if (this.#clients.has(address)) continue
      // Calls that are under way finish.
      server.close()
      this.#servers.delete(address)
    }
    const added = [...this.#clients].filter(([address]) => !this.#servers.has(address))
    const outcomes = await Promise.allSettled(added.map(([address, client]) => this.#listen(address, client)))
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason
  }

  async #listen(address: string, { agent, config }: AgentClient): Promise<void> {
    const { limits } = this.assembly.snapshots.current.config
    this.#table ??= this.caps.outbound(this.#all)
    const table = this.#table
    const connectionsCheckingInterval = Math.min(1000, limits.headersTimeout)
    const options = {
      maxHeaderSize: MAX_HEADER_BYTES,
      requireHostHeader: false,
      ...timeouts(limits),
      connectionsCheckingInterval,
    }
    const unreadable = new Unreadable(this.assembly.services, this.assembly.reloads.signal, 'an outbound listener: ')
    const server = createServer(options, async (request, response) => {
      const client = this.#clients.get(address)
      if (!client) return void request.socket.destroy()
      if (request.socket.destroyed || unreadable.refusesHostless(request, response)) return
      const connection = table.begin(request.socket)
      await this.#outbound.serve(client, request, response).then(
        () => dropIfUnfinished(request, response),
        () => response.destroy(),
      )
      if (connection) table.end(connection)
    })
    unreadable.watch(server)
    watchHttp1(server, table)
    server.prependListener('connection', (socket) => {
      this.#all.emit('connection', socket)
      claimDescriptor(socket)
      socket.once('close', () => giveBack(socket))
    })
    this.#servers.set(address, server)
    try {
      await listen(server, config)
    } catch (error) {
      this.#servers.delete(address)
      throw new Error(`the outbound listener of ${agent} cannot open: ${errorMessage(error)}`)
    }
  }
}
