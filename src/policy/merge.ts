import { z } from 'zod'
import { closed, list, orEmpty, section } from '../core/files/fields.js'
import type { Path } from '../core/files/schema-issues.js'
import type { YamlFile } from '../core/files/yaml-file.js'
import { formatPlace } from '../core/problem.js'
import { quote } from '../core/text.js'
import {
  type Entry,
  type LimitsEntry,
  limits,
  policyTest,
  SECTIONS,
  type SectionName,
  type TestEntry,
  tenantName,
  version,
} from './schema.js'

/** A value and where it is written. */
export interface Written<T> {
  readonly value: T
  readonly file: YamlFile
  readonly path: Path
}

/** The files of a policy as one, with names not yet resolved. */
export type Merged = { readonly [Name in SectionName]: Map<string, Written<Entry<Name>>> } & {
  readonly tenants: Set<string>
  /** The files that are one tenant's own. */
  readonly owners: Map<YamlFile, string>
  readonly limits: LimitsEntry
  readonly tests: Written<TestEntry>[]
  /** Entries with errors of their own, so that references to them raise no more. */
  readonly broken: Set<string>
}

export const GROUP = 'group:'

const SECTION_NAMES = Object.keys(SECTIONS) as SectionName[]
const TOP_LEVEL = ['$schema', 'version', 'tenant', 'tenants', 'limits', ...SECTION_NAMES, 'tests']
const anyMapping = section(z.string(), z.unknown())
const knownKeys = closed(Object.fromEntries(TOP_LEVEL.map((key) => [key, z.unknown().optional()])))

/** Reads entry by entry, so that one mistake does not hide the others. */
export function mergeFiles(files: readonly YamlFile[]): Merged {
  const merged: Merged = {
    tenants: new Set(),
    owners: new Map(),
    groups: new Map(),
    limits: {},
    tests: [],
    broken: new Set(),
    agents: new Map(),
    mcpServers: new Map(),
    allow: new Map(),
    require: new Map(),
    deny: new Map(),
    never: new Map(),
    rateLimits: new Map(),
  }
  const defined = new Map<string, Omit<Written<never>, 'value'>>()
  let versioned = false

  for (const file of files) {
    const define = (kind: string, name: string, path: Path) => {
      const earlier = defined.get(`${kind} ${name}`)
      if (!earlier) return Boolean(defined.set(`${kind} ${name}`, { file, path }))
      const where = formatPlace(earlier.file.place(earlier.path))
      file.report(path, `${quote(name)} is defined twice`, `keep this one or the one at ${where}`)
      return false
    }

    const top = file.read(anyMapping, file.data) ?? {}
    if ('publicUrl' in top) {
      file.report(
        ['publicUrl'],
        "this is a gateway's configuration, not a policy",
        'keep it out of the policy folder, and check it with `hopward serve --dry-run`',
      )
      versioned = true
      continue
    }
    file.read(knownKeys, top)
    if (top.version !== undefined) {
      versioned = true
      file.read(version, top.version, ['version'])
    }
    const owner = file.read(tenantName.optional(), top.tenant, ['tenant'])
    if (owner !== undefined) {
      merged.owners.set(file, owner)
      merged.tenants.add(owner)
      for (const key of ['tenants', 'limits']) {
        if (top[key]) file.report([key], `a tenant's own file cannot set ${key}`, 'move it to a file without `tenant`')
      }
    }
    for (const [at, tenant] of (file.read(list(tenantName), top.tenants, ['tenants']) ?? []).entries()) {
      if (define('tenant', tenant, ['tenants', at])) merged.tenants.add(tenant)
    }
    for (const [name, value] of Object.entries(file.read(orEmpty(limits), top.limits, ['limits']) ?? {})) {
      if (define('limit', name, ['limits', name])) Object.assign(merged.limits, { [name]: value })
    }
    for (const [at, test] of (file.read(list(z.unknown()), top.tests, ['tests']) ?? []).entries()) {
      const value = file.read(policyTest, test, ['tests', at])
      if (value) merged.tests.push({ value, file, path: ['tests', at] })
    }
    for (const sectionName of SECTION_NAMES) {
      const { key, entry } = SECTIONS[sectionName]
      const entries: Map<string, Written<unknown>> = merged[sectionName]
      for (const [name, raw] of Object.entries(file.read(anyMapping, top[sectionName], [sectionName]) ?? {})) {
        const path = [sectionName, name]
        const named = file.read(key, name, path) !== undefined
        const value = file.read(entry, raw, path)
        if (!define(sectionName === 'mcpServers' ? 'agents' : sectionName, name, path)) continue
        if (named && value !== undefined) entries.set(name, { value, file, path })
        else if (sectionName === 'groups') merged.broken.add(GROUP + name)
        else if (sectionName === 'agents' || sectionName === 'mcpServers') merged.broken.add(name)
      }
    }
  }
  if (!versioned) files[0]?.report([], 'the policy does not state its format', 'add the line `version: 1`')
  return merged
}
