import { type Body, piecesOf } from '../../core/body.js'

/** As much as is copied or encrypted in one turn of the event loop. */
export const WRITE_BYTES = 256 * 1024
/** For as long as it is open, a TLS connection keeps a buffer as large as its largest write. */
export const TLS_WRITE_BYTES = 30 * 1024

export function* slicesOf(body: Body, size = WRITE_BYTES): Generator<Buffer> {
  for (const piece of piecesOf(body)) {
    const bytes = typeof piece === 'string' ? Buffer.from(piece) : piece
    for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size)
  }
}
