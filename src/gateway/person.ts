// Whom a call is made for.
import { Person } from '../chain/person.js'
import type { Ticket } from '../chain/ticket.js'
import { aliasesOf, entriesFor } from '../config/issuer-urls.js'
import { entry } from '../core/collections.js'
import type { AccessToken } from '../core/credentials.js'
import type { PersonFacts } from '../policy/facts.js'
import type { Caller } from '../policy/identify.js'
import { personOf } from '../policy/people.js'
import type { Identified } from './request.js'
import type { Snapshot } from './snapshot.js'

/** A verified token is the same object on each call, so its claims are matched once. */
const signedIn = new WeakMap<Snapshot, WeakMap<AccessToken, Person>>()

/** The ticket's person, whoever holds it. Only a caller that sends no ticket brings its own. */
export function personBehind(
  snapshot: Snapshot,
  { wire, ticket }: Pick<Identified, 'wire' | 'ticket'>,
  { token, person }: Caller,
): Person | undefined {
  if (ticket) return ticket.person && carried(snapshot, ticket.person, ticket)
  if (person === undefined || !token || wire.header('hopward-chain') !== undefined) return undefined
  const { config, policy, shadow } = snapshot
  const known = entry(signedIn, snapshot, () => new WeakMap())
  return entry(known, token, () => {
    const facts = personOf(token, person, policy, shadow, aliasesOf(config, token))
    return new Person(facts, token.issuerUrl, policy)
  })
}

/** The issuer may have other entries here than where the chain began, and a ban on its people must still hold. */
export function carried({ config, policy }: Snapshot, facts: PersonFacts, { origin }: Pick<Ticket, 'origin'>): Person {
  const iss = origin.issuer ?? ''
  const entries = entriesFor(config, iss)
  const issuer = entries.includes(facts.issuer) ? facts.issuer : (entries[0] ?? facts.issuer)
  const aliases = entries.filter((name) => name !== issuer)
  const isAsSealed = issuer === facts.issuer && aliases.every((name) => facts.aliases?.includes(name))
  return new Person(isAsSealed ? facts : { ...facts, issuer, aliases, catalog: '' }, iss, policy)
}
