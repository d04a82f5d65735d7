// The deny rules in files that do not make a policy. Doubt forbids: a rule counts once its two sides can be read.
import { z } from 'zod'
import { unique } from '../core/collections.js'
import { deadline } from '../core/files/date.js'
import { nonEmptyList, text } from '../core/files/fields.js'
import { salvageText } from '../core/files/salvage-text.js'
import type { SourceFile, YamlFile } from '../core/files/yaml-file.js'
import { isObject } from '../core/json.js'
import { SIMPLE_NAME } from '../core/names.js'
import type { Place } from '../core/problem.js'
import { errorMessage, quote } from '../core/text.js'
import { alteredNumbers } from './compile-people.js'
import { tenantInName } from './file-names.js'
import { ownName, TOP_LEVEL } from './merge.js'
import type { After, SkippedDeny } from './model.js'
import { peopleSet } from './people-schema.js'
import { type Entry, MAX_WITHIN, within as withinField } from './schema.js'
import { type Piece, parseText, sectionEntries, withOnly } from './section-entries.js'
import { isSlipOf } from './slips.js'

/** As written, with its groups not yet expanded. */
export interface ReadableDeny extends After {
  readonly name: string
  readonly place: Place
  /** The tenant to which its file is confined. */
  readonly owner: string | undefined
  readonly from: readonly string[]
  readonly to: readonly string[]
  /** Undefined for a rule that holds whoever asked. */
  readonly people: readonly string[] | undefined
  readonly until: number
  readonly untilWritten: string | undefined
  readonly why: string | undefined
  /** What was set aside to read it. */
  readonly notes: readonly string[]
}

export interface ReadableSet extends Pick<ReadableDeny, 'name' | 'place' | 'owner'> {
  readonly definition: Entry<'people'>
}

/** Plain data, so that it can come from a worker. */
export interface ReadableDenies {
  readonly denies: readonly ReadableDeny[]
  readonly groups: ReadonlyMap<string, readonly string[]>
  readonly sets: readonly ReadableSet[]
  readonly skipped: readonly SkippedDeny[]
  /** The files that could not be read whole, so that a rule's absence from them proves nothing. */
  readonly damaged: ReadonlySet<string>
}

const patterns = nonEmptyList(text)
const sides = z.object({ from: patterns, to: patterns })
const KEYS = ['from', 'to', 'until', 'why']

/** Were a misspelt `people` ignored like other keys, a rule meant for one person would stop everyone. */
const meansPeople = (key: string) => ['people', 'person', 'subject'].some((word) => isSlipOf(word, key))

/** Likewise, a rule meant for marked chains would stop them all. */
const meansAfter = (key: string) => isSlipOf('after', key)
const meansWithin = (key: string) => isSlipOf('within', key)
const narrows = (key: string) => meansPeople(key) || meansAfter(key) || meansWithin(key)

interface Found {
  readonly denies: ReadableDeny[]
  readonly groups: Map<string, readonly string[]>
  readonly sets: ReadableSet[]
  readonly skipped: SkippedDeny[]
  readonly damaged: Set<string>
}

export function readableDenies(sources: readonly SourceFile[]): ReadableDenies {
  const found: Found = { denies: [], groups: new Map(), sets: [], skipped: [], damaged: new Set() }
  for (const source of sources) {
    try {
      readFile(source, found)
    } catch (error) {
      found.damaged.add(source.name)
      found.skipped.push({ file: source.name, line: 1, why: `the file cannot be read: ${errorMessage(error)}` })
    }
  }
  return found
}

function readFile({ name, bytes, fault }: SourceFile, found: Found): void {
  const whole = parseText(name, salvageText(bytes))
  const owner = ownerOf(whole)
  const damage = (line: number, why: string | undefined) => {
    found.damaged.add(name)
    if (why !== undefined) found.skipped.push({ file: name, line, why })
  }
  if (bytes.length === 0 && fault) damage(1, fault.message)
  // Zeros are also what a crash leaves of a file.
  if (bytes.includes(0)) damage(1, whole.data ? undefined : 'the file is not UTF-8 text')
  checkTopLevel(whole, damage)

  const [flaw] = whole.problems
  const seen = new Set<string>()
  readGroups(whole, owner, found)
  readSets({ file: whole, linesBefore: 0 }, owner, found)
  readRules({ file: whole, linesBefore: 0 }, owner, found, seen)
  if (!flaw) return

  for (const { file } of sectionEntries(whole, 'groups')) readGroups(file, owner, found)
  for (const piece of sectionEntries(whole, 'people')) readSets(piece, owner, found)
  // A repeated key loses nothing where the text can be cut into entries, and each of them is sound.
  let isAllRead = whole.data !== undefined && /^["'\w$]/.test(/^(?!---| *#| *$).*/m.exec(whole.text)?.[0] ?? '')
  for (const { file, linesBefore } of sectionEntries(whole, 'deny')) {
    if (file.problems.length > 0) isAllRead = false
    let readable = file
    const needed = ['from', 'to', ...(file.text.match(/\w+(?=["']? *:)/g) ?? []).filter(narrows)]
    if (readable.data === undefined) readable = withOnly([...needed, 'until'], file)
    if (readable.data === undefined) readable = withOnly(needed, file)
    const notes = readable === file ? [] : ['what cannot be parsed in it is ignored']
    readRules({ file: readable, linesBefore }, owner, found, seen, notes)
  }
  damage(flaw.line, isAllRead ? undefined : `only the deny rules that can be read on their own count: ${flaw.message}`)
}

/** Rules may stand under a key that is misspelt, or in a section of the wrong shape. */
function checkTopLevel(file: YamlFile, damage: (line: number, why: string | undefined) => void): void {
  if (file.data === undefined || file.data === null) return
  if (!isObject(file.data)) {
    damage(1, 'the file is not a mapping')
    return
  }
  for (const [key, value] of Object.entries(file.data)) {
    if (key === 'deny' && value !== null && !isObject(value)) {
      damage(file.place([key]).line, 'deny must be a mapping of names to rules')
    } else if (!TOP_LEVEL.includes(key)) {
      const isAnother = TOP_LEVEL.some((known) => known !== 'deny' && isSlipOf(known, key))
      const why = `nothing under the unknown key ${quote(key)} counts: deny rules stand under "deny"`
      damage(file.place([key]).line, isAnother ? undefined : why)
    }
  }
}

function readGroups(file: YamlFile, owner: string | undefined, { groups }: Found): void {
  for (const [name, members] of entriesOf(file, 'groups')) {
    // A tenant must not pose as another by the name that it gives a group.
    if (name.includes('@')) continue
    const key = ownName(name, owner)
    groups.set(key, unique([...(groups.get(key) ?? []), ...(patterns.safeParse(members).data ?? [])]))
  }
}

/** Each subject that can be read counts. Claims count only whole, since fewer of them would match more people. */
function readSets({ file, linesBefore }: Piece, owner: string | undefined, { sets }: Found): void {
  for (const [name, written] of entriesOf(file, 'people')) {
    if (!SIMPLE_NAME.test(name) || !isObject(written)) continue
    const path = ['people', name]
    const inPiece = file.place(path)
    const place = { ...inPiece, line: inPiece.line + linesBefore }
    const subjects = [written.subjects].flat().filter((one) => typeof one === 'string')
    const parts = [subjects.length > 0 && { subjects }, owner === undefined && { claims: written.claims }]
    for (const part of parts) {
      const definition = part && peopleSet.safeParse({ issuer: written.issuer, ...part }).data
      if (definition && alteredNumbers(definition, file, path).length === 0)
        sets.push({ name, place, owner, definition })
    }
  }
}

function readRules(
  { file, linesBefore }: Piece,
  owner: string | undefined,
  { denies, skipped }: Found,
  seen: Set<string>,
  notes: readonly string[] = [],
): void {
  for (const [name, written] of entriesOf(file, 'deny')) {
    const inPiece = file.place(['deny', name])
    const place = { ...inPiece, line: inPiece.line + linesBefore }
    if (seen.has(`${place.line} ${name}`)) continue
    seen.add(`${place.line} ${name}`)
    const rule = readRule(written)
    if (typeof rule !== 'string') denies.push({ name, place, owner, ...rule, notes: [...notes, ...rule.notes] })
    else skipped.push({ id: `deny.${name}`, file: place.file, line: place.line, why: rule })
  }
}

/** A file that says `tenant:` under another name is an error, but its writer is still only that tenant. */
function ownerOf(file: YamlFile): string | undefined {
  const stated = file.valueAt(['tenant']) ?? /^["']?tenant["']?:\s*["']?([\w.-]*)/m.exec(file.text)?.[1]
  if (stated === undefined) return tenantInName(file.name)
  return tenantInName(file.name) ?? (typeof stated === 'object' ? '' : String(stated))
}

function entriesOf(file: YamlFile, section: string): [string, unknown][] {
  const entries = file.valueAt([section])
  return isObject(entries) ? Object.entries(entries) : []
}

/** The rule, or why it cannot count. */
function readRule(written: unknown): Omit<ReadableDeny, 'name' | 'place' | 'owner'> | string {
  const rule = sides.safeParse(written).data
  if (!rule || !isObject(written)) return 'it needs from and to'
  const peopleKeys = Object.keys(written).filter(meansPeople)
  const people = patterns.safeParse(peopleKeys.flatMap((key) => written[key])).data
  if (peopleKeys.length > 0 && !people) return 'its people cannot be read'
  const afterKeys = Object.keys(written).filter(meansAfter)
  const after = patterns.safeParse(afterKeys.flatMap((key) => written[key])).data
  if (afterKeys.length > 0 && !after) return 'its after cannot be read'
  const withinKeys = after ? Object.keys(written).filter(meansWithin) : []
  const windows = withinKeys.map((key) => withinField.safeParse(written[key]).data)
  const until = deadline.safeParse(written.until).data
  const unknown = Object.keys(written).filter(
    (key) => ![...KEYS, ...peopleKeys, ...afterKeys, ...withinKeys].includes(key),
  )
  return {
    ...rule,
    people,
    after: unique(after ?? []).sort(),
    within: windows.length > 0 ? Math.max(...windows.map((one) => one ?? MAX_WITHIN)) : undefined,
    until: until ?? Number.POSITIVE_INFINITY,
    untilWritten: until === undefined ? undefined : String(written.until).trim(),
    why: typeof written.why === 'string' ? written.why.trim() || undefined : undefined,
    notes: [
      ...(until === undefined && 'until' in written ? ['its until cannot be read, so it has no end'] : []),
      ...(windows.includes(undefined) ? ['its within cannot be read, so it is the longest'] : []),
      ...Object.entries({ people: peopleKeys, after: afterKeys, within: withinKeys }).flatMap(([meant, keys]) =>
        keys.flatMap((key) => (key === meant ? [] : `the key ${quote(key)} is taken for ${quote(meant)}`)),
      ),
      ...unknown.map((key) => `the unknown key ${quote(key)} is ignored`),
    ],
  }
}
