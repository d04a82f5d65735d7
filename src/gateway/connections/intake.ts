// Node reads every socket that is ready before it runs anything else, and one read can hold a thousand requests or ten
// thousand chunks. So a few hundred connections could fill one turn of the event loop with gigabytes and minutes of work.

/** Costs are counted in small pieces of a body. */
const REQUEST = 64
/** A request counts once more for each of these in its head, which it keeps until it ends. */
const HEAD_UNIT = 8 * 1024
export const SMALL_PIECE_BYTES = 1024
/** One that comes after its answer is only thrown away, so far fewer of those are put up with. */
export const COST_OF_PIECE = { awaited: 1, late: 16 }
/** More requests than the default limits let in. */
const LEAST_ALLOWED = 4096
/** What any connection may bring, however full the turn is. */
const OWN = 2 * REQUEST

export const weightOf = (headBytes: number) => 1 + Math.floor(headBytes / HEAD_UNIT)
export const costOfRequest = (headBytes: number) => REQUEST * weightOf(headBytes)

/** What one connection, or one body, has brought in its latest turn. */
export class Burst {
  turn: object | undefined
  spent = 0
}

/**
 * What connections bring in each turn, beyond one plain request each. A sender, which is a tenant or an address, may bring
 * as much as is still free, so that something is always left for the others.
 */
export class Intake {
  #turn: { spent: number; bySender: Map<string, number> } | undefined

  constructor(private readonly capacity: () => number) {}

  /** True if the sender has had its share, and this burst is part of the reason. */
  overflows(sender: string, burst: Burst, cost: number): boolean {
    if (!this.#turn) {
      this.#turn = { spent: 0, bySender: new Map() }
      setImmediate(() => {
        this.#turn = undefined
      })
    }
    const turn = this.#turn
    burst.spent = cost + (burst.turn === turn ? burst.spent : 0)
    burst.turn = turn
    const brought = turn.bySender.get(sender) ?? 0
    const free = 2 * REQUEST * Math.max(LEAST_ALLOWED, this.capacity()) - turn.spent
    if (brought >= free) return burst.spent > OWN
    turn.bySender.set(sender, brought + cost)
    turn.spent += cost
    return false
  }
}
