// The sets of people that the deny rules of a broken policy name.
import { unique } from '../core/collections.js'
import { quote } from '../core/text.js'
import { indexPeople, setOf } from './compile-people.js'
import { ownName } from './merge.js'
import type { People, PeopleSet, Policy, Rule } from './model.js'
import { vouching } from './people.js'
import type { ReadableDeny, ReadableSet } from './readable-denies.js'

/** By the name of an entry under `issuers`, the URLs of its provider. */
export type IssuerUrls = ReadonlyMap<string, readonly string[]>

/** The gateway's issuers: those that it has now, and all that it has had since the last good policy loaded. */
export type Issuers = Readonly<Record<'now' | 'ever', IssuerUrls>>

const NO_ISSUERS: Issuers = { now: new Map(), ever: new Map() }

/** The entries that remain for a retired one's provider. Its bans held for their people already. */
function heirsOf(name: string, { now, ever }: Issuers): string[] {
  const retired = now.has(name) ? [] : (ever.get(name) ?? [])
  return [...now].flatMap(([heir, urls]) => (urls.every((url) => retired.includes(url)) ? heir : []))
}

/**
 * Finds a rule's sets. Both versions of one count, as with groups, since the new one may be half written.
 * A set whose issuer looks misspelt is taken for a set at each of the gateway's issuers. A retired one is not misspelt.
 */
export function setsForDenies(good: Policy, readable: readonly ReadableSet[], issuers: Issuers = NO_ISSUERS) {
  const versions = new Map([...good.people.sets].map(([name, set]) => [name, [set]]))
  const isVouched = vouching(good)
  const notes = new Map<PeopleSet, string>()
  for (const { name, place, owner, definition } of readable) {
    const id = ownName(name, owner)
    const written = definition.issuer
    const isKnown =
      issuers.ever.has(written) || good.people.sets.get(id)?.issuer === written || isVouched(written, place)
    const isStray = issuers.now.size > 0 && !isKnown
    for (const issuer of isStray ? issuers.now.keys() : [written, ...heirsOf(written, issuers)]) {
      const known = versions.get(id) ?? []
      const set = setOf(known.length === 0 ? id : `${id}#${known.length + 1}`, { ...definition, issuer }, place, owner)
      if (known.some(({ key }) => key === set.key)) continue
      versions.set(id, [...known, set])
      if (isStray) notes.set(set, `there is no issuer ${quote(written)}, so ${id} counts at every issuer`)
      else if (issuer !== written)
        notes.set(set, `the issuer ${quote(written)} is gone, so ${id} counts at its provider's other entries`)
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
