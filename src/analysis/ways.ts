// Paths differ in the people whom they serve. Past a bound they are merged, which can only overstate access.
import { entry } from '../core/collections.js'
import { type Need, type Needs, tellsAll } from './needs.js'
import type { Path } from './path.js'

/** How many needs are told apart: a few at every place, and up to `most` while the search has `spare` ones. */
const NEEDS = { few: 4, most: 64, spare: 500 }

class Room {
  #spare = NEEDS.spare

  forOneMoreThan(count: number): boolean {
    return count < NEEDS.few || (count < NEEDS.most && this.#spare-- > 0)
  }
}

/** For each key, a shortest path and then each path that serves someone whom the earlier ones do not. */
export class Ways<Key> {
  readonly byKey = new Map<Key, Path[]>()
  readonly #room = new Room()

  constructor(private readonly needs: Needs) {}

  tells(key: Key, need: Need): boolean {
    return this.byKey.get(key)?.findLast(({ people }) => tellsAll(people, need)) !== undefined
  }

  add(key: Key, path: Path): void {
    if (this.tells(key, path.people)) return
    const paths = entry(this.byKey, key, () => [])
    const at = paths.findLastIndex(({ people }) => people.issuer === path.people.issuer)
    const last = paths[at]
    if (!last || this.#room.forOneMoreThan(paths.length)) paths.push(path)
    else paths[at] = { ...last, people: this.needs.either(last.people, path.people) }
  }
}

/** Bounds the needs with which a search goes on from each place. */
export class Blur<Place> {
  readonly #places = new Map<Place, Map<string, { exact: Set<Need>; rest?: Need }>>()
  readonly #room = new Room()

  constructor(private readonly needs: Needs) {}

  at(place: Place, need: Need): Need {
    if (need.among.length + need.outside.length === 0) return need
    const kinds = entry(this.#places, place, () => new Map())
    const seen = entry(kinds, `${need.issuer} ${Boolean(need.given)}`, () => ({ exact: new Set<Need>() }))
    if (seen.exact.has(need)) return need
    if (this.#room.forOneMoreThan(seen.exact.size)) {
      seen.exact.add(need)
      return need
    }
    seen.rest = this.needs.either(seen.rest ?? [...seen.exact].reduce((all, one) => this.needs.either(all, one)), need)
    return seen.rest
  }
}
