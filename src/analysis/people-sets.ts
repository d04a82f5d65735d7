// What the definitions of sets of people say about each other.
import type { Party, PeopleSet } from '../policy/model.js'

/** The issuer of the people behind the chains that this agent starts. */
export const issuerOfPeople = ({ identity: { oauth } }: Party) => (oauth?.forPeople ? oauth.issuer : undefined)

const compared = new WeakMap<PeopleSet, WeakMap<PeopleSet, boolean>>()

/** Whether everyone in `set` is in `wider`, whatever tokens are issued. The two may be of different policies. */
export function isWithin(set: PeopleSet, wider: PeopleSet): boolean {
  if (set.key === wider.key) return true
  if (set.issuer !== wider.issuer) return false
  if (!set.subjects) return impliesClaims([set], wider)
  const known = compared.get(set) ?? new WeakMap<PeopleSet, boolean>()
  const answer = known.get(wider) ?? [...set.subjects].every((subject) => wider.subjects?.has(subject))
  compared.set(set, known.set(wider, answer))
  return answer
}

export const areWithin = (sets: readonly PeopleSet[], wider: readonly PeopleSet[]) =>
  sets.every((set) => wider.includes(set) || wider.some((other) => isWithin(set, other)))

/** For the `people` of two rules, where none means everyone. */
export const holdsForAllOf = (wide: readonly PeopleSet[], narrow: readonly PeopleSet[]) =>
  wide.length === 0 || (narrow.length > 0 && areWithin(narrow, wide))

/** Whether a token with the claims of all these sets has those of `other`. */
export const impliesClaims = (sets: readonly PeopleSet[], other: PeopleSet) =>
  other.claims?.every(([path, value]) =>
    sets.some(({ claims }) => claims?.some((claim) => claim[0] === path && claim[1] === value)),
  ) ?? false
