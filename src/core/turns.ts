// Long work is cut into slices, and bursts of short work into portions. Each turn of the event loop runs one slice or
// portion, however many jobs there are, and the turns go round the tenants.

/** About how many microseconds each takes. */
export const COSTS = { call: 250, event: 100, chunk: 20, byte: 1 / 64 } as const
/** A larger portion is quicker for each call in it, but others wait for it. */
const PORTION = { alone: 64 * COSTS.call, shared: 16 * COSTS.call }
/** A tenant is alone once it has done this many things in a row. */
const ALONE_AFTER = 4096
/** A call's next steps, such as its audit record, take this many turns. Otherwise each would wait for a slice. */
const HEAD_START = 3
const MAX_GIVING_WAY_MS = 10

/** Those with waiting work, in the order in which they are served. */
const round: Turns[] = []
/** Counts the turns in which no work waited. */
let calmTurns = 0
let latest: Turns | undefined
let inARow = ALONE_AFTER
let hasAccepted = false
let headStart = 0
let givingWaySince: number | undefined
/** Waiting work gets as much time as it has given way for, or a stream of connections would leave it next to none. */
let servingUntil = 0

const portion = () => (inARow < ALONE_AFTER ? PORTION.shared : PORTION.alone)

/** Node accepts one connection in each turn, so a newcomer behind thousands would wait for a portion after each. */
export function noteConnection(): void {
  hasAccepted = true
}

/** Whether to keep this turn short, for new connections and for the next steps of calls under way. */
function givesWay(): boolean {
  const isWanted = hasAccepted || headStart-- > 0
  hasAccepted = false
  if (!isWanted && givingWaySince === undefined) return false
  const now = performance.now()
  if (now < servingUntil) return false
  givingWaySince ??= now
  const given = now - givingWaySince
  if (isWanted && given < MAX_GIVING_WAY_MS) return true
  givingWaySince = undefined
  servingUntil = now + Math.min(given, MAX_GIVING_WAY_MS)
  return false
}

function release(): void {
  if (givesWay()) return void setImmediate(release)
  const served = round.shift()
  if (served?.serve()) round.push(served)
  if (round.length > 0) setImmediate(release)
}

export interface TakesTurns {
  /** The same for all of one tenant's work. */
  readonly tenant: object
  /** For short work. Gives a promise if the tenant has used up its portion. */
  take(cost: number): Promise<void> | undefined
  /** Resolves when the next slice may run. A slice should take about a millisecond. */
  next(): Promise<void>
}

/** One tenant's share of the processor. */
export class Turns implements TakesTurns {
  readonly tenant = this
  readonly #waiting: { cost: number; resume: () => void }[] = []
  /** Since it was last served, or since a calm turn. */
  #spent = 0
  #calmTurns = 0

  take(cost: number): Promise<void> | undefined {
    inARow = (latest ?? this) === this ? inARow + 1 : 0
    latest = this
    if (this.#calmTurns !== calmTurns) {
      this.#calmTurns = calmTurns
      this.#spent = 0
    }
    if (this.#waiting.length > 0 || this.#spent >= portion()) return this.#wait(cost)
    this.#spent += cost
    return undefined
  }

  next(): Promise<void> {
    return this.#wait(PORTION.alone)
  }

  /** Lets one portion go on. True if more is waiting. */
  serve(): boolean {
    const most = portion()
    for (this.#spent = 0; this.#spent < most; ) {
      const work = this.#waiting.shift()
      if (!work) break
      this.#spent += work.cost
      work.resume()
    }
    return this.#waiting.length > 0
  }

  #wait(cost: number): Promise<void> {
    return new Promise((resume) => {
      if (this.#waiting.push({ cost, resume }) === 1 && round.push(this) === 1) setImmediate(release)
    })
  }
}

/** For work whose tenant is not at hand. */
export const COMMON: TakesTurns = new Turns()

export const nextTurn = (turns = COMMON) => turns.next()

let batch: Promise<void> | undefined

/**
 * Resolves when all that has arrived in this turn has been taken in. Calls then go through each step together, while the
 * processor's caches hold that step's code.
 */
export function nextBatch(): Promise<void> {
  headStart = HEAD_START
  batch ??= new Promise((resolve) => {
    setImmediate(() => {
      batch = undefined
      if (round.length === 0 && !(hasAccepted && givesWay())) calmTurns++
      resolve()
    })
  })
  return batch
}

/** Work that yields after each slice. */
export type Sliced<T> = Generator<void, T>

/** Gives a promise only if there is more than one slice. */
export function inTurns<T>(work: Sliced<T>, turns = COMMON): T | Promise<T> {
  const step = work.next()
  return step.done ? step.value : finish(work, turns)
}

async function finish<T>(work: Sliced<T>, turns: TakesTurns): Promise<T> {
  for (;;) {
    await turns.next()
    const step = work.next()
    if (step.done) return step.value
  }
}

/** For work that is known to be short. */
export function atOnce<T>(work: Sliced<T>): T {
  for (;;) {
    const step = work.next()
    if (step.done) return step.value
  }
}

const ITEMS_PER_SLICE = 256

/** For a loop over what an outsider may have made long. */
export const isSliceOver = (done: number) => done > 0 && done % ITEMS_PER_SLICE === 0

/** Like `filter`, for a list that an outsider may have made long. */
export async function filterInTurns<T>(items: readonly T[], keeps: (item: T) => unknown): Promise<T[]> {
  const kept: T[] = []
  for (let at = 0; at < items.length; at += ITEMS_PER_SLICE) {
    if (at > 0) await nextTurn()
    kept.push(...items.slice(at, at + ITEMS_PER_SLICE).filter(keeps))
  }
  return kept
}
