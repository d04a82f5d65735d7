// Tells the table of each request, and of each piece of its body, as Node's parsers come upon them.
import type { IncomingMessage, Server, ServerResponse } from 'node:http'
import type { ServerHttp2Session, ServerHttp2Stream } from 'node:http2'
import type { Socket } from 'node:net'
import type { Readable, Writable } from 'node:stream'
import { mergePieces } from '../../core/net/pieces.js'
import { UNCOUNTED_BYTES } from '../../protocols/http/room.js'
import { type Connection, sizeOfHead } from './connection.js'
import { Burst, COST_OF_PIECE, costOfRequest, SMALL_PIECE_BYTES } from './intake.js'
import { StreamGate } from './stream-gate.js'
import type { ConnectionTable } from './table.js'

/** Has Node's parser drop the rest of what it has read, as it does after an upgrade. */
const STOP_PARSING = 2

/** A pipelined request may find its socket destroyed when it reaches the server's own listeners. */
export function watchHttp1(server: Server, table: ConnectionTable): void {
  const arrive = (request: IncomingMessage, response: ServerResponse) => {
    const { socket, headers } = request
    const isChunked = headers['transfer-encoding'] !== undefined
    const isLong = isChunked || Number(headers['content-length']) > UNCOUNTED_BYTES
    const isPipelined = response.socket === null
    const connection = (isLong || isPipelined) && table.find(socket)
    if (!connection) return
    const cut = () => {
      // This socket first. Once the one beneath its TLS is gone, it would close at once and free its parser in mid-read.
      hangUp(socket)
      table.shed(connection, 'flood')
    }
    if (isLong) watchPieces(request, response, table, connection, cut)
    if (isChunked) {
      // Otherwise Node would discard an unread body by itself, and show none of its pieces.
      request.read(0)
      response.once('finish', () => request.resume())
    }
    if (!isPipelined) return
    const head = sizeOfHead(request.rawHeaders) + (request.url?.length ?? 0)
    table.addExtra(connection, request, head)
    response.once('socket', () => table.removeExtra(connection, request))
    if (table.overflows(connection, connection.burst, costOfRequest(head))) cut()
  }
  server.prependListener('request', arrive).prependListener('checkExpectation', arrive)
}

function hangUp(socket: Socket & { parser?: { onIncoming(request: { upgrade: boolean }): number } }): void {
  if (socket.parser) {
    socket.parser.onIncoming = (request) => {
      // Or Node would take its listeners off the socket.
      request.upgrade = false
      return STOP_PARSING
    }
  }
  socket.destroy()
}

export function watchHttp2(session: ServerHttp2Session, table: ConnectionTable): void {
  const gate = new StreamGate(session)
  const connection = table.find(session.socket)
  if (!connection) return
  const arrive = (stream: ServerHttp2Stream, _headers: unknown, _flags: number, rawHeaders: string[] = []) => {
    const head = sizeOfHead(rawHeaders)
    table.addExtra(connection, stream, head)
    stream.once('close', () => table.removeExtra(connection, stream))
    if (!stream.endAfterHeaders) watchPieces(stream, stream, table, connection, () => table.shed(connection, 'flood'))
    if (table.overflows(connection, connection.burst, costOfRequest(head)) && gate.shut())
      table.report(connection, 'flood')
  }
  session.prependListener('stream', arrive)
}

function watchPieces(
  body: Readable,
  answer: Writable,
  table: ConnectionTable,
  connection: Connection,
  cut: () => void,
): void {
  const burst = new Burst()
  mergePieces(body, (size) => {
    if (size >= SMALL_PIECE_BYTES || connection.socket.destroyed) return
    if (table.overflows(connection, burst, COST_OF_PIECE[answer.writableEnded ? 'late' : 'awaited'])) cut()
  })
}
