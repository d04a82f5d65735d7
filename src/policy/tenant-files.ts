// A file named NAME.tenant.yaml can be handed to that tenant's team: it opens or guards only what is theirs.
import { tenantOf } from '../core/names.js'
import { formatPlace } from '../core/problem.js'
import { GROUP, type Merged, type Written } from './merge.js'
import type { Limits, Rule } from './model.js'
import { type Names, patternsOf } from './patterns.js'

/** Whether all these patterns lie inside the tenant. */
export const areWithin = (tenant: string, patterns: readonly string[]) =>
  patterns.every((pattern) => pattern.startsWith(`${tenant}/`))

export function checkTenantFiles(merged: Merged, names: Names, limits: Limits, rules: readonly Rule[]): void {
  if (merged.owners.size === 0) return
  checkNames(merged, names)
  checkLimits(merged, limits)
  checkRestarts(merged, rules)
  checkSets(merged)
}

/** A set with claims would let a tenant test the token of anyone who calls it, and would take room in all their tickets. */
function checkSets({ people, owners }: Merged): void {
  for (const { value, file, path } of people.values()) {
    if (!owners.has(file)) continue
    if (value.claims) {
      file.report(
        [...path, 'claims'],
        "a tenant file cannot define a set by claims, which would test the tokens of every tenant's people",
        'define the set in a root file and name it here, or list subjects',
      )
    }
    const root = people.get(String(path.at(-1)))
    if (root) {
      const fix = `give this one another name, or use the one at ${formatPlace(root.file.place(root.path))}`
      file.report(path, 'a root file has a set of this name', fix)
    }
  }
}

function checkNames(merged: Merged, names: Names): void {
  const confine = ({ file, path }: Written<unknown>, what: string, ...sides: (readonly string[])[]) => {
    const tenant = merged.owners.get(file)
    if (tenant === undefined) return
    // A group that is unknown has been reported as that.
    const expanded = sides.map((side) => names.expand(side, file).filter((pattern) => !pattern.startsWith(GROUP)))
    if (expanded.some((side) => areWithin(tenant, side))) return
    file.report(
      path,
      `this file is tenant ${tenant}'s, and it names ${what} outside that tenant`,
      "move it to that tenant's file, or to a root file",
    )
  }

  for (const [name, written] of [...merged.agents, ...merged.mcpServers]) confine(written, 'an agent or server', [name])
  for (const section of [merged.allow, merged.require, merged.totals, merged.entitlements]) {
    for (const written of section.values()) confine(written, 'a target', written.value.to)
  }
  for (const written of merged.deny.values())
    confine(written, 'a caller and a target', written.value.from, written.value.to)
  for (const written of merged.never.values())
    confine(written, 'a caller and a target', written.value.from, written.value.reaches)
  for (const written of merged.rateLimits.values()) confine(written, 'a caller', written.value.from)
}

/** A chain crosses tenants, so its limits are everyone's. A tenant may only tighten them. */
function checkLimits(merged: Merged, limits: Limits): void {
  for (const { value, file, path } of merged.agents.values()) {
    if (!merged.owners.has(file)) continue
    const raised = (where: readonly string[], key: string) =>
      file.report(
        [...path, ...where, key],
        `a tenant file cannot raise ${key} above limits.${key}`,
        'lower it, or define this agent in a root file',
      )
    if ((value.maxVisits ?? 0) > limits.maxVisits) raised([], 'maxVisits')
    for (const [id, { chainLifetime = 0 }] of Object.entries(value.skills)) {
      if (chainLifetime > limits.chainLifetime) raised(['skills', id], 'chainLifetime')
    }
  }
}

/** A restart sheds the `for`, `deny` and `never` of those earlier in the chain, which is not a tenant's risk to accept. */
function checkRestarts(merged: Merged, rules: readonly Rule[]): void {
  const allows = rules.filter(({ kind }) => kind === 'allow')
  for (const [name, { value, file, path }] of merged.agents) {
    if (!value.unsafeRestart || !value.startsChains || !merged.owners.has(file)) continue
    const tenant = tenantOf(name)
    const targets = new Set([...patternsOf(name), ...Object.keys(value.skills).map((id) => `${name}/${id}`)])
    const letsOthersIn = (rule: Rule) =>
      ((rule.crossTenant && !areWithin(tenant, rule.from)) || rule.for.some((other) => other !== tenant)) &&
      rule.to.some((pattern) => targets.has(pattern))
    const rule = allows.find(letsOthersIn)
    if (!rule) continue
    file.report(
      [...path, 'unsafeRestart'],
      `${rule.id} lets other tenants' chains reach ${name}, so a tenant file cannot let it leave a chain`,
      'give the part that starts chains its own identity, or define this agent in a root file',
    )
  }
}
