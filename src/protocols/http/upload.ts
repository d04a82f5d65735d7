import { type Body, piecesOf } from '../../core/body.js'
import { free } from '../../core/garbage.js'
import { Arriving, isCollected } from './arriving.js'
import type { Room } from './room.js'

/** A request's body, from its first byte until the upstream has it. */
export class Upload {
  readonly arriving: Arriving
  #body: Buffer | undefined

  constructor(
    limit: number,
    readonly room: Room,
  ) {
    this.arriving = new Arriving(limit)
  }

  async take(): Promise<Buffer> {
    await this.room.hold(this.arriving.size)
    this.#body = await this.arriving.take(this.room.turns)
    return this.#body
  }

  /**
   * Frees the body and what was `sent` of it, so that the room can go to others, such as the next hop of its chain.
   * The call points into both for as long as it lasts, and so they are emptied under it.
   */
  discard(sent: Body): void {
    if (!this.#body || !isCollected(this.#body)) return
    const freed = new Set([this.#body.buffer])
    let kept = 0
    for (const piece of piecesOf(sent)) {
      // A body in one piece may be in a write still, and small buffers share their memory with others.
      const isOwn = typeof piece !== 'string' && piece !== sent && piece.buffer.byteLength > Buffer.poolSize
      if (isOwn) freed.add(piece.buffer)
      else kept += piece.length
    }
    const size = Math.min(kept, this.#body.length)
    free([...freed] as ArrayBuffer[])
    void this.room.hold(size)
  }
}
