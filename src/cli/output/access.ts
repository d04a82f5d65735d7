import { type Access, firstScopes, rulesBehind } from '../../analysis/access.js'
import { formatPath, partsOf, stepsOf } from '../../analysis/path.js'
import { entry } from '../../core/collections.js'
import { formatPlace } from '../../core/problem.js'
import type { Policy } from '../../policy/model.js'
import { csv, mermaidText, print, printJson, table } from './formats.js'

export type AccessFormat = 'table' | 'csv' | 'mermaid'

export function accessJson({ caller, target, crossing, path }: Access) {
  const steps = stepsOf(path)
  const restarts = steps.flatMap(({ restart }, at) => (restart ? [at] : []))
  return { caller, target, crossing, path: steps.map(({ name }) => name), ...(restarts.length > 0 && { restarts }) }
}

export function printAccess(
  policy: Policy,
  all: readonly Access[],
  format: AccessFormat | 'json',
  whenEmpty: string,
): void {
  const now = Date.now()
  const rulesOf = ({ path }: Access) =>
    rulesBehind(policy, path, now).map(({ id, place }) => ({ id, at: formatPlace(place) }))
  if (format === 'json') {
    printJson(
      all.map((access) => ({ ...accessJson(access), scopes: firstScopes(access.path), rules: rulesOf(access) })),
    )
  } else if (format === 'mermaid') print(mermaid(all))
  else if (format === 'table' && all.length === 0) print(whenEmpty)
  else {
    const rows = all.map((access) => [
      access.caller,
      access.target,
      access.crossing ? 'yes' : 'no',
      firstScopes(access.path).join(' '),
      rulesOf(access)
        .map(({ id, at }) => `${id} (${at})`)
        .join(', '),
      formatPath(access.path),
    ])
    print((format === 'csv' ? csv : table)(['caller', 'target', 'crossing', 'scopes', 'rule', 'path'], rows))
  }
}

/** Tenants are subgraphs, and crossings are thick. */
function mermaid(all: readonly Access[]): string {
  const ids = new Map<string, string>()
  const tenants = new Map<string, string[]>()
  const edges = new Set<string>()
  for (const { before, node, restart } of all.flatMap(({ path }) => partsOf(path))) {
    const id = entry(ids, node.name, () => {
      entry(tenants, node.party.tenant, () => []).push(`    n${ids.size}[${mermaidText(node.name)}]`)
      return `n${ids.size}`
    })
    if (!before) continue
    const arrow = before.node.party.tenant === node.party.tenant ? '-->' : '==>'
    edges.add(`  ${ids.get(before.node.name)} ${arrow}${restart ? '|restart|' : ''} ${id}`)
  }
  const regions = [...tenants].flatMap(([tenant, nodes], at) => [
    `  subgraph t${at}[${mermaidText(tenant)}]`,
    ...nodes,
    '  end',
  ])
  return ['flowchart LR', ...regions, ...edges].join('\n')
}
