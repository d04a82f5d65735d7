// The sets of people that the deny rules of a broken policy name.
import { unique } from '../core/collections.js'
import { quote } from '../core/text.js'
import { indexPeople, setOf } from './compile-people.js'
import { ownName } from './merge.js'
import type { People, PeopleSet, Policy, Rule } from './model.js'
import { agentsIssuers } from './people.js'
import type { ReadableDeny, ReadableSet } from './readable-denies.js'

/**
 * Finds a rule's sets. Both versions of one count, as with groups, since the new one may be half written.
 * A set whose issuer neither the gateway nor an agent has is taken for a set at each of the gateway's `issuers`.
 */
export function setsForDenies(good: Policy, readable: readonly ReadableSet[], issuers: readonly string[] = []) {
  const versions = new Map([...good.people.sets].map(([name, set]) => [name, [set]]))
  const knownIssuers = new Set([...issuers, ...agentsIssuers(good)])
  const notes = new Map<PeopleSet, string>()
  for (const { name, place, owner, definition } of readable) {
    const id = ownName(name, owner)
    const isStray = issuers.length > 0 && !knownIssuers.has(definition.issuer)
    for (const issuer of isStray ? issuers : [definition.issuer]) {
      const known = versions.get(id) ?? []
      const set = setOf(known.length === 0 ? id : `${id}#${known.length + 1}`, { ...definition, issuer }, place, owner)
      if (known.some(({ key }) => key === set.key)) continue
      versions.set(id, [...known, set])
      if (isStray) notes.set(set, `there is no issuer ${quote(definition.issuer)}, so ${id} counts at every issuer`)
    }
  }
  return ({ people = [], owner }: ReadableDeny) => {
    const found = people.map((name): PeopleSet[] =>
      name.includes('@') ? [] : [...new Set([ownName(name, owner), name])].flatMap((id) => versions.get(id) ?? []),
    )
    const sets = unique(found.flat())
    return {
      sets,
      unknown: people.filter((_, at) => found[at]?.length === 0),
      notes: unique(sets.flatMap((set) => notes.get(set) ?? [])),
    }
  }
}

/** Tokens are tested for the new sets too. Those only forbid, so no upstream is told of them. */
export function withSetsOf(good: People, rules: readonly Rule[]): People {
  const sets = new Map([...good.sets, ...rules.flatMap(({ people }) => people.map((set) => [set.name, set] as const))])
  return { ...indexPeople(sets, rules), byKey: good.byKey, bySubject: good.bySubject }
}
