import { entry } from '../../../core/collections.js'
import { plural } from '../../../core/text.js'
import type { Party } from '../../../policy/model.js'
import type { AccessGraph, Call } from './access-graph.js'

/** Above this many agents and servers, tenants start collapsed and choosing one narrows the map to it. */
export const SMALL_MAP = 30
const MAX_LINKS = 90

export interface Box {
  /** The name of a party, or of a collapsed tenant. */
  readonly id: string
  readonly tenant: string
  readonly party?: Party
  readonly label: string
  readonly note: string
  /** A deny rule bears on it, or on one of its members. */
  readonly blocked: boolean
}

export interface Link {
  readonly from: string
  readonly to: string
  readonly crossing: boolean
  readonly calls: Call[]
}

export interface Drawing {
  readonly boxes: readonly Box[]
  readonly links: readonly Link[]
  /** There were too many calls to draw, so links join only tenants. */
  readonly packed: boolean
}

export interface Focus {
  readonly collapsed: ReadonlySet<string>
  /** Draw only these. */
  readonly matches: readonly Party[] | undefined
  /** Draw only this one and its own calls, in and out. */
  readonly around: Party | undefined
}

export const roleOf = ({ kind, skills, startsChains, identity, observed }: Party) =>
  observed
    ? `${kind === 'server' ? 'MCP · ' : ''}Observed`
    : kind === 'server'
      ? `MCP · ${plural(skills.size, 'tool')}`
      : startsChains
        ? identity.oauth?.forPeople
          ? 'For people'
          : 'Starts chains'
        : plural(skills.size, 'skill')

function linksOf(calls: readonly Call[], idOf: (party: Party) => string): Link[] {
  const links = new Map<string, Link>()
  for (const call of calls) {
    const [from, to] = [idOf(call.from), idOf(call.to)]
    const crossing = call.from.tenant !== call.to.tenant
    if (from !== to) entry(links, `${from} ${to}`, () => ({ from, to, crossing, calls: [] })).calls.push(call)
  }
  return [...links.values()]
}

export function draw(accessGraph: AccessGraph, { collapsed, matches, around }: Focus): Drawing {
  const own = around && accessGraph.calls.filter(({ from, to }) => from === around || to === around)
  const parties = new Set(
    own ? [around, ...own.flatMap(({ from, to }) => [from, to])] : (matches ?? accessGraph.parties),
  )
  const calls = own ?? accessGraph.calls.filter(({ from, to }) => parties.has(from) && parties.has(to))
  const isFolded = (tenant: string) => !around && !matches && collapsed.has(tenant)

  const byTenant = new Map<string, Party[]>()
  for (const party of parties) entry(byTenant, party.tenant, () => []).push(party)
  const boxes = [...byTenant].flatMap(([tenant, members]): Box[] => {
    if (!isFolded(tenant)) {
      return members.map((party) => ({
        id: party.name,
        tenant,
        party,
        label: party.name.slice(tenant.length + 1),
        note: accessGraph.blocks.get(party)?.label ?? roleOf(party),
        blocked: Boolean(accessGraph.blocks.get(party)),
      }))
    }
    const servers = members.filter(({ kind }) => kind === 'server').length
    const note = plural(members.length - servers, 'agent') + (servers > 0 ? ` · ${plural(servers, 'server')}` : '')
    const blocked = members.filter((party) => accessGraph.blocks.get(party)).length
    return [
      {
        id: tenant,
        tenant,
        label: tenant,
        note: blocked > 0 ? `${blocked} of ${members.length} under a deny` : note,
        blocked: blocked > 0,
      },
    ]
  })

  const links = linksOf(calls, ({ name, tenant }) => (isFolded(tenant) ? tenant : name))
  const packed = (links.length > MAX_LINKS || boxes.length > 2 * SMALL_MAP) && boxes.some(({ party }) => party)
  return { boxes, packed, links: packed ? linksOf(calls, ({ tenant }) => tenant) : links }
}
