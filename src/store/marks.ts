// Marks are kept by bearer: a chain, a conversation or an origin. A bearer's followers gain all of its marks, in the step
// that sets them. So a call reads only its own bearers, however long a conversation has become.

export interface Mark {
  /** Of the call that set it. */
  readonly decision: string
  readonly at: number
}

export type Marks = Readonly<Record<string, Mark>>

/** It may be forgotten after `until`, unless a record still names it. A write never brings that forward. */
export interface Bearer {
  readonly name: string
  readonly until: number
}

/** What one call does to marks. */
export interface Marking {
  readonly bearer: Bearer
  readonly set: readonly string[]
  /** The bearer gains their marks, now and later. */
  readonly from: readonly string[]
  /** They gain the bearer's marks, now and later. */
  readonly to: readonly string[]
  /** It notes that all the marks which the bearer then has were borne at this moment. */
  readonly recent?: Bearer | undefined
}

/** Holds if the bearer has the mark with a time after `since`. */
export interface MarkTest {
  readonly bearer: string
  readonly mark: string
  readonly since: number
}

export interface StoredBearer extends Bearer {
  readonly marks: Marks
  readonly followers: readonly string[]
}

/** The upkeep of marks. Calls read and set them in a `Transaction`. */
export interface Bearers {
  /** Like the store's `entries`. */
  entries(): AsyncIterable<StoredBearer>
  /** Those whose `until` is before `time`. */
  due(time: number): AsyncIterable<Bearer>
  /** Adds marks and followers. Of two times for one mark, the later stands. */
  merge(bearer: StoredBearer): Promise<void>
  /** Moves `until` on, and drops the followers that are gone. */
  renew(bearer: Bearer): Promise<void>
  /** Only if its `until` is still this one. */
  remove(bearer: Bearer): Promise<void>
}

/** A mark may be called `constructor`. */
export const markIn = (marks: Marks | undefined, name: string) =>
  marks && Object.hasOwn(marks, name) ? marks[name] : undefined

/** `found` has the marks of each of `bearers`. */
export const isMarked = ({ bearer, mark, since }: MarkTest, bearers: readonly string[], found: readonly Marks[]) =>
  (markIn(found[bearers.indexOf(bearer)], mark)?.at ?? -1) > since
