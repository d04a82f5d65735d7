/** Ordinary calls are never refused for the sake of large ones. */
export const SMALL_BODY_BYTES = 64 * 1024

/** One request's part of the budget. */
export interface Lease {
  /** False when there is no room. */
  take(bytes: number): boolean
  release(): void
}

/** Caps the bytes of large bodies held at once. No caller gets more than half, so one cannot crowd the rest out. */
export class BufferBudget {
  #total = 0
  readonly #byCaller = new Map<string, number>()

  lease(caller: string, capacity: number): Lease {
    let held = 0
    const add = (bytes: number) => {
      const callers = (this.#byCaller.get(caller) ?? 0) + bytes
      if (callers > 0) this.#byCaller.set(caller, callers)
      else this.#byCaller.delete(caller)
      this.#total += bytes
      held += bytes
    }
    // A request that has the room to itself is held only to the limits on one body.
    const fits = (inUse: number, bytes: number, room: number) => inUse === held || inUse + bytes <= room
    return {
      take: (bytes) => {
        const ok = fits(this.#total, bytes, capacity) && fits(this.#byCaller.get(caller) ?? 0, bytes, capacity / 2)
        if (ok) add(bytes)
        return ok
      },
      release: () => add(-held),
    }
  }
}
