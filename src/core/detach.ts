import { isSliceOver, nextTurn } from './turns.js'

/** JSON or protobuf that was left unread, and so points into the body that it came in. */
interface Piece {
  source: Buffer
  start: number
  end: number
}

/** About what one value costs apart from its text. */
const VALUE_BYTES = 32

const isPiece = (value: object): value is Piece => 'source' in value && Buffer.isBuffer(value.source)

/** Weighs a part of a body that has been read. After `detach`, it keeps no more than `bytes` alive. */
export async function weigh(part: unknown): Promise<{ bytes: number; detach(): void }> {
  const pieces = new Set<Piece>()
  const left = [part]
  let read = 0
  for (let steps = 1; left.length > 0; steps++) {
    if (isSliceOver(steps)) await nextTurn()
    const value = left.pop()
    read += VALUE_BYTES + (typeof value === 'string' ? value.length : 0)
    if (typeof value !== 'object' || value === null) continue
    if (Array.isArray(value)) for (const item of value) left.push(item)
    else if (isPiece(value)) pieces.add(value)
    else for (const key of Reflect.ownKeys(value)) left.push(key, Reflect.get(value, key))
  }
  let unread = 0
  const bodies = new Set<ArrayBufferLike>()
  for (const { source, start, end } of pieces) {
    unread += end - start
    bodies.add(source.buffer)
  }
  const pinned = [...bodies].reduce((sum, { byteLength }) => sum + byteLength, 0)
  // To copy most of a body would free little.
  if (unread >= pinned * 0.9) return { bytes: read + pinned, detach() {} }

  const detach = () => {
    const source = Buffer.allocUnsafeSlow(unread)
    let start = 0
    for (const piece of pieces) {
      const end = start + piece.source.copy(source, start, piece.start, piece.end)
      Object.assign(piece, { source, start, end })
      start = end
    }
  }
  return { bytes: read + unread, detach }
}
