// Paths differ in the people whom they serve. Past a bound they are merged, which can only overstate access.
import { entry } from '../core/collections.js'
import { type Need, type Needs, tellsAll } from './needs.js'
import type { Path } from './path.js'

/** How many needs are told apart at one place. */
const MAX_NEEDS = 12

/** For each key, a shortest path and then each path that serves someone whom the earlier ones do not. */
export class Ways<Key> {
  readonly byKey = new Map<Key, Path[]>()

  constructor(private readonly needs: Needs) {}

  tells(key: Key, need: Need): boolean {
    return this.byKey.get(key)?.some(({ people }) => tellsAll(people, need)) ?? false
  }

  add(key: Key, path: Path): void {
    if (this.tells(key, path.people)) return
    const paths = entry(this.byKey, key, () => [])
    const at = paths.findLastIndex(({ people }) => people.issuer === path.people.issuer)
    const last = at >= MAX_NEEDS ? paths[at] : undefined
    if (last) paths[at] = { ...last, people: this.needs.either(last.people, path.people) }
    else paths.push(path)
  }
}

/** Bounds the needs with which a search goes on from each place. */
export class Blur<Place> {
  readonly #places = new Map<Place, Map<string, { exact: Set<Need>; rest?: Need }>>()

  constructor(private readonly needs: Needs) {}

  at(place: Place, need: Need): Need {
    if (need.among.length + need.outside.length === 0) return need
    const kinds = entry(this.#places, place, () => new Map())
    const seen = entry(kinds, `${need.issuer} ${Boolean(need.given)}`, () => ({ exact: new Set<Need>() }))
    if (seen.exact.size < MAX_NEEDS) seen.exact.add(need)
    if (seen.exact.has(need)) return need
    seen.rest = seen.rest ? this.needs.either(seen.rest, need) : need
    return seen.rest
  }
}
