// The policy in force while its files do not load: the last good one, and the deny rules that can be read.

import { unique } from '../core/collections.js'
import { splitName, tenantOf } from '../core/names.js'
import { quote, sha256 } from '../core/text.js'
import { longestWindow } from './compile-marks.js'
import { indexRules } from './compile-rules.js'
import { type Issuers, type IssuerUrls, setsForDenies, withSetsOf } from './fallback-people.js'
import { entryFor } from './lookup.js'
import { GROUP, ownName } from './merge.js'
import type { AddedDeny, Party, Policy, Rule, SkippedDeny } from './model.js'
import { withUnlisted } from './observe.js'
import { oneSpelling } from './patterns.js'
import type { ReadableDenies, ReadableDeny, ReadableSet } from './readable-denies.js'
import { RESOURCE } from './resources.js'
import { areWithin } from './tenant-files.js'

type Groups = ReadonlyMap<string, readonly string[]>

/** With groups expanded, and without the rules that reach outside their tenant files. */
export function confinedDenies({ denies, groups, skipped }: ReadableDenies, goodGroups: Groups = new Map()) {
  const kept: ReadableDeny[] = []
  const refused = [...skipped]
  for (const deny of denies) {
    const { owner } = deny
    // Both versions of a group count, since the new one may be half written.
    const membersOf = (key: string) => [...(goodGroups.get(key) ?? []), ...(groups.get(key) ?? [])]
    const expand = (pattern: string) => {
      if (!pattern.startsWith(GROUP) || pattern.includes('@')) return [pattern]
      const name = pattern.slice(GROUP.length)
      return [ownName(name, owner), name].map(membersOf).find(({ length }) => length > 0) ?? [pattern]
    }
    const [from = [], to = []] = [deny.from, deny.to].map((side) => unique(side.flatMap(expand).map(oneSpelling)))
    // What is neither "*" nor inside some tenant matches nothing.
    const isOwn = (side: string[]) =>
      owner === undefined ||
      areWithin(
        owner,
        side.filter((one) => /^\*$|\//.test(one)),
      )
    if (isOwn(from) || isOwn(to)) kept.push({ ...deny, from, to })
    else
      refused.push(skip(deny, `its file is tenant ${owner}'s, and it names a caller and a target outside that tenant`))
  }
  return { denies: kept, skipped: refused }
}

const skip = ({ name, place: { file, line } }: ReadableDeny, why: string): SkippedDeny => ({
  id: `deny.${name}`,
  file,
  line,
  why,
})

const meaningOf = ({
  from,
  to,
  people,
  until,
  after,
  within,
}: Pick<Rule, 'from' | 'to' | 'people' | 'until' | 'after' | 'within'>) =>
  JSON.stringify([
    from.toSorted(),
    to.toSorted(),
    until,
    ...people.map(({ key }) => key).sort(),
    ...(after.length > 0 ? [{ after, within }] : []),
  ])

/** It only ever refuses more than `good`. With nothing to add, it keeps that policy's hash. */
export function withDenies(good: Policy, readable: ReadableDenies, issuers?: Issuers): Policy {
  const { denies, skipped } = confinedDenies(readable, good.groups)
  const inForce = new Set(good.rules.filter(({ kind }) => kind === 'deny').map(meaningOf))
  const ids = new Set(good.rules.map(({ id }) => id))
  const setsOf = setsForDenies(good, readable.sets, issuers)
  const rules: Rule[] = []
  const added: AddedDeny[] = []

  // A tenant's rule must not take the name of a root file's.
  for (const deny of denies.toSorted((a, b) => Number(a.owner !== undefined) - Number(b.owner !== undefined))) {
    const { name, place, owner, after, within, until, untilWritten, why } = deny
    const from = deny.from.filter((pattern) => matchesIn(good, pattern, 'caller'))
    const to = deny.to.filter((pattern) => matchesIn(good, pattern, 'target'))
    const lacking = unique([...without(deny.from, from), ...without(deny.to, to)]).map(quote)
    const { sets: people, unknown, notes: setNotes } = setsOf(deny)
    const lacks = unknown.map((set) => `no set of people ${quote(set)} can be read`)
    if (lacking.length > 0)
      lacks.push(`${lacking.join(', ')} ${lacking.length === 1 ? 'matches' : 'match'} nothing in the last good policy`)
    const unset = after.filter((mark) => !good.marks.has(mark))
    lacks.push(...unset.map((mark) => `nothing in the last good policy sets the mark ${quote(mark)}`))
    const meaning = meaningOf({ from, to, people, until, after, within })
    if (
      from.length === 0 ||
      to.length === 0 ||
      unset.length > 0 ||
      (deny.people && people.length === 0) ||
      inForce.has(meaning)
    ) {
      if (lacks.length > 0) skipped.push(skip(deny, lacks.join('; ')))
      continue
    }
    inForce.add(meaning)
    let id = `deny.${name}`
    for (let count = 1; ids.has(id); count++)
      id = `deny.${ownName(name, owner)}${owner && count === 1 ? '' : `#${count + 1}`}`
    ids.add(id)
    rules.push({
      kind: 'deny',
      id,
      place,
      from,
      to,
      crossTenant: false,
      for: [],
      people,
      after,
      within,
      until,
      untilWritten,
      why,
    })
    const notes = [
      ...deny.notes,
      ...lacks,
      ...setNotes,
      ...people.flatMap((set) =>
        hasPeopleOf(good, set.issuer) ? [] : `no agent takes people of ${quote(set.issuer)}`,
      ),
    ]
    added.push({ id, file: place.file, line: place.line, note: notes.join('; ') || undefined })
  }

  const fallback = { lastGood: good.hash, added, skipped }
  if (rules.length === 0) return { ...good, fallback }
  const all = [...good.rules, ...rules]
  const content = JSON.stringify([good.hash, rules.map((rule) => [rule.id, meaningOf(rule)])])
  const hash = Buffer.from(sha256(content), 'base64url').toString('hex', 0, 8)
  const parties = withDeniedTools(good.parties, rules)
  return {
    ...good,
    hash,
    parties,
    rules: all,
    deny: indexRules(all, 'deny'),
    markWindow: Math.max(good.markWindow, longestWindow(rules)),
    people: withSetsOf(good.people, all),
    fallback,
  }
}

const hasPeopleOf = ({ parties }: Policy, issuer: string) =>
  [...parties.values()].some(({ identity: { oauth } }) => oauth?.forPeople && oauth.issuer === issuer)

function without(all: readonly string[], some: readonly string[]): string[] {
  const known = new Set(some)
  return all.filter((one) => !known.has(one))
}

function matchesIn({ parties, tenants }: Policy, pattern: string, role: 'caller' | 'target'): boolean {
  if (pattern === '*') return true
  if (pattern === `${tenantOf(pattern)}/*`) return tenants.includes(tenantOf(pattern))
  const { agent, skill } = splitName(pattern)
  const party = parties.get(agent)
  if (!party) return false
  return role === 'caller'
    ? party.kind === 'agent' && skill === undefined
    : skill === undefined || party.skills.has(skill) || isUnlistedTool(party, skill)
}

/** A resource is known only by its entry, and a tool or prompt by its own name. */
const isUnlistedTool = (party: Party, id: string) =>
  !id.startsWith(RESOURCE) && !id.includes('*') && entryFor(party, id) !== undefined

/** An observed server's unlisted tools can be called, so a deny must be able to name them. */
function withDeniedTools(parties: Policy['parties'], denies: readonly Rule[]): Policy['parties'] {
  let all = parties
  for (const { agent, skill: id } of denies.flatMap(({ to }) => to.map(splitName))) {
    const party = all.get(agent)
    if (party && id !== undefined && !party.skills.has(id)) all = new Map(all).set(agent, withUnlisted(party, [{ id }]))
  }
  return all
}

const versionOf = (deny: ReadableDeny) =>
  JSON.stringify([deny.place.file, deny.name, deny.owner, deny.people, meaningOf({ ...deny, people: [] })])

/** Follows a policy through its reloads, and gives what is to be in force after each. */
export class LastGood {
  /** The rules read from each file since it was last whole, while the policy has not loaded. */
  #known: Pick<ReadableDenies, 'denies' | 'groups' | 'sets'> = { denies: [], groups: new Map(), sets: [] }

  readonly #issuers: Map<string, readonly string[]>

  constructor(
    private readonly policy: Policy,
    issuers: IssuerUrls = new Map(),
  ) {
    this.#issuers = new Map(issuers)
  }

  /** A file that is half written has withdrawn nothing, so the rules that were read from it stay. */
  with(readable: ReadableDenies, issuers: IssuerUrls = new Map()): Policy {
    for (const [name, urls] of issuers) this.#issuers.set(name, urls)
    const cut = new Set(readable.skipped.map(({ id, file }) => `${id} ${file}`))
    const isDamaged = ({ name, place: { file } }: ReadableDeny) =>
      readable.damaged.has(file) || cut.has(`deny.${name} ${file}`)
    const current = new Set(readable.denies.map(versionOf))
    const kept = this.#known.denies.filter((deny) => isDamaged(deny) && !current.has(versionOf(deny)))
    const groups = new Map(readable.groups)
    if (readable.damaged.size > 0) {
      for (const [key, members] of this.#known.groups) groups.set(key, unique([...members, ...(groups.get(key) ?? [])]))
    }
    const isSound = ({ name, owner }: ReadableSet) =>
      readable.sets.some((set) => set.name === name && set.owner === owner)
    // A set that has become unreadable has not let its people go.
    const keptSets = this.#known.sets.filter((set) => readable.damaged.has(set.place.file) || !isSound(set))
    const versions = [...keptSets, ...readable.sets].map(
      (set) => [JSON.stringify([set.name, set.owner, set.definition]), set] as const,
    )
    const sets = [...new Map(versions).values()]
    this.#known = { denies: [...kept, ...readable.denies], groups, sets }
    const noted = kept.map((deny) => ({ ...deny, notes: [...deny.notes, 'kept from when its file could be read'] }))
    const denies = [...readable.denies, ...noted]
    return withDenies(this.policy, { ...readable, groups, sets, denies }, { now: issuers, ever: this.#issuers })
  }
}
