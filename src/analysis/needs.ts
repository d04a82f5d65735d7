// What a chain asks of its person. It is kept as a condition, since the ways to be in many sets are too many to list.
import { compareText, entry, unique } from '../core/collections.js'
import type { PeopleSet } from '../policy/model.js'
import { areWithin, isWithin } from './people-sets.js'

export interface Terms {
  /** The person is in at least one set of each list. */
  readonly among: readonly (readonly PeopleSet[])[]
  /** The person is in none of these. */
  readonly outside: readonly PeopleSet[]
}

export interface Need extends Terms {
  /** Equal needs of one `Needs` are one object. */
  readonly id: number
  /** Undefined for a chain with no person. */
  readonly issuer: string | undefined
  /** What the question says of the person. */
  readonly given: Terms | undefined
  /** It stands for more paths than are told apart, and may take in people who have none. */
  readonly rough: boolean
}

export const NO_TERMS: Terms = { among: [], outside: [] }
export const NO_PERSON: Need = { ...NO_TERMS, id: 0, issuer: undefined, given: undefined, rough: false }

const anyOf = new WeakMap<readonly PeopleSet[], Terms>()
/** The terms of a rule's `people`. */
export const inOneOf = (sets: readonly PeopleSet[]) => entry(anyOf, sets, () => ({ among: [sets], outside: [] }))

/** Whether all who meet `narrow` surely meet `wide`. */
export const takesIn = (wide: Terms, narrow: Terms) =>
  wide === narrow ||
  (wide.among.every((sets) => narrow.among.some((own) => areWithin(own, sets))) &&
    areWithin(wide.outside, narrow.outside))

/** Whether a chain with the need `wide` can do all that one with `narrow` can. */
export const isAsFree = (wide: Need, narrow: Need) =>
  wide === narrow || (wide.issuer === narrow.issuer && wide.given === narrow.given && takesIn(wide, narrow))

/** Whether a path with the need `wide` makes one with `narrow` no news. */
export const tellsAll = (wide: Need, narrow: Need) =>
  wide.issuer === undefined || (wide.issuer === narrow.issuer && takesIn(wide, narrow))

export const keyOf = ({ among, outside }: Terms) =>
  [outside, ...among].map((sets) => sets.map(({ name, key }) => `${name}=${key}`).join()).join(' ')

export class Needs {
  readonly #known = new Map<string, Need>()
  readonly #given = new Map<Terms | undefined, number>()
  readonly #narrowed = new Map<Need, Map<Terms, Need | null>>()

  /** Any person of this issuer, or none without one. Undefined if nobody is as `given`. */
  anyone(issuer: string | undefined, given?: Terms): Need | undefined {
    return this.#make({ ...NO_PERSON, issuer, given })
  }

  /** Undefined if nobody meets both. */
  and(need: Need, terms: Terms): Need | undefined {
    if (terms === NO_TERMS) return need
    const known = entry(this.#narrowed, need, () => new Map())
    return entry(known, terms, () => this.#make({ ...need, ...both(need, terms) }) ?? null) ?? undefined
  }

  /** Those who meet `need` and fail `terms`, by each way to fail. */
  without(need: Need, terms: Terms): Need[] {
    if (takesIn(terms, need)) return []
    const failures: Terms[] = terms.among.map((outside) => ({ among: [], outside }))
    if (terms.outside.length > 0) failures.push({ among: [terms.outside], outside: [] })
    return unique(failures.flatMap((failure) => this.#make({ ...need, ...both(need, failure) }) ?? []))
  }

  /** What both ask, of one issuer. It takes in all who meet either, and can grow wider only a few times. */
  either(one: Need, other: Need): Need {
    if (one.rough && takesIn(one, other)) return one
    const among = one.among.filter((sets) => other.among.some((own) => areWithin(own, sets)))
    const outside = one.outside.filter((set) => areWithin([set], other.outside))
    return this.#intern({ ...one, among, outside, rough: true })
  }

  #make(need: Need): Need | undefined {
    const { issuer, given = NO_TERMS } = need
    if (!isPossible(issuer, both(need, given))) return undefined
    if (issuer === undefined) return NO_PERSON
    const outside = sorted(need.outside.filter((set) => set.issuer === issuer))
    return this.#intern({ ...need, among: tidy(need.among.map((sets) => open(issuer, sets, outside))), outside })
  }

  #intern(need: Need): Need {
    const given = entry(this.#given, need.given, () => this.#given.size)
    const key = JSON.stringify([need.issuer, given, need.rough, keyOf(need)])
    return entry(this.#known, key, () => ({ ...need, id: this.#known.size + 1 }))
  }
}

const both = (one: Terms, other: Terms): Terms => ({
  among: [...one.among, ...other.among],
  outside: [...one.outside, ...other.outside],
})

const sorted = (sets: readonly PeopleSet[]) => unique(sets).sort((a, b) => compareText(a.name, b.name))

const open = (issuer: string | undefined, sets: readonly PeopleSet[], outside: readonly PeopleSet[]) =>
  sets.filter((set) => set.issuer === issuer && !outside.some((barred) => isWithin(set, barred)))

/** Shortest first, without the lists that another implies. */
function tidy(lists: Terms['among']): PeopleSet[][] {
  const inOrder = lists
    .map(sorted)
    .sort((a, b) => a.length - b.length || compareText(a[0]?.name ?? '', b[0]?.name ?? ''))
  const kept: PeopleSet[][] = []
  for (const sets of inOrder) if (!kept.some((own) => areWithin(own, sets))) kept.push(sets)
  return kept
}

/** A token may hold any claims together, since a claim may be a list. It has only one subject. */
function isPossible(issuer: string | undefined, { among, outside }: Terms): boolean {
  const bySubject = among
    .map((sets) => open(issuer, sets, outside))
    .filter((sets) => sets.every(({ subjects }) => subjects))
  const [first] = bySubject
  if (!first) return true
  const lists = (sets: readonly PeopleSet[], subject: string) =>
    sets.some((set) => set.issuer === issuer && set.subjects?.has(subject))
  for (const { subjects = [] } of first) {
    for (const one of subjects) if (bySubject.every((sets) => lists(sets, one)) && !lists(outside, one)) return true
  }
  return false
}

/** Such as `(managers or treasury) and not leavers`. Empty for a chain with no person. */
export function formatNeed({ issuer, among, outside, rough }: Need): string {
  if (issuer === undefined) return ''
  const isAlone = among.length + outside.length === 1
  const all = new Set([...among.flat(), ...outside].map(({ name }) => name))
  // Where a diff sets two versions of one set side by side, each says which it is.
  const nameOf = ({ name }: PeopleSet) =>
    all.has(`new ${name}`) ? `old ${name}` : all.has(`old ${name}`) ? `new ${name}` : name
  const lists = among.map((sets) => {
    const names = sets.map(nameOf).join(' or ')
    return isAlone || sets.length === 1 ? names : `(${names})`
  })
  const parts = [...(lists.length > 0 ? lists : [`anyone at ${issuer}`]), ...outside.map((set) => `not ${nameOf(set)}`)]
  return `${rough ? 'at most ' : ''}${parts.join(' and ')}`
}
