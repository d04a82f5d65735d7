import type { Party, Skill } from '../policy/model.js'
import { formatNeed, type Need } from './needs.js'

/** Where a call lands: one skill or tool, or all the skills of an agent. */
export interface CallNode {
  readonly name: string
  readonly party: Party
  readonly skills: readonly Skill[]
}

/** A chain of calls, by its last one. Paths share their beginnings. */
export interface Path {
  readonly before: Path | undefined
  readonly node: CallNode
  /** The number of calls. */
  readonly length: number
  /** The last call was made without the ticket, by an `unsafeRestart` agent. */
  readonly restart: boolean
  /** What it asks of its first person. A restart drops that person, so the calls after it ask nothing more. */
  readonly people: Need
}

export function partsOf(path: Path): Path[] {
  const parts: Path[] = []
  for (let part: Path | undefined = path; part; part = part.before) parts.push(part)
  return parts.reverse()
}

/** The first caller, then each call. */
export const stepsOf = (path: Path) => partsOf(path).map(({ node, restart }) => ({ name: node.name, restart }))

export const crossesTenants = ({ before, node }: Path): boolean =>
  before !== undefined && (before.node.party.tenant !== node.party.tenant || crossesTenants(before))

export const formatPath = (path: Path) =>
  stepsOf(path)
    .map(({ name, restart }, at) => (at === 0 ? name : `${restart ? '⇢ (restart)' : '→'} ${name}`))
    .join(' ')

/** With the people whom it takes, if it has a person. */
export const describePath = (path: Path) =>
  path.people.issuer === undefined ? formatPath(path) : `${formatPath(path)}, asked by ${formatNeed(path.people)}`

/** The path to a call that a `never` forbids. */
export interface Breach extends Path {
  /** For each mark in the rule's `after`, a path of the same first caller whose last call sets it. */
  readonly marked: readonly { readonly mark: string; readonly path: Path }[]
}
