import { type ServerResponse, STATUS_CODES } from 'node:http'
import type { Duplex } from 'node:stream'

const STATUSES: Record<string, number> = { HPE_HEADER_OVERFLOW: 431, ERR_HTTP_REQUEST_TIMEOUT: 408 }

/** Answers what the HTTP/1 parser gave up on. Node's own answer is lost under TLS, because it hangs up at once. */
export function answerUnreadable({ code = '' }: NodeJS.ErrnoException, socket: Duplex): void {
  const { _httpMessage: response } = socket as { _httpMessage?: ServerResponse }
  if (socket.writableEnded) return
  if (!socket.writable || socket.writableLength > 0 || response?.headersSent) return void socket.destroy()
  const status = STATUSES[code] ?? 400
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n\r\n`, () => socket.destroy())
  // A peer that has stopped reading would otherwise keep the socket.
  setTimeout(() => socket.destroy(), 1000).unref()
}
