import { entry, unique } from '../core/collections.js'
import { splitName } from '../core/names.js'
import { Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import type { ChainFacts, Facts } from '../policy/facts.js'
import type { Party, Policy, Rule, Skill } from '../policy/model.js'
import { keyOf, type Need, Needs, NO_TERMS, type Terms } from './needs.js'
import type { CallNode } from './path.js'
import { termsOf, withoutPeople } from './people-terms.js'
import { SmallSet } from './small-set.js'

/** All that a decision can depend on in a chain, apart from its visits. */
export interface Position {
  /** The caller, and what it is serving. */
  readonly node: CallNode
  /** Since the chain began or restarted, the caller included. */
  readonly callers: readonly string[]
  /** 0 when the caller has no ticket. */
  readonly hops: number
  /** A number for each tenant in the chain and each ban on someone in it. More of them never allow more. */
  readonly constraints: SmallSet
  /** What the calls since then have asked of the chain's person. */
  readonly need: Need
}

interface Target extends CallNode {
  /** Its place in the policy, which settles which of two equally short paths is shown. */
  readonly order: number
}

/** Equal lists are one object, so that a search can tell at once that it has seen one. */
export interface Calls {
  readonly id: number
  readonly nodes: readonly CallNode[]
  /** For those that ask something of the person. */
  readonly terms: ReadonlyMap<CallNode, Terms>
}

const NONE_ASK: Calls['terms'] = new Map()

/** The calls that `decide` allows from each position, with loops left to the search. */
export class CallGraph {
  readonly needs = new Needs()
  readonly #loopless: Policy
  /** Where some rule with `people` applies. */
  readonly #personal: ReadonlySet<CallNode>
  readonly #terms = new Map<string, Terms>()
  readonly #termIds = new Map<Terms, number>()
  readonly #byNeed = new Map<Calls, Map<Need, Calls>>()
  readonly #nodesByPattern = new Map<string, Target[]>()
  readonly #constraintsByParty = new Map<Party, SmallSet>()
  readonly #none = SmallSet.empty()
  readonly #agentsByPattern = new Map<string, Party[]>()
  /** What a tenant's chains may call with no rule and no `mayCall`. */
  readonly #observedByTenant = new Map<string, Target[]>()
  readonly #mayCall = new Map<CallNode, string[]>()
  readonly #byPosition = new Map<CallNode, Map<number, Calls>>()
  readonly #byQuestion = new Map<string, Calls>()
  readonly #byAnswer = new Map<string, Calls>()
  readonly #constraintsByPattern = new Map<string, number[]>()
  #lists = 0

  constructor(
    readonly policy: Policy,
    readonly now: number,
    wholeAgents?: ReadonlySet<string>,
  ) {
    const parties = [...policy.parties.values()]
    this.#loopless = {
      ...withoutPeople(policy),
      parties: new Map(parties.map((party) => [party.name, { ...party, maxVisits: Number.POSITIVE_INFINITY }])),
    }
    let order = 0
    for (const party of parties) {
      for (const { name, skills } of nodesOf(party, policy, wholeAgents)) {
        const node = { name, party, skills, order: order++ }
        if (party.observed) entry(this.#observedByTenant, party.tenant, () => []).push(node)
        for (const { patterns } of skills) {
          for (const pattern of patterns) {
            const matching = entry(this.#nodesByPattern, pattern, () => [])
            if (matching.at(-1) !== node) matching.push(node)
          }
        }
      }
    }
    const personal = [...policy.rules, ...policy.requirements].filter(({ people }) => people.length > 0)
    this.#personal = new Set(unique(personal.flatMap(({ to }) => to)).flatMap((one) => this.nodesMatching(one)))
    const bans = policy.rules.filter((rule) => rule.kind !== 'allow' && now < rule.until && rule.after.length === 0)
    const constraints = [...policy.tenants.map((tenant) => [`${tenant}/*`]), ...bans.map(({ from }) => from)]
    for (const [number, patterns] of constraints.entries()) {
      // A ban on everyone tells no chain from another.
      if (!patterns.includes('*'))
        for (const one of patterns) entry(this.#constraintsByPattern, one, () => []).push(number)
    }
    for (const agent of parties.filter(({ kind }) => kind === 'agent')) {
      for (const pattern of agent.patterns) entry(this.#agentsByPattern, pattern, () => []).push(agent)
    }
  }

  agentsMatching(pattern: string): readonly Party[] {
    return this.#agentsByPattern.get(pattern) ?? []
  }

  nodesMatching(pattern: string): readonly Target[] {
    return this.#nodesByPattern.get(pattern) ?? []
  }

  /** What a party adds to a chain's constraints by being in it. */
  constraintsOf(party: Party): SmallSet {
    return entry(this.#constraintsByParty, party, () =>
      this.#none.with(party.patterns.flatMap((pattern) => this.#constraintsByPattern.get(pattern) ?? [])),
    )
  }

  callsFrom(position: Position): Calls {
    const calls = this.#callsForAnyone(position)
    if (calls.terms.size === 0) return calls
    const { need } = position
    const known = entry(this.#byNeed, calls, () => new Map())
    return entry(known, need, () => {
      const isOpen = (node: CallNode) => this.needs.and(need, calls.terms.get(node) ?? NO_TERMS)
      return calls.nodes.every(isOpen) ? calls : { ...calls, id: this.#lists++, nodes: calls.nodes.filter(isOpen) }
    })
  }

  /** For one of the calls from this position. */
  needAfter(position: Position, node: CallNode): Need {
    if (!this.#personal.has(node)) return position.need
    return this.needs.and(position.need, this.#callsForAnyone(position).terms.get(node) ?? NO_TERMS) ?? position.need
  }

  #callsForAnyone(position: Position): Calls {
    const { node, hops, constraints } = position
    const { maxHops, maxCallsPerChain } = this.policy.limits
    // Hops matter only in these ways: no ticket, room for another, tools only, and no budget left.
    const stage = hops === 0 ? 0 : hops > maxCallsPerChain ? 3 : hops < maxHops ? 1 : 2
    const known = entry(this.#byPosition, node, () => new Map())
    return entry(known, constraints.id * 4 + stage, () => {
      if (stage === 3) return this.#intern(position, [])
      const mayCall = hops === 0 ? ['*'] : entry(this.#mayCall, node, () => mayCallOf(node.skills))
      const ask = () => this.#intern(position, this.#ask(position, mayCall))
      // An agent's skills often share a wildcard, and that is the costly kind to answer.
      if (!mayCall.some((pattern) => pattern.endsWith('*'))) return ask()
      return entry(this.#byQuestion, [node.party.name, stage, constraints.id, ...mayCall].join('\n'), ask)
    })
  }

  #ask(position: Position, mayCall: readonly string[]): Target[] {
    const mayHop = position.hops < this.policy.limits.maxHops
    return this.#candidates(position.node.party, mayCall).filter(
      (target) =>
        (mayHop || target.party.kind === 'server') &&
        !(decide(this.#loopless, bestCaseFacts(position, target, this.now)) instanceof Refusal),
    )
  }

  /** No fewer than the calls that the agent may make while it serves any of its skills. */
  candidatesOf(agent: Party): CallNode[] {
    return this.#candidates(agent, mayCallOf(agent.skills.values()))
  }

  #candidates(agent: Party, mayCall: readonly string[]): Target[] {
    const patterns = mayCall.includes('*') ? rulesOf(this.policy, agent).flatMap(({ to }) => to) : mayCall
    const nodes = new Set<Target>(this.#observedByTenant.get(agent.tenant))
    for (const pattern of new Set(patterns)) for (const node of this.nodesMatching(pattern)) nodes.add(node)
    return [...nodes]
  }

  #intern({ node: { party }, callers }: Position, nodes: Target[]): Calls {
    nodes.sort((a, b) => a.order - b.order)
    let terms: Map<CallNode, Terms> | undefined
    const parts = nodes.map((node) => {
      const asked = this.#personal.has(node) ? termsOf(this.policy, callers, party, node, this.now) : NO_TERMS
      if (asked === NO_TERMS) return node.order
      const same = entry(this.#terms, keyOf(asked), () => asked)
      terms = (terms ?? new Map()).set(node, same)
      return `${node.order}:${entry(this.#termIds, same, () => this.#termIds.size)}`
    })
    return entry(this.#byAnswer, parts.join(), () => ({ id: this.#lists++, nodes, terms: terms ?? NONE_ASK }))
  }
}

/** The facts of a call by a caller that has chosen its token and inputs well. */
export function bestCaseFacts(
  { node, callers, hops }: Omit<Position, 'constraints' | 'need'>,
  target: CallNode,
  now: number,
): Facts {
  const chain: ChainFacts =
    hops === 0
      ? { ticket: 'none', hops }
      : { ticket: 'live', hops, upstream: callers.slice(0, -1), serving: node.skills.map(({ id }) => id), calls: 0 }
  return {
    now,
    // This has every check of a send except those on its inputs, which a caller is free to choose, and those on what
    // its chain has done or what others say of it.
    intent: 'manage',
    caller: node.party.name,
    // The issuer decides what a token holds, so a caller with one may hold whatever is needed.
    scopes: node.party.identity.oauth ? scopesOf(target) : [],
    chain,
    target: target.party.name,
    skill: target.name === target.party.name ? undefined : target.skills[0]?.id,
  }
}

function mayCallOf(skills: Iterable<Skill>): string[] {
  const patterns = new Set<string>()
  for (const { mayCall } of skills) for (const pattern of mayCall) patterns.add(pattern)
  return [...patterns].sort()
}

const scopesOf = ({ skills }: CallNode) =>
  (skills.length === 1 && skills[0]?.scopes) || skills.flatMap(({ scopes }) => scopes)

function nodesOf(party: Party, { parties }: Policy, wholeAgents?: ReadonlySet<string>): CallNode[] {
  const skills = [...party.skills.values()]
  const whole = { name: party.name, party, skills }
  if (!party.bySkill) return skills.length > 0 ? [whole] : []
  const each = skills.map((skill) => ({ name: skill.name, party, skills: [skill] }))
  // A send that names no skill serves them all. That reaches further only where their mayCall lists add up to
  // all the skills of a free-text agent.
  const isPart = (pattern: string) =>
    splitName(pattern).skill !== undefined && !parties.get(splitName(pattern).agent)?.bySkill
  const addsUp = skills.filter(({ mayCall }) => [...mayCall].some(isPart)).length > 1
  return addsUp || (skills.length > 0 && wholeAgents?.has(party.name)) ? [...each, whole] : each
}

/** The `allow` rules whose `from` matches this caller. */
export const rulesOf = (policy: Policy, caller: Party): Rule[] =>
  unique(caller.patterns.flatMap((pattern) => [...(policy.allow.get(pattern)?.values() ?? [])].flat()))

/** The policy's grants alone. */
export const withoutBans = (policy: Policy): Policy => ({
  ...policy,
  rules: policy.rules.filter(({ kind }) => kind === 'allow'),
  deny: new Map(),
  never: new Map(),
})
