import { type Body, piecesOf } from '../../core/body.js'
import { Arriving, isCollected } from './arriving.js'
import type { Room } from './buffer-budget.js'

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
    this.#body = await this.arriving.take()
    return this.#body
  }

  /**
   * Frees the body, so that its room can go to others, such as the next hop of its chain. The call's values point into
   * it for as long as the call lasts, and so it is emptied under them. `sent` is what went to the upstream: pieces
   * that are no part of the body were made from values, which stay and are still counted.
   */
  discard(sent: Body): void {
    if (!this.#body || !isCollected(this.#body)) return
    const { buffer, length } = this.#body
    const made = piecesOf(sent).filter((piece) => typeof piece === 'string' || piece.buffer !== buffer)
    const kept = made.reduce((size, piece) => size + piece.length, 0)
    structuredClone(buffer, { transfer: [buffer as ArrayBuffer] })
    void this.room.hold(Math.min(kept, length))
  }
}
