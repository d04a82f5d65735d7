// Node reads every socket that is ready before it runs anything else, and one read can hold a thousand requests or ten
// thousand chunks. So a few hundred connections could fill one turn of the event loop with gigabytes and minutes of work.

/** Costs are counted in small pieces of a body. */
const REQUEST = 64
/** A request counts once more for each of these in its head, which it keeps until it ends. */
export const HEAD_UNIT = 8 * 1024
export const SMALL_PIECE_BYTES = 1024
/** More requests than the default limits let in. */
const LEAST_ALLOWED = 4096
/** What anyone may bring, however full the turn is. */
const OWN = 2 * REQUEST

export const costOfRequest = (headBytes: number) => REQUEST * (1 + Math.floor(headBytes / HEAD_UNIT))

/** What one connection, or one body, has brought in its latest turn. */
export class Burst {
  turn: object | undefined
  spent = 0
}

/** What a group of connections brings in each turn, beyond one plain request each. */
export class Intake {
  #turn: { spent: number } | undefined

  constructor(private readonly capacity: () => number) {}

  /** True if the turn is full, and this burst is part of the reason. */
  overflows(burst: Burst, cost: number): boolean {
    if (!this.#turn) {
      this.#turn = { spent: 0 }
      setImmediate(() => {
        this.#turn = undefined
      })
    }
    this.#turn.spent += cost
    burst.spent = cost + (burst.turn === this.#turn ? burst.spent : 0)
    burst.turn = this.#turn
    return burst.spent > OWN && this.#turn.spent > REQUEST * Math.max(LEAST_ALLOWED, this.capacity())
  }
}
