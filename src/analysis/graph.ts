import { entry, unique } from '../core/collections.js'
import { splitName } from '../core/names.js'
import { Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import type { ChainFacts } from '../policy/facts.js'
import type { Party, Policy, Rule } from '../policy/model.js'
import type { CallNode } from './path.js'

/** All that a decision can depend on in a chain, apart from its visits. */
export interface Position {
  /** The caller, and what it is serving. */
  readonly node: CallNode
  /** Since the chain began or restarted, the caller included. */
  readonly callers: readonly string[]
  /** 0 when the caller has no ticket. */
  readonly hops: number
  /** One bit for each tenant in the chain and each ban on someone in it. More bits never allow more. */
  readonly constraints: bigint
}

/** Equal lists are one object, so that a search can tell at once that it has seen one. */
export interface Calls {
  readonly id: number
  readonly nodes: readonly CallNode[]
}

/** The calls that `decide` allows from each position, with loops left to the search. */
export class CallGraph {
  readonly #loopless: Policy
  readonly #nodesByPattern = new Map<string, CallNode[]>()
  readonly #nodeIds = new Map<CallNode, number>()
  readonly #constraintsByParty = new Map<Party, bigint>()
  readonly #mayCall = new Map<CallNode, string[]>()
  readonly #byPosition = new Map<CallNode, Map<bigint, Calls>>()
  readonly #byQuestion = new Map<string, Calls>()
  readonly #byAnswer = new Map<string, Calls>()
  readonly #bansByPattern = new Map<string, bigint>()

  constructor(
    readonly policy: Policy,
    readonly now: number,
  ) {
    const parties = [...policy.parties.values()]
    this.#loopless = {
      ...policy,
      parties: new Map(parties.map((party) => [party.name, { ...party, maxVisits: Number.POSITIVE_INFINITY }])),
    }
    for (const node of parties.flatMap((party) => nodesOf(party, policy))) {
      this.#nodeIds.set(node, this.#nodeIds.size)
      for (const pattern of unique(node.skills.flatMap(({ patterns }) => patterns))) {
        entry(this.#nodesByPattern, pattern, () => []).push(node)
      }
    }
    const bans = policy.rules.filter((rule) => rule.kind !== 'allow' && now < rule.until)
    for (const [at, { from }] of bans.entries()) {
      const bit = 1n << BigInt(policy.tenants.length + at)
      for (const pattern of from) this.#bansByPattern.set(pattern, (this.#bansByPattern.get(pattern) ?? 0n) | bit)
    }
  }

  nodesMatching(pattern: string): readonly CallNode[] {
    return this.#nodesByPattern.get(pattern) ?? []
  }

  /** What a party adds to a chain's constraints by being in it. */
  constraintsOf(party: Party): bigint {
    return entry(this.#constraintsByParty, party, () =>
      party.patterns.reduce(
        (bits, pattern) => bits | (this.#bansByPattern.get(pattern) ?? 0n),
        1n << BigInt(this.policy.tenants.indexOf(party.tenant)),
      ),
    )
  }

  callsFrom(position: Position): Calls {
    const { node, hops, constraints } = position
    const { maxHops, maxCallsPerChain } = this.policy.limits
    // Hops matter only in these ways: no ticket, room for another, tools only, and no budget left.
    const stage = hops === 0 ? 0n : hops > maxCallsPerChain ? 3n : hops < maxHops ? 1n : 2n
    const known = entry(this.#byPosition, node, () => new Map())
    return entry(known, (constraints << 2n) | stage, () => {
      if (stage === 3n) return this.#intern([])
      const mayCall = hops === 0 ? ['*'] : this.#mayCallOf(node)
      const question = [node.party.name, stage, constraints, ...mayCall].join('\n')
      return entry(this.#byQuestion, question, () => this.#intern(this.#ask(position, mayCall)))
    })
  }

  #ask({ node: { party, skills }, callers, hops }: Position, mayCall: readonly string[]): CallNode[] {
    const patterns = mayCall.includes('*') ? rulesOf(this.policy, party).flatMap(({ to }) => to) : mayCall
    const serving = skills.map(({ id }) => id)
    const chain: ChainFacts =
      hops === 0
        ? { ticket: 'none', hops }
        : { ticket: 'live', hops, upstream: callers.slice(0, -1), serving, calls: 0 }
    return unique(unique(patterns).flatMap((pattern) => this.nodesMatching(pattern))).filter((target) => {
      const decision = decide(this.#loopless, {
        now: this.now,
        // This has every check of a send except those on its inputs, which a caller is free to choose.
        intent: 'manage',
        caller: party.name,
        // The issuer decides what a token holds, so a caller with one may hold whatever is needed.
        scopes: party.identity.oauth ? target.skills.flatMap(({ scopes }) => scopes) : [],
        chain,
        target: target.party.name,
        skill: splitName(target.name).skill,
      })
      return !(decision instanceof Refusal)
    })
  }

  #mayCallOf(node: CallNode): string[] {
    return entry(this.#mayCall, node, () => unique(node.skills.flatMap(({ mayCall }) => [...mayCall])).sort())
  }

  #intern(nodes: CallNode[]): Calls {
    const idOf = (node: CallNode) => this.#nodeIds.get(node) ?? 0
    nodes.sort((a, b) => idOf(a) - idOf(b))
    return entry(this.#byAnswer, nodes.map(idOf).join(), () => ({ id: this.#byAnswer.size, nodes }))
  }
}

function nodesOf(party: Party, { parties }: Policy): CallNode[] {
  const skills = [...party.skills.values()]
  const whole = { name: party.name, party, skills }
  if (!party.bySkill) return skills.length > 0 ? [whole] : []
  const each = skills.map((skill) => ({ name: skill.name, party, skills: [skill] }))
  // A send that names no skill serves them all. That reaches further only where their mayCall lists add up to
  // all the skills of a free-text agent.
  const isPart = (pattern: string) =>
    splitName(pattern).skill !== undefined && !parties.get(splitName(pattern).agent)?.bySkill
  return skills.filter(({ mayCall }) => [...mayCall].some(isPart)).length > 1 ? [...each, whole] : each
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
