import type { Database, Key, RangeOptions } from 'lmdb'

const UNLESS_THERE = { noOverwrite: true }

/** A part of a transaction. */
export function addMissing<Value, Name extends Key>(table: Database<Value, Name>, key: Name, value: Value): void {
  table.putSync(key, value, UNLESS_THERE)
}

/** Gives each key of a table, and each of the journal's `recent` ones, once, even if they are merged meanwhile. */
export function* everyKey<Value>(
  table: Database<Value, string>,
  recent: readonly string[],
  read: (key: string) => Value | undefined,
  range?: RangeOptions,
): Generator<[string, Value]> {
  const unseen = new Set(recent)
  // Without a snapshot, so that a long walk does not keep freed pages from being reused.
  for (const { key, value } of table.getRange({ ...range, snapshot: false })) {
    unseen.delete(key)
    yield [key, value]
  }
  for (const key of unseen) {
    const value = read(key)
    if (value !== undefined) yield [key, value]
  }
}
