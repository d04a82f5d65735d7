import { Refusal } from '../core/refusal.js'
import { sha256 } from '../core/text.js'
import type { PersonFacts } from '../policy/facts.js'
import type { PeopleSet, Policy } from '../policy/model.js'
import { MAX_SETS, setsOf } from '../policy/people.js'

/** With `MAX_SETS`, it keeps the ticket and the identity each within the 8 KiB that common proxies allow a header. */
const MAX_NAME_BYTES = 4096
const MAX_IDENTIFIER_BYTES = 1024

/** What the store knows a person by. It is part of the store's format. */
export const personKey = (iss: string, sub: string) => sha256(JSON.stringify([iss, sub])).slice(0, 22)

const plainName = ({ name, tenant }: PeopleSet) => (tenant === undefined ? name : name.slice(0, -tenant.length - 1))

/** The person who started a chain, under one policy. */
export class Person {
  readonly id: { readonly iss: string; readonly sub: string }
  readonly key: string
  /** Of the sets that they are known to be in. */
  readonly setNames: readonly string[]
  readonly #sets: readonly PeopleSet[]

  constructor(
    readonly facts: PersonFacts,
    iss: string,
    private readonly policy: Policy,
  ) {
    this.id = { iss, sub: facts.subject }
    this.key = personKey(iss, facts.subject)
    this.#sets = setsOf(policy, facts)
    this.setNames = this.#sets.map(({ name }) => name)
  }

  /** The sets as this tenant's agents are told them. A name means what it does in the tenant's own file. */
  setsFor(tenant: string): readonly string[] {
    const { sets } = this.policy.people
    return this.#sets
      .filter((set) => (set.tenant === undefined ? !sets.has(`${set.name}@${tenant}`) : set.tenant === tenant))
      .map(plainName)
  }

  /** Why the headers for this tenant's agents could not hold the person. */
  overflow(tenant: string): Refusal | undefined {
    const { subject, in: held } = this.facts
    if (Buffer.byteLength(JSON.stringify(subject)) > MAX_IDENTIFIER_BYTES)
      return tooLarge(`The person's identifier is longer than ${MAX_IDENTIFIER_BYTES} bytes.`)
    if (held.length > MAX_SETS)
      return tooLarge(`The person is in ${held.length} sets of people, and a chain can carry ${MAX_SETS}.`)
    const bytes = this.setsFor(tenant).reduce((sum, name) => sum + name.length + '"",'.length, 0)
    return bytes > MAX_NAME_BYTES
      ? tooLarge(`The names of the person's sets of people take ${bytes} bytes, and a header holds ${MAX_NAME_BYTES}.`)
      : undefined
  }
}

const tooLarge = (message: string) => new Refusal('too_large', { message })
