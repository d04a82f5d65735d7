import type { YamlFile } from '../core/files/yaml-file.js'
import { splitName, tenantOf } from '../core/names.js'
import { quote, suggest } from '../core/text.js'
import { GROUP, type Merged, ownName, type Written } from './merge.js'
import { PROMPT, RESOURCE } from './resources.js'

/** Every pattern that matches an agent or server. Matching is a look-up of these, never a search. */
export const patternsOf = (name: string) => [name, `${tenantOf(name)}/*`, '*']

/** The index key under which rules that name one skill are found again by its agent. */
export const someSkillOf = (agent: string) => `${agent}/*`

/** `tenant/agent/*` is `tenant/agent`. */
export const oneSpelling = (pattern: string) =>
  pattern.endsWith('/*') ? pattern.replace(/^([^/]+\/[^/]+)\/\*$/, '$1') : pattern

/** An MCP server's sections, and what goes before the names in each. */
export const SERVER_SECTIONS = [
  ['tools', ''],
  ['prompts', PROMPT],
  ['resources', RESOURCE],
] as const

/** Each suggestion compares a name with all the known ones, so a policy with thousands of mistakes gets only the first. */
const MAX_COMPARISONS = 1_000_000

type Role = 'caller' | 'target'
type Mistake = readonly [message: string, fix?: string]

/** Checks the names that a policy uses against those that it defines. */
export class Names {
  readonly #merged: Merged
  readonly #skills = new Map<string, Set<string>>()
  readonly #inhabited: Record<Role, Set<string>>
  readonly #suggestions = new Map<string, string | undefined>()

  constructor(merged: Merged) {
    this.#merged = merged
    for (const [name, { value }] of merged.agents) this.#skills.set(name, new Set(Object.keys(value.skills)))
    for (const [name, { value }] of merged.mcpServers) {
      const ids = SERVER_SECTIONS.flatMap(([section, prefix]) => Object.keys(value[section]).map((id) => prefix + id))
      this.#skills.set(name, new Set(ids))
    }
    this.#inhabited = {
      caller: new Set([...merged.agents.keys(), ...merged.broken].map(tenantOf)),
      target: new Set([...this.#skills.keys(), ...merged.broken].map(tenantOf)),
    }
  }

  /** With groups replaced by their members, and each pattern in its one spelling. */
  expand(patterns: readonly string[], file: YamlFile): string[] {
    return patterns.flatMap((written) => this.#members(written, file) ?? written).map(oneSpelling)
  }

  /** Expands the patterns. Those that match nothing are reported and left out. */
  resolve(role: Role, { value: patterns, file, path }: Written<readonly string[]>): string[] {
    const resolved = new Set<string>()
    for (const [at, written] of patterns.entries()) {
      const members = this.#members(written, file)
      for (const member of members ?? [written]) {
        const pattern = oneSpelling(member)
        const mistake = this.mistakeIn(role, pattern, file)
        if (!mistake) resolved.add(pattern)
        // A member that is wrong wherever it is used is reported at its group.
        else if (!members || !this.mistakeIn('target', pattern, file)) file.report([...path, at], ...mistake)
      }
    }
    return [...resolved]
  }

  checkGroups(): void {
    for (const { value: members, file, path } of this.#merged.groups.values()) {
      for (const [at, member] of members.entries()) {
        const nested: Mistake = ['a group cannot hold a group', 'list its members here']
        const mistake = member.startsWith(GROUP) ? nested : this.mistakeIn('target', oneSpelling(member), file)
        if (mistake) file.report([...path, at], ...mistake)
      }
    }
  }

  /** A tenant file's groups are its own, since their members would otherwise be its say in others' rules. */
  #members(written: string, file: YamlFile): readonly string[] | undefined {
    if (!written.startsWith(GROUP) || written.includes('@')) return undefined
    const { groups, owners } = this.#merged
    const name = written.slice(GROUP.length)
    return (groups.get(ownName(name, owners.get(file))) ?? groups.get(name))?.value
  }

  #groupMistake(pattern: string, file: YamlFile | undefined): Mistake | undefined {
    const { groups, owners, broken } = this.#merged
    const owner = file && owners.get(file)
    if (broken.has(ownName(pattern, owner))) return undefined
    const all = [...groups.values()].map((one) => ({ name: GROUP + String(one.path.at(-1)), of: owners.get(one.file) }))
    const foreign = all.find(({ name, of }) => name === pattern && of !== undefined && of !== owner)
    if (foreign) {
      return [`${quote(pattern)} is tenant ${foreign.of}'s own`, 'list its members here, or define it in a root file']
    }
    const usable = all.filter(({ of }) => of === undefined || of === owner).map(({ name }) => name)
    return [`unknown group ${quote(pattern)}`, suggest(pattern, usable) ?? 'define it under `groups`']
  }

  tenantMistake(tenant: string): Mistake | undefined {
    const { tenants } = this.#merged
    if (tenants.has(tenant)) return undefined
    return [`unknown tenant ${quote(tenant)}`, suggest(tenant, tenants) ?? 'list it under `tenants`']
  }

  mistakeIn(role: Role, pattern: string, file?: YamlFile): Mistake | undefined {
    if (pattern === '*') return undefined
    const { agent, skill } = splitName(pattern)
    if (this.#merged.broken.has(agent)) return undefined
    if (pattern.startsWith(GROUP)) return this.#groupMistake(pattern, file)
    if (/^[^/*]+\/\*$/.test(pattern)) {
      const tenant = tenantOf(pattern)
      const empty: Mistake = [`${quote(pattern)} matches nothing`, 'define an agent in that tenant, or remove this']
      return this.tenantMistake(tenant) ?? (this.#inhabited[role].has(tenant) ? undefined : empty)
    }
    if (pattern.includes('*')) {
      return [`${quote(pattern)} is not a pattern`, 'a * stands alone and last: "*", tenant/* or tenant/agent/*']
    }
    const skills = this.#skills.get(agent)
    if (!skills) return [`unknown agent ${quote(agent)}`, this.#agentFix(pattern, agent)]
    if (role === 'caller') {
      if (skill !== undefined) return [`a caller is an agent, and ${quote(pattern)} is a skill`, `write ${agent}`]
      return this.#merged.agents.has(agent) ? undefined : [`${agent} is an MCP server, which cannot be a caller`]
    }
    if (skill === undefined || skills.has(skill)) return undefined
    const noun = this.#merged.agents.has(agent) ? 'skill' : 'tool, prompt or resource'
    return [`${agent} has no ${noun} ${quote(skill)}`, suggest(skill, skills)]
  }

  #agentFix(pattern: string, agent: string): string | undefined {
    if (/,|\s\S+\//.test(pattern)) return 'write several names as a list: [a/b, a/c]'
    if (this.#merged.owners.size > 0 && agent.includes('/') && !this.#merged.tenants.has(tenantOf(agent))) {
      return `no file here declares the tenant ${tenantOf(agent)}: correct the name, or check the whole folder`
    }
    if (this.#merged.groups.has(agent)) return `write ${GROUP}${agent} for the group`
    if (this.#merged.people.has(agent)) return `that is a set of people: name agents here, and add \`people: ${agent}\``
    if (this.#merged.tenants.has(agent)) return `write ${agent}/* for a whole tenant`
    if (!this.#suggestions.has(agent) && this.#suggestions.size * this.#skills.size < MAX_COMPARISONS) {
      this.#suggestions.set(agent, suggest(agent, this.#skills.keys()))
    }
    return this.#suggestions.get(agent)
  }
}
