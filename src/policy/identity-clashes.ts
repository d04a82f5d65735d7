// Agents that one caller's credentials would both identify, so that neither could call.
import { entry, unique } from '../core/collections.js'
import { credentialsOf, isImpliedBy } from './identify.js'
import type { Party } from './model.js'

type Report = (agent: Party, message: string, fix: string) => void

/** Claims that providers send as lists, such as `groups`. One token can match two values of those. */
const LIST_CLAIM = /(?:s|aud|amr|scp|scope|role|group)$/i

const claimsOf = ({ identity }: Party) => identity.oauth?.claims ?? {}

/** `agents` has those of root files first, and the later one of a pair is blamed. */
export function checkIdentities(agents: readonly Party[], report: Report): void {
  const order = new Map(agents.map((agent, at) => [agent, at]))
  const blamed = new Set<Party>()
  const clash = (a: Party, b: Party, verb: string, fix: string) => {
    const [first, second] = (order.get(a) ?? 0) < (order.get(b) ?? 0) ? [a, b] : [b, a]
    // Between two tenants, nothing shows whose credential it is.
    const pairs =
      first.confined && first.tenant !== second.tenant
        ? [[second, first] as const, [first, second] as const]
        : [[second, first] as const]
    for (const [agent, other] of pairs) {
      if (!blamed.has(agent))
        report(agent, `the same credentials ${verb} identify both ${agent.name} and ${other.name}`, fix)
      blamed.add(agent)
    }
  }

  const byTrait = new Map<string, Party[]>()
  const lists = new Map(
    agents.map((agent) => [agent, traitsOf(agent).map((keys) => keys.map((key) => entry(byTrait, key, () => [])))]),
  )
  for (const [agent, traits] of lists) for (const sharers of unique(traits.flat())) sharers.push(agent)
  const size = (trait: readonly Party[][]) => trait.reduce((sum, { length }) => sum + length, 0)
  for (const [agent, traits] of lists) {
    if (blamed.has(agent)) continue
    // A twin has all the agent's traits, so the rarest is enough to find it, however many share a client.
    const [rarest = []] = traits.sort((a, b) => size(a) - size(b))
    for (const other of rarest.flat()) {
      if (other === agent || !isImpliedBy(agent.identity, other.identity)) continue
      clash(agent, other, 'would', 'give each of them a credential that the other does not list')
    }
  }

  const byClient = new Map<string, Party[]>()
  for (const agent of agents) {
    const { oauth, spiffe, basic } = agent.identity
    if (oauth) entry(byClient, JSON.stringify([oauth.issuer, oauth.client, spiffe, basic?.user]), () => []).push(agent)
  }
  for (const sharers of [...byClient.values()].flatMap(undistinguished)) {
    for (const agent of sharers) {
      const rival = agent.confined && !blamed.has(agent) && sharers.find((other) => areRivals(agent, other))
      if (!rival) continue
      clash(
        agent,
        rival,
        'could',
        'list for both a claim that has one value, such as sub, or define them in a root file',
      )
    }
  }
}

/** Each credential and each claim, with the keys under which it is found. */
const traitsOf = (agent: Party): (readonly string[])[] => [
  ...credentialsOf(agent.identity).map(({ keys }) => keys),
  ...Object.entries(claimsOf(agent)).map((claim) => [JSON.stringify(claim)]),
]

/** Splits the agents by claims that all of them list, so that most pairs need no comparing. */
function undistinguished(agents: readonly Party[]): (readonly Party[])[] {
  const [first] = agents
  if (!first || agents.every(({ tenant }) => tenant === first.tenant)) return []
  for (const path of Object.keys(claimsOf(first))) {
    if (LIST_CLAIM.test(path)) continue
    const byValue = new Map<unknown, Party[]>()
    for (const agent of agents) entry(byValue, claimsOf(agent)[path], () => []).push(agent)
    if (byValue.size > 1 && !byValue.has(undefined)) return [...byValue.values()].flatMap(undistinguished)
  }
  return [agents]
}

/** Of two agents with one client: whether a token of one tenant's could match the other's claims too. */
function areRivals(a: Party, b: Party): boolean {
  if (a.tenant === b.tenant) return false
  const [ours, theirs] = [a.identity.apiKey, b.identity.apiKey]
  if ((ours || theirs) && !ours?.some((key) => theirs?.includes(key))) return false
  const other = claimsOf(b)
  return !Object.entries(claimsOf(a)).some(
    ([path, value]) => !LIST_CLAIM.test(path) && Object.hasOwn(other, path) && other[path] !== value,
  )
}
