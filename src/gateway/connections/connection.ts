import type { IncomingMessage } from 'node:http'
import type { ServerHttp2Stream } from 'node:http2'
import type { Socket } from 'node:net'
import type { Refusal } from '../../core/refusal.js'
import type { Wire } from '../../protocols/http/wire.js'
import { Burst } from './intake.js'

export const MAX_HEADER_BYTES = 64 * 1024
/** What a request is taken to cost besides its head and its body. */
const REQUEST_BYTES = 8 * 1024
/** The most that it can cost: Node reads 16 KiB of a body ahead, and finishes the read that it is in. */
export const MAX_REQUEST_BYTES = REQUEST_BYTES + MAX_HEADER_BYTES + 80 * 1024

/** A table may stand for several ports, and the kernel reuses a source port for each. */
export const keyOf = (socket: Socket) =>
  `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress} ${socket.localPort}`

export const sizeOfHead = (rawHeaders: readonly string[]) => rawHeaders.reduce((sum, text) => sum + text.length, 0)

/** What the gateway knows of one caller's connection. */
export class Connection {
  readonly key: string
  readonly peer: string
  /** That of its latest known caller. */
  tenant: string | undefined
  /** In the pipeline over HTTP/1, whoever sent them. */
  requests = 0
  /** Of known callers, until their responses are over. A connection that has one never makes way for another. */
  readonly calls = new Set<{ readonly wire: Wire }>()
  /** The gateway has closed it for what it brought. */
  isCut = false
  /**
   * Pipelined requests whose responses wait for earlier ones, and HTTP/2 streams that are no known caller's call. Each
   * has the size of its head, which compression may hide from the socket's count.
   */
  readonly extras = new Map<IncomingMessage | ServerHttp2Stream, number>()
  readonly burst = new Burst()
  usedAt = 0
  /** `bytesRead` when its latest request was over. */
  settledBytes = 0

  /** `socket` is the TCP socket, under any TLS. */
  constructor(readonly socket: Socket) {
    this.key = keyOf(socket)
    this.peer = socket.remoteAddress ?? ''
  }

  /** For the audit records of its calls, just before the gateway closes it. */
  noteCut(why: Refusal): void {
    for (const { wire } of this.calls) wire.noteCut(why)
  }

  /** The memory that it holds and that no tenant is charged for. */
  get unprovenBytes(): number {
    let bytes = 0
    for (const [body, head] of this.extras) bytes += REQUEST_BYTES + head + body.readableLength
    if (this.calls.size > 0) return bytes
    // Node's parsers say nothing until a head is whole, so the bytes are counted from outside.
    const arrived = Math.min(this.socket.bytesRead - this.settledBytes, (this.requests + 1) * MAX_HEADER_BYTES)
    return Math.max(bytes, this.requests * REQUEST_BYTES + arrived)
  }
}
