import { unique } from '../core/collections.js'
import { splitName, tenantOf } from '../core/names.js'
import { quote, suggest } from '../core/text.js'
import { GROUP, type Merged, type Written } from './merge.js'
import { PROMPT, RESOURCE } from './resources.js'

/** Every pattern that matches an agent or server. Matching is a look-up of these, never a search. */
export const patternsOf = (name: string) => [name, `${tenantOf(name)}/*`, '*']

/** The index key under which rules that name one skill are found again by its agent. */
export const someSkillOf = (agent: string) => `${agent}/*`

/** An MCP server's sections, and what goes before the names in each. */
export const SERVER_SECTIONS = [
  ['tools', ''],
  ['prompts', PROMPT],
  ['resources', RESOURCE],
] as const

type Role = 'caller' | 'target'
type Mistake = readonly [message: string, fix?: string]

/** Checks the names that a policy uses against those that it defines. */
export class Names {
  readonly #merged: Merged
  readonly #skills = new Map<string, Set<string>>()
  readonly #inhabited: Record<Role, Set<string>>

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
  expand(patterns: readonly string[]): string[] {
    return patterns
      .flatMap((written) => this.#members(written) ?? written)
      .map((one) => one.replace(/^([^/]+\/[^/]+)\/\*$/, '$1'))
  }

  /** Expands the patterns. Those that match nothing are reported and left out. */
  resolve(role: Role, { value: patterns, file, path }: Written<readonly string[]>): string[] {
    return unique(
      patterns.flatMap((written, at) =>
        this.expand([written]).filter((pattern) => {
          const mistake = this.mistakeIn(role, pattern)
          // A member that is wrong wherever it is used is reported at its group.
          const reportedAtGroup = mistake && this.#members(written) && this.mistakeIn('target', pattern)
          if (mistake && !reportedAtGroup) file.report([...path, at], ...mistake)
          return !mistake
        }),
      ),
    )
  }

  checkGroups(): void {
    for (const { value: members, file, path } of this.#merged.groups.values()) {
      for (const [at, member] of members.entries()) {
        const nested: Mistake = ['a group cannot hold a group', 'list its members here']
        const mistake = member.startsWith(GROUP) ? nested : this.mistakeIn('target', this.expand([member])[0] ?? '')
        if (mistake) file.report([...path, at], ...mistake)
      }
    }
  }

  #members(written: string): readonly string[] | undefined {
    return written.startsWith(GROUP) ? this.#merged.groups.get(written.slice(GROUP.length))?.value : undefined
  }

  tenantMistake(tenant: string): Mistake | undefined {
    const { tenants } = this.#merged
    if (tenants.has(tenant)) return undefined
    return [`unknown tenant ${quote(tenant)}`, suggest(tenant, tenants) ?? 'list it under `tenants`']
  }

  mistakeIn(role: Role, pattern: string): Mistake | undefined {
    if (pattern === '*') return undefined
    const { agent, skill } = splitName(pattern)
    if (this.#merged.broken.has(agent)) return undefined
    if (pattern.startsWith(GROUP)) {
      const groups = [...this.#merged.groups.keys()].map((name) => GROUP + name)
      return [`unknown group ${quote(pattern)}`, suggest(pattern, groups) ?? 'define it under `groups`']
    }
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
    return this.#merged.tenants.has(agent) ? `write ${agent}/* for a whole tenant` : suggest(agent, this.#skills.keys())
  }
}
