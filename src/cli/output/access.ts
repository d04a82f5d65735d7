import { type Access, firstScopes, rulesBehind } from '../../analysis/access.js'
import { type Guard, guardsOf, marksAlong } from '../../analysis/guards.js'
import { formatNeed, type Need } from '../../analysis/needs.js'
import { formatPath, partsOf, stepsOf } from '../../analysis/path.js'
import { issuerOfPeople } from '../../analysis/people-sets.js'
import { entry, unique } from '../../core/collections.js'
import { formatPlace } from '../../core/problem.js'
import { oneLine, printable } from '../../core/text.js'
import type { Policy } from '../../policy/model.js'
import { csv, mermaidText, print, printJson, table } from './formats.js'

export type AccessFormat = 'table' | 'csv' | 'mermaid'

export const momentText = (moment: number) => new Date(moment).toISOString().replace('.000', '')

function peopleJson({ issuer, among, outside, rough }: Need) {
  const names = (sets: Need['outside']) => sets.map(({ name }) => name)
  return issuer === undefined
    ? undefined
    : { issuer, in: among.map(names), notIn: names(outside), atMost: rough || undefined }
}

export const peopleText = (need: Need) => formatNeed(need) || 'no person'

export function accessJson({ caller, target, crossing, from, path }: Access) {
  const steps = stepsOf(path)
  const restarts = steps.flatMap(({ restart }, at) => (restart ? [at] : []))
  return {
    caller,
    target,
    crossing,
    from: from && momentText(from),
    path: steps.map(({ name }) => name),
    ...(restarts.length > 0 && { restarts }),
    people: peopleJson(path.people),
  }
}

/** `relayed` is access whose `caller` is an agent in mid-chain. */
export function printAccess(
  policy: Policy,
  all: readonly Access[],
  format: AccessFormat | 'json',
  whenEmpty: string,
  relayed?: readonly Access[],
): void {
  const now = Date.now()
  const rulesOf = ({ path }: Access) =>
    rulesBehind(policy, path, now).map(({ id, place }) => ({ id, at: formatPlace(place) }))
  const hasPeople = [...policy.parties.values()].some((party) => issuerOfPeople(party) !== undefined)
  const rows = [...all, ...(relayed ?? [])]
  const guards = new Map(rows.map((access) => [access, guardsOf(policy, access, now)]))
  const hasMarks = rows.some((access) => marksAlong(access).length > 0)
  const hasGuards = [...guards.values()].some((some) => some.length > 0)
  const header = [
    ...['target', 'crossing', 'scopes', 'rule', 'path'],
    ...(hasPeople ? ['people'] : []),
    ...(hasMarks ? ['marks'] : []),
    ...(hasGuards ? ['guards'] : []),
  ]
  const row = (access: Access) => [
    access.caller,
    access.target,
    access.crossing ? 'yes' : 'no',
    firstScopes(access.path).join(' '),
    rulesOf(access)
      .map(({ id, at }) => `${id} (${at})`)
      .join(', '),
    formatPath(access.path),
    ...(hasPeople ? [peopleText(access.path.people)] : []),
    ...(hasMarks ? [marksAlong(access).join(' ')] : []),
    ...(hasGuards ? [(guards.get(access) ?? []).map(guardName).join(', ')] : []),
  ]

  if (format === 'json') {
    const describe = (access: Access) => ({
      ...accessJson(access),
      scopes: firstScopes(access.path),
      rules: rulesOf(access),
      marks: hasMarks ? marksAlong(access) : undefined,
      guards: hasGuards ? guards.get(access)?.map(guardJson) : undefined,
    })
    printJson(
      rows.map((access, at) => ({
        ...describe(access),
        midChain: at >= all.length || undefined,
      })),
    )
  } else if (format === 'mermaid') print(mermaid(rows))
  else if (format === 'csv' && relayed) {
    const withRoles = [
      ...all.map((one) => [...row(one), 'first caller']),
      ...relayed.map((one) => [...row(one), 'mid-chain']),
    ]
    print(csv(['caller', ...header, 'role'], withRoles))
  } else if (format === 'csv') print(csv(['caller', ...header], all.map(row)))
  else if (all.length === 0) print(whenEmpty)
  else {
    print(table(['caller', ...header], all.map(row)))
    if (relayed?.length) print(`\n${table(['in mid-chain', ...header], relayed.map(row))}`)
    const demands = conditionalDemands(rows)
    if (demands.length > 0) print(`\nSome inputs need more than PEOPLE shows:\n${demands.join('\n')}`)
    if (hasGuards) print(`\nGuards may still refuse or hold a call:\n${guardLines([...guards.values()].flat())}`)
  }
}

const guardName = ({ id, everyPath }: Guard) => (everyPath ? id : `${id} (this path)`)

const guardJson = ({ id, place, text, everyPath }: Guard) => ({ id, at: formatPlace(place), text, everyPath })

const guardLines = (guards: readonly Guard[]) =>
  unique(guards.map(({ id, place, text }) => oneLine(`  ${id} (${formatPlace(place)}): ${text}`)))
    .sort()
    .join('\n')

/** The analysis assumes inputs that match no `when`, so a row alone would suggest that its people may send any. */
function conditionalDemands(all: readonly Access[]): string[] {
  const called = new Set(
    all.flatMap(({ path }) => partsOf(path).flatMap(({ before, node }) => (before ? node.skills : []))),
  )
  return [...called].flatMap(({ name, requirements }) =>
    requirements
      .filter(({ when, after, people }) => when.length > 0 && after.length === 0 && people.length > 0)
      .map(({ id, place, text }) => printable(`  ${name}: ${text}, by ${id} (${formatPlace(place)})`)),
  )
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
