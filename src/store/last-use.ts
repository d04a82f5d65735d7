// `retention` counts from a record's last use, which is stored only now and then so that reads stay reads.
import type { OwnedId, OwnerRecord, Store } from './store.js'

/** A stream holds one copy of a record for all its events. */
const noted = new WeakMap<OwnerRecord, number>()

export const lastUseOf = ({ usedAt, createdAt }: OwnerRecord) => usedAt ?? createdAt

export function isUseDue(store: Store, record: OwnerRecord): boolean {
  const since = Date.now() - store.useInterval
  return lastUseOf(record) < since && (noted.get(record) ?? 0) < since
}

/** Stores a use in the background. `companion` goes first, since it must never be forgotten before `owned`. */
export function noteUse(store: Store, owned: OwnedId, record: OwnerRecord, companion?: OwnedId): void {
  const usedAt = Date.now()
  noted.set(record, usedAt)
  const write = async () => {
    for (const id of companion ? [companion, owned] : [owned])
      await store.update(id, (standing) => (lastUseOf(standing) < usedAt ? { ...standing, usedAt } : standing))
  }
  // The store logs its own outage, and the next use tries again.
  write().catch(() => noted.delete(record))
}
