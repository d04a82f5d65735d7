import type { Database, Key, RangeOptions } from 'lmdb'

const READ_AT_ONCE = 200
const UNLESS_THERE = { noOverwrite: true }

/** A part of a transaction. */
export function addMissing<Value, Name extends Key>(table: Database<Value, Name>, key: Name, value: Value): void {
  table.putSync(key, value, UNLESS_THERE)
}

/**
 * A snapshot for the whole walk would keep freed pages from being reused, and without one the library skips the key
 * after one that is removed meanwhile.
 */
export function* walk<Value>(table: Database<Value, string>, range?: RangeOptions): Generator<[string, Value]> {
  let from: RangeOptions = { ...range, limit: READ_AT_ONCE }
  for (;;) {
    const batch = [...table.getRange(from)]
    for (const { key, value } of batch) yield [key, value]
    const last = batch[READ_AT_ONCE - 1]
    if (!last) return
    from = { ...from, start: last.key, exclusiveStart: true }
  }
}

/** Gives each key of a table, and each of the journal's `recent` ones, once, even if they are merged meanwhile. */
export function* everyKey<Value>(
  table: Database<Value, string>,
  recent: readonly string[],
  read: (key: string) => Value | undefined,
  range?: RangeOptions,
): Generator<[string, Value]> {
  const unseen = new Set(recent)
  for (const [key, value] of walk(table, range)) {
    unseen.delete(key)
    yield [key, value]
  }
  for (const key of unseen) {
    const value = read(key)
    if (value !== undefined) yield [key, value]
  }
}
