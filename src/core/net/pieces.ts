// Node keeps each chunk of an unread body as a buffer of some 300 bytes, and stops reading by the bytes in them. So a body
// in chunks of one byte takes megabytes. Over HTTP/2 each also keeps the whole read of its socket alive.
import type { Readable } from 'node:stream'

const MERGED_BYTES = 4 * 1024

const withoutSlack = (piece: Buffer) =>
  piece.buffer.byteLength > Math.max(Buffer.poolSize, 4 * piece.length) ? Buffer.from(piece) : piece

/** Joins the small pieces that come while earlier ones are still unread. `onPiece` is given the size of each. */
export function mergePieces(stream: Readable, onPiece?: (size: number) => void): void {
  const { push, read, destroy } = stream
  let merged: Buffer | undefined
  let size = 0
  const flush = () => {
    if (!merged) return
    const whole = merged.subarray(0, size)
    merged = undefined
    size = 0
    push.call(stream, whole)
  }
  stream.push = (piece: Buffer | null) => {
    if (piece) onPiece?.(piece.length)
    if (!piece || size + piece.length >= MERGED_BYTES) flush()
    if (!piece || piece.length >= MERGED_BYTES || stream.readableLength === 0)
      return push.call(stream, piece && withoutSlack(piece))
    merged ??= Buffer.allocUnsafeSlow(MERGED_BYTES)
    size += piece.copy(merged, size)
    return stream.readableLength < stream.readableHighWaterMark
  }
  stream.read = (most) => {
    // Node reads nothing after each piece, to ask for more.
    if (most !== 0) flush()
    return read.call(stream, most)
  }
  // What came before a failure can still be read.
  stream.destroy = (error) => {
    flush()
    return destroy.call(stream, error)
  }
}
