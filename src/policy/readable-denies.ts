// The deny rules in files that do not make a policy. Doubt forbids: a rule counts once its two sides can be read.
import { z } from 'zod'
import { deadline } from '../core/files/date.js'
import { nonEmptyList, text } from '../core/files/fields.js'
import { type SourceFile, YamlFile } from '../core/files/yaml-file.js'
import { isObject } from '../core/json.js'
import type { Place } from '../core/problem.js'
import { quote } from '../core/text.js'
import { tenantInName } from './file-names.js'
import { ownName } from './merge.js'
import type { SkippedDeny } from './model.js'

/** As written, with its groups not yet expanded. */
export interface ReadableDeny {
  readonly name: string
  readonly place: Place
  /** The tenant to which its file is confined. */
  readonly owner: string | undefined
  readonly from: readonly string[]
  readonly to: readonly string[]
  readonly until: number
  readonly untilWritten: string | undefined
  readonly why: string | undefined
  /** What was set aside to read it. */
  readonly notes: readonly string[]
}

/** Plain data, so that it can come from a worker. */
export interface ReadableDenies {
  readonly denies: readonly ReadableDeny[]
  readonly groups: ReadonlyMap<string, readonly string[]>
  readonly skipped: readonly SkippedDeny[]
  /** The files that could not be read whole, so that a rule's absence from them proves nothing. */
  readonly damaged: ReadonlySet<string>
}

const patterns = nonEmptyList(text)
const sides = z.object({ from: patterns, to: patterns })
const KEYS = ['from', 'to', 'until', 'why']

export function readableDenies(sources: readonly SourceFile[]): ReadableDenies {
  const denies: ReadableDeny[] = []
  const groups = new Map<string, readonly string[]>()
  const skipped: SkippedDeny[] = []
  const damaged = new Set<string>()

  for (const source of sources) {
    const whole = new YamlFile(source)
    const owner = ownerOf(whole)
    const parts = whole.data === undefined ? [] : [{ file: whole, linesBefore: 0 }]
    const [flaw] = whole.problems
    const unopened = source.bytes.length === 0 && source.fault
    if (flaw || unopened) {
      damaged.add(source.name)
      parts.push(...denyEntries(whole))
      const why = flaw
        ? `only the deny rules that can be read on their own count: ${flaw.message}`
        : source.fault?.message
      skipped.push({ file: source.name, line: flaw?.line ?? 1, why: why ?? '' })
    }

    for (const [name, members] of entriesOf(whole, 'groups')) {
      const key = ownName(name, owner)
      // A tenant must not pose as another by the name that it gives a group.
      if (!name.includes('@'))
        groups.set(key, [...(groups.get(key) ?? []), ...(patterns.safeParse(members).data ?? [])])
    }
    const lines = new Set<string>()
    for (const { file, linesBefore } of parts) {
      const section = file.valueAt(['deny'])
      if (section && !isObject(section) && file === whole) {
        skipped.push({
          file: source.name,
          line: file.place(['deny']).line,
          why: 'deny must be a mapping of names to rules',
        })
      }
      for (const [name, written] of entriesOf(file, 'deny')) {
        const found = file.place(['deny', name])
        const place = { ...found, line: found.line + linesBefore }
        if (lines.has(`${place.line} ${name}`)) continue
        lines.add(`${place.line} ${name}`)
        const rule = readRule(written)
        if (rule) denies.push({ name, place, owner, ...rule })
        else skipped.push({ id: `deny.${name}`, file: place.file, line: place.line, why: 'it needs from and to' })
      }
    }
  }
  return { denies, groups, skipped, damaged }
}

/** A file that says `tenant:` under another name is an error, but its writer is still only that tenant. */
function ownerOf(file: YamlFile): string | undefined {
  const stated = file.valueAt(['tenant']) ?? /^["']?tenant["']?:\s*["']?([\w.-]*)/m.exec(file.text)?.[1]
  return tenantInName(file.name) ?? (stated === undefined ? undefined : String(stated))
}

function entriesOf(file: YamlFile, section: string): [string, unknown][] {
  const entries = file.valueAt([section])
  return isObject(entries) ? Object.entries(entries) : []
}

function readRule(written: unknown): Omit<ReadableDeny, 'name' | 'place' | 'owner'> | undefined {
  const rule = sides.safeParse(written).data
  if (!rule || !isObject(written)) return undefined
  const until = deadline.safeParse(written.until).data
  const unknown = Object.keys(written).filter((key) => !KEYS.includes(key))
  return {
    ...rule,
    until: until ?? Number.POSITIVE_INFINITY,
    untilWritten: until === undefined ? undefined : String(written.until).trim(),
    why: typeof written.why === 'string' ? written.why.trim() || undefined : undefined,
    notes: [
      ...(until === undefined && 'until' in written ? ['its until cannot be read, so it has no end'] : []),
      ...unknown.map((key) => `the unknown key ${quote(key)} is ignored`),
    ],
  }
}

/** Each entry of each `deny:` as a file of its own, so that neither a mistake nor a repeated key hides another. */
function denyEntries({ name, text }: YamlFile): { file: YamlFile; linesBefore: number }[] {
  const entries: { lines: string[]; linesBefore: number }[] = []
  let inSection = false
  let indent: number | undefined
  for (const [at, line] of text.split('\n').entries()) {
    const depth = line.search(/\S/)
    const isBlank = depth === -1 || line[depth] === '#'
    if (depth === 0 && !isBlank && line[0] !== '}') {
      inSection = /^["']?deny["']?:/.test(line)
      // Whatever is inside braces stays together.
      indent = /:\s*\{/.test(line) ? -1 : undefined
      if (inSection) entries.push({ lines: [line], linesBefore: at })
    } else if (inSection && !isBlank && depth <= (indent ?? depth) && !/^[\]}]/.test(line.trim())) {
      indent = depth
      entries.push({ lines: ['deny:', line], linesBefore: at - 1 })
    } else if (inSection) entries.at(-1)?.lines.push(line)
  }
  return entries.map(({ lines, linesBefore }) => ({
    file: new YamlFile({ name, bytes: Buffer.from(lines.join('\n')) }),
    linesBefore,
  }))
}
