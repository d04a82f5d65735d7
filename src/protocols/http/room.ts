import type { TakesTurns } from '../../core/turns.js'

/** A body of this size costs less than its connection does, and is not counted. */
export const UNCOUNTED_BYTES = 8 * 1024

/** Room for one body. Its promises never reject, and resolve early if the call ends or the room is released. */
export interface Room {
  /** For a body that is still arriving. Gives a promise if the source must pause until there is room for `size` in all. */
  grow(size: number): Promise<void> | undefined
  /** For a body that is whole. A smaller size than before never waits. */
  hold(size: number): Promise<void> | undefined
  /** The room may be used again afterwards. */
  release(): void
  /** Whether it has part of a reservation, for which others may be waiting. */
  isReserved?(): boolean
  /** For the work on the body. */
  readonly turns?: TakesTurns | undefined
}
