import { z } from 'zod'
import { entry } from '../core/collections.js'
import { closed, list, orEmpty, section } from '../core/files/fields.js'
import type { Path } from '../core/files/schema-issues.js'
import type { YamlFile } from '../core/files/yaml-file.js'
import { SIMPLE_NAME } from '../core/names.js'
import { formatPlace } from '../core/problem.js'
import { quote } from '../core/text.js'
import { isTenantFileName, tenantFileName, tenantInName } from './file-names.js'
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
export const PEOPLE = 'people:'

/** What a tenant file's group or rule is called beside those of other files. */
export const ownName = (name: string, owner: string | undefined) => (owner === undefined ? name : `${name}@${owner}`)

const RULE_SECTIONS = ['allow', 'require', 'entitlements', 'deny', 'never', 'totals', 'rateLimits'] as const
const SECTION_NAMES = Object.keys(SECTIONS) as SectionName[]
export const TOP_LEVEL = ['$schema', 'version', 'tenant', 'tenants', 'limits', ...SECTION_NAMES, 'tests']
const anyMapping = section(z.string(), z.unknown())
const anyList = list(z.unknown())
const knownKeys = closed(Object.fromEntries(TOP_LEVEL.map((key) => [key, z.unknown().optional()])))

/** From here on, compiling the agents' schema costs less than it saves. */
const MANY_AGENTS = 100

/** Reads entry by entry, so that one mistake does not hide the others. */
export function mergeFiles(files: readonly YamlFile[]): Merged {
  const merged: Merged = {
    tenants: new Set(),
    owners: new Map(),
    groups: new Map(),
    people: new Map(),
    limits: {},
    tests: [],
    broken: new Set(),
    agents: new Map(),
    mcpServers: new Map(),
    allow: new Map(),
    require: new Map(),
    entitlements: new Map(),
    deny: new Map(),
    never: new Map(),
    totals: new Map(),
    rateLimits: new Map(),
  }
  const defined = new Map<string, Omit<Written<never>, 'value'>>()
  let versioned = false
  const agentCount = files.reduce((sum, file) => sum + Object.keys(file.valueAt(['agents']) ?? {}).length, 0)
  const agents =
    agentCount < MANY_AGENTS ? SECTIONS.agents : { ...SECTIONS.agents, entry: z.compile(SECTIONS.agents.entry) }
  const sections = { ...SECTIONS, agents }

  for (const file of files) {
    const owner = tenantInName(file.name)
    if (owner !== undefined) merged.owners.set(file, owner)
  }
  // Root files first, so that a clash is the tenant file's mistake.
  for (const file of [...files.filter((one) => !merged.owners.has(one)), ...merged.owners.keys()]) {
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
    const owner = merged.owners.get(file)
    const stated = file.read(tenantName.optional(), top.tenant, ['tenant'])
    if (owner !== undefined) declareOwner(file, owner, stated, merged.tenants)
    else {
      if (stated !== undefined) {
        merged.tenants.add(stated)
        const fix = `rename the file to ${tenantFileName(stated, file.name)}`
        file.report(['tenant'], "only its name makes a file a tenant's own", fix)
      }
      for (const [at, tenant] of (file.read(list(tenantName), top.tenants, ['tenants']) ?? []).entries()) {
        if (define('tenant', tenant, ['tenants', at])) merged.tenants.add(tenant)
      }
      for (const [name, value] of Object.entries(file.read(orEmpty(limits), top.limits, ['limits']) ?? {})) {
        if (define('limit', name, ['limits', name])) Object.assign(merged.limits, { [name]: value })
      }
    }
    for (const [at, test] of (file.read(anyList, top.tests, ['tests']) ?? []).entries()) {
      const value = file.read(policyTest, test, ['tests', at])
      if (value) merged.tests.push({ value, file, path: ['tests', at] })
    }
    for (const sectionName of SECTION_NAMES) {
      const { key, entry: schema } = sections[sectionName]
      const entries: Map<string, Written<unknown>> = merged[sectionName]
      for (const [name, raw] of Object.entries(file.read(anyMapping, top[sectionName], [sectionName]) ?? {})) {
        const path = [sectionName, name]
        const named = file.read(key, name, path) !== undefined
        const value = file.read(schema, raw, path)
        const isParty = sectionName === 'agents' || sectionName === 'mcpServers'
        if (!isParty && named && owner !== undefined && name.includes('@')) {
          file.report(path, 'a name in a tenant file cannot hold @')
        }
        const id = isParty ? name : ownName(name, owner)
        if (!define(isParty ? 'agents' : sectionName, id, path)) continue
        if (named && value !== undefined) entries.set(id, { value, file, path })
        else if (sectionName === 'groups') merged.broken.add(GROUP + id)
        else if (sectionName === 'people') merged.broken.add(PEOPLE + id)
        else if (isParty) merged.broken.add(name)
      }
    }
  }
  if (!versioned) files[0]?.report([], 'the policy does not state its format', 'add the line `version: 1`')
  for (const section of RULE_SECTIONS) shortenNames(merged[section])
  return merged
}

function declareOwner(file: YamlFile, owner: string, stated: string | undefined, tenants: Set<string>): void {
  const alike = tenants.has(owner) ? undefined : [...tenants].find((one) => one.toLowerCase() === owner.toLowerCase())
  if (!isTenantFileName(file.name) || !SIMPLE_NAME.test(owner) || owner.toLowerCase().includes('.tenant')) {
    const name = SIMPLE_NAME.test(owner) && !owner.toLowerCase().includes('.tenant') ? owner : 'NAME'
    const fix = `call it ${tenantFileName(name, file.name)} or, for a root file, take that word out of its name`
    file.report([], "this name is nearly a tenant file's", fix)
  } else if (alike) {
    file.report([], `the tenants ${owner} and ${alike} differ only in case`, 'spell the name in one way')
  } else if (stated !== undefined && stated !== owner) {
    file.report(['tenant'], `by its name, this file is tenant ${owner}'s`, 'remove this line')
  }
  tenants.add(owner)
  for (const key of ['tenants', 'limits']) {
    if (file.valueAt([key]))
      file.report([key], `this file is tenant ${owner}'s, so it cannot set ${key}`, 'move it to a root file')
  }
}

/** A tenant's rule goes by its plain name unless another file uses that too, so no tenant can take a name from others. */
function shortenNames(rules: Map<string, Written<unknown>>): void {
  const byName = new Map<string, [string, Written<unknown>][]>()
  for (const rule of rules) entry(byName, String(rule[1].path.at(-1)), () => []).push(rule)
  for (const [name, [only, other]] of byName) {
    if (!only || other || only[0] === name) continue
    rules.delete(only[0])
    rules.set(name, only[1])
  }
}
