// The sets of people that the deny rules of a broken policy name.
import { indexPeople, setOf } from './compile-people.js'
import { ownName } from './merge.js'
import type { People, PeopleSet, Rule } from './model.js'
import type { ReadableDeny, ReadableSet } from './readable-denies.js'

/** Finds a rule's sets. Both versions of one count, as with groups, since the new one may be half written. */
export function setsForDenies(good: People, readable: readonly ReadableSet[]) {
  const versions = new Map([...good.sets].map(([name, set]) => [name, [set]]))
  for (const { name, place, owner, definition } of readable) {
    const id = ownName(name, owner)
    const known = versions.get(id) ?? []
    const set = setOf(known.length === 0 ? id : `${id}#${known.length + 1}`, definition, place, owner)
    if (!known.some(({ key }) => key === set.key)) versions.set(id, [...known, set])
  }
  return ({ people = [], owner }: ReadableDeny) => {
    const found = people.map((name): PeopleSet[] =>
      name.includes('@') ? [] : [...new Set([ownName(name, owner), name])].flatMap((id) => versions.get(id) ?? []),
    )
    return { sets: [...new Set(found.flat())], unknown: people.filter((_, at) => found[at]?.length === 0) }
  }
}

/** Tokens are tested for the new sets too. Those only forbid, so no upstream is told of them. */
export function withSetsOf(good: People, rules: readonly Rule[]): People {
  const sets = new Map([...good.sets, ...rules.flatMap(({ people }) => people.map((set) => [set.name, set] as const))])
  return { ...indexPeople(sets, rules), byKey: good.byKey, bySubject: good.bySubject }
}
