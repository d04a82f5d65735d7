import { once } from 'node:events'
import { type AddressInfo, createServer, type Server } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { authorityOf } from '../../config/outbound-schema.js'
import { type Config, listensWithTls } from '../../config/schema.js'

/** For requests that are on their way to the old address to be read, before its idle connections are closed. */
const SWITCH_MS = 50

const WILDCARDS: Record<string, string> = { '0.0.0.0': '127.0.0.1', '::': '127.0.0.1' }

/** The origin at which the outbound listeners reach this gateway's own listener. */
export class OwnAddress {
  current: string

  constructor(
    private readonly config: Config,
    private readonly listener: Server,
    private readonly signal: AbortSignal,
  ) {
    this.current = this.#originOf(listener)
  }

  /** The listener's port closes for the drain, while agents still have calls to make. So it gets a second, on loopback. */
  async stayReachable(): Promise<void> {
    if (this.config.mesh) return
    const options = { noDelay: true, allowHalfOpen: !listensWithTls(this.config) }
    const spare = createServer(options, (socket) => this.listener.emit('connection', socket))
    await once(spare.listen({ host: '127.0.0.1', port: 0, signal: this.signal }), 'listening')
    this.current = this.#originOf(spare)
    await sleep(SWITCH_MS)
  }

  #originOf(server: Server): string {
    const { address, port } = server.address() as AddressInfo
    return `${listensWithTls(this.config) ? 'https' : 'http'}://${authorityOf(WILDCARDS[address] ?? address, port)}`
  }
}
