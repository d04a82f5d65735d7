// A call that waits for room, or for its caller, keeps whatever its socket has read. Node would read 64 KiB at a time,
// and twice before it stops. So reads start small, and grow only with what has been taken since the upstream last paused.
import type { Socket } from 'node:net'
import { buildConnector } from 'undici'

const LEAST_BYTES = 4 * 1024
const MOST_BYTES = 64 * 1024
/** A read is at most this part of what came just before it. */
const GROWTH = 1 / 8

/** Every socket reads into this, and what was read is copied out at once. */
const landing = Buffer.allocUnsafeSlow(MOST_BYTES)
const smallest = landing.subarray(0, LEAST_BYTES)

/** For connections without TLS, which decrypts all that has arrived whatever its reader asks for. */
export const plainConnector =
  (timeout: number): buildConnector.connector =>
  (options, done) => {
    let run = 0
    const onread = {
      buffer: () => (run * GROWTH > LEAST_BYTES ? landing.subarray(0, run * GROWTH) : smallest),
      callback(size: number, into: Uint8Array) {
        run = size < into.length ? 0 : run + size
        return socket.push(Buffer.from(landing.subarray(0, size)))
      },
    }
    const settings = { timeout, maxCachedSessions: 0, highWaterMark: LEAST_BYTES, onread }
    // undici gives the socket, although its types do not say so.
    const socket = buildConnector(settings)(options, done) as unknown as Socket
  }

/** TLS decrypts up to 64 KiB at a time, so after a large read the socket reads no more until it is asked again. */
export function tlsConnector(settings: buildConnector.BuildOptions): buildConnector.connector {
  // One connector, since it keeps the sessions. Each socket takes the callback of the moment when it is made.
  const onread = { buffer: landing, callback: (_size: number) => true }
  const connect = buildConnector({ ...settings, onread } as typeof settings)
  return (options, done) => {
    onread.callback = (size) => socket.push(Buffer.from(landing.subarray(0, size)))
    const socket = connect(options, done) as unknown as Socket
    const { read } = socket
    socket.read = (size) => {
      const chunk: Buffer | null = read.call(socket, size)
      if (chunk && chunk.length >= socket.readableHighWaterMark) socket.pause()
      return chunk
    }
  }
}
