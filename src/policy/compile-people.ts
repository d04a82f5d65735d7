import { compareText, entry } from '../core/collections.js'
import type { Path } from '../core/files/schema-issues.js'
import type { YamlFile } from '../core/files/yaml-file.js'
import type { Place } from '../core/problem.js'
import { quote, sha256, suggest } from '../core/text.js'
import { type Merged, ownName, PEOPLE, type Written } from './merge.js'
import type { People, PeopleSet, Rule } from './model.js'
import type { Entry } from './schema.js'

const digest = (value: unknown) => sha256(JSON.stringify(value)).slice(0, 11)

export function setOf(name: string, written: Entry<'people'>, place: Place, tenant: string | undefined): PeopleSet {
  const { issuer, why } = written
  const claims = written.claims && Object.entries(written.claims).sort(([a], [b]) => compareText(a, b))
  const subjects = written.subjects && new Set(written.subjects.toSorted())
  const key = digest([issuer, claims, subjects && [...subjects]])
  return { name, place, tenant, key, issuer, claims, subjects, why: why?.trim() || undefined }
}

export function compileSets(merged: Merged): Map<string, PeopleSet> {
  const sorted = [...merged.people].sort(([a], [b]) => compareText(a, b))
  return new Map(
    sorted.map(([name, { value, file, path }]) => {
      for (const claim of alteredNumbers(value, file, path)) {
        const message = `YAML reads ${claim} as the number ${value.claims?.[claim]}, which may not be what is written`
        file.report([...path, 'claims', claim], message, 'put it in quotes')
      }
      return [name, setOf(name, value, file.place(path), merged.owners.get(file))]
    }),
  )
}

/** The claims whose values are ids, such as 007 or one of 20 digits, that do not survive as numbers. */
export const alteredNumbers = ({ claims = {} }: Entry<'people'>, file: YamlFile, path: Path): string[] =>
  Object.entries(claims).flatMap(([claim, value]) => {
    if (typeof value !== 'number') return []
    const spelt = file.spellingAt([...path, 'claims', claim]) ?? String(value)
    return spelt === String(value) && Math.abs(value) <= Number.MAX_SAFE_INTEGER ? [] : claim
  })

/** Finds the sets that a rule or a test names. Those that its file cannot use are reported and left out. */
export type FindSets = (written: Written<readonly string[] | undefined>) => PeopleSet[]

/** A tenant file's sets are its own, since their members would otherwise be its say in others' rules. */
export const setFinder =
  (merged: Merged, sets: ReadonlyMap<string, PeopleSet>): FindSets =>
  ({ value: names = [], file, path }) => {
    const owner = merged.owners.get(file)
    return names.flatMap((name, at) => {
      const ids = name.includes('@') ? [] : [ownName(name, owner), name]
      const id = ids.find((one) => sets.has(one) || merged.broken.has(PEOPLE + one))
      if (id !== undefined) return sets.get(id) ?? []
      const usable = [...sets.values()].filter(({ tenant }) => tenant === undefined || tenant === owner)
      const known = usable.map((set) => set.name.replace(/@.*/, ''))
      file.report(
        [...path, at],
        `unknown set of people ${quote(name)}`,
        suggest(name, known) ?? 'define it under `people`',
      )
      return []
    })
  }

export function indexPeople(sets: ReadonlyMap<string, PeopleSet>, rules: readonly Rule[]): People {
  const byKey = new Map<string, PeopleSet[]>()
  const bySubject = new Map<string, PeopleSet[]>()
  for (const set of sets.values()) {
    entry(byKey, set.key, () => []).push(set)
    for (const subject of set.subjects ?? []) entry(bySubject, `${set.issuer} ${subject}`, () => []).push(set)
  }
  const tested = new Set([...sets.values()].flatMap(({ key, claims }) => (claims ? key : [])))
  const banned = new Set(rules.flatMap(({ kind, people }) => (kind === 'allow' ? [] : people.map(({ key }) => key))))
  return { sets, byKey, bySubject, banned, catalog: digest([...tested].sort()) }
}
