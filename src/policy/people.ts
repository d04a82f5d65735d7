// Which sets of people a chain's person is in.
import { unique } from '../core/collections.js'
import { type AccessToken, hasClaim } from '../core/credentials.js'
import type { Place } from '../core/problem.js'
import type { Facts, PersonFacts } from './facts.js'
import type { Party, People, PeopleSet, Policy, Rule } from './model.js'

/**
 * Undefined where that cannot be known: the set is newer than the chain, or the token left the claim out. So too for a
 * member who came by another entry for the set's provider, which must neither lift a ban nor widen a grant.
 */
export function isIn({ catalog }: People, person: PersonFacts | undefined, set: PeopleSet): boolean | undefined {
  if (!person) return false
  if (person.in.includes(set.key)) return true
  const isOwn = person.issuer === set.issuer
  if (!isOwn && !person.aliases?.includes(set.issuer)) return false
  if (set.subjects) return set.subjects.has(person.subject) && (isOwn || undefined)
  if (person.unsure?.includes(set.key)) return undefined
  return person.catalog === catalog || person.out?.includes(set.key) ? false : undefined
}

/** Whom a call is judged for. An agent that looks ahead without a ticket is shown what it may do for `anyone`. */
export type Audience = PersonFacts | undefined | 'anyone'

export const audienceOf = ({ chain, person }: Facts, caller: Party): Audience =>
  chain.ticket === 'none' && !caller.startsChains && !person ? 'anyone' : person

/** For `allow` and `require`. No sets mean no condition. */
export const isSurelyAmong = ({ people }: Policy, audience: Audience, sets: readonly PeopleSet[]) =>
  sets.length === 0 || audience === 'anyone' || sets.some((set) => isIn(people, audience, set) === true)

/** For `deny` and `never`, where doubt forbids. */
export const mayBeAmong = ({ people }: Policy, audience: Audience, sets: readonly PeopleSet[]) =>
  sets.length === 0 || (audience !== 'anyone' && sets.some((set) => isIn(people, audience, set) !== false))

/** The sets that the person is known to be in, in order of their names. */
export function setsOf({ people }: Policy, person: PersonFacts): PeopleSet[] {
  const listing = people.bySubject.get(`${person.issuer} ${person.subject}`) ?? []
  const sets = new Set([...person.in.flatMap((key) => people.byKey.get(key) ?? []), ...listing])
  return [...sets].sort((a, b) => (a.name < b.name ? -1 : 1))
}

/** The most sets that a ticket lists. */
export const MAX_SETS = 256
/** Of the sets that a person is not in: those that bans name, and then a few that a later ban might. */
const MAX_OUT = { banned: 100, any: 12 }
const MAX_UNSURE = 32

/** What a chain keeps of its first token's claims. `shadow` is a second policy by which its calls are judged. */
export function personOf(
  token: AccessToken,
  subject: string,
  policy: Policy,
  shadow?: Policy,
  aliases?: readonly string[],
): PersonFacts {
  const [held, unsure, banned, others] = [new Set<string>(), new Set<string>(), new Set<string>(), new Set<string>()]
  for (const { people } of shadow ? [policy, shadow] : [policy]) {
    for (const { key, issuer, claims } of people.sets.values()) {
      if (!claims || (issuer !== token.issuer && !aliases?.includes(issuer))) continue
      const failed = claims.filter(([path, wanted]) => !hasClaim(token.claims, path, wanted))
      if (failed.length === 0 && issuer === token.issuer) held.add(key)
      else if (failed.every(([path]) => token.withheld?.includes(path))) unsure.add(key)
      else if (people.banned.has(key)) banned.add(key)
      else others.add(key)
    }
  }
  // Whatever is left off these lists becomes unknown, which never allows more.
  const listsUnsure = unsure.size <= MAX_UNSURE
  const wanted = Math.min(Math.max(banned.size, MAX_OUT.any), MAX_OUT.banned)
  const out = unique([...banned, ...others]).slice(0, Math.max(0, Math.min(wanted, MAX_SETS - held.size)))
  return {
    issuer: token.issuer,
    aliases: aliases?.length ? aliases : undefined,
    subject,
    in: [...held],
    out: out.length > 0 ? out : undefined,
    unsure: listsUnsure && unsure.size > 0 ? [...unsure] : undefined,
    catalog: listsUnsure ? policy.people.catalog : '',
  }
}

/** Someone who is in these sets and in no other. */
export const someoneIn = ({ people }: Policy, sets: readonly PeopleSet[]): PersonFacts => ({
  issuer: '',
  subject: '',
  in: sets.map(({ key }) => key),
  catalog: people.catalog,
})

export const setNames = (sets: Rule['people']) => sets.map(({ name }) => name).join(' or ')

export const agentsIssuers = ({ parties }: Policy) =>
  new Set([...parties.values()].flatMap(({ identity }) => identity.oauth?.issuer ?? []))

/** Tells whether an agent of a root file, or of the set's own file, names its issuer. A tenant has no say in others' bans. */
export function vouching({ parties }: Policy): (issuer: string, set: Place) => boolean {
  const named = new Set<string>()
  for (const { identity, confined, place } of parties.values())
    if (identity.oauth) named.add(JSON.stringify([identity.oauth.issuer, confined && place.file]))
  return (issuer, { file }) => [false, file].some((where) => named.has(JSON.stringify([issuer, where])))
}

const bannedSets = ({ rules }: Policy, now: number) =>
  unique(rules.flatMap(({ kind, until, people }) => (kind !== 'allow' && now < until ? people : [])))

/** The sets of bans whose issuer no agent names. It is most likely misspelt, and then the ban stops nobody. */
export function straySets(policy: Policy, now: number): PeopleSet[] {
  const issuers = agentsIssuers(policy)
  return bannedSets(policy, now).filter(({ issuer }) => !issuers.has(issuer))
}

/** The sets of bans whose issuer a gateway must have, or else refuse the policy. */
export function unvouchedSets(policy: Policy, now: number): PeopleSet[] {
  const isVouched = vouching(policy)
  return bannedSets(policy, now).filter(({ issuer, place }) => !isVouched(issuer, place))
}
