// An agent reads cards and MCP lists without a ticket, so a grant that no chain can use may still show it something.

import { entry, unique } from '../core/collections.js'
import { Refusal } from '../core/refusal.js'
import { decide } from '../policy/decide.js'
import type { PersonFacts } from '../policy/facts.js'
import { credentialsOf } from '../policy/identify.js'
import type { Party, PeopleSet, Policy } from '../policy/model.js'
import { observedParties } from '../policy/observe.js'
import { someoneIn } from '../policy/people.js'
import type { CallGraph } from './graph.js'
import type { Openings } from './openings.js'
import { issuerOfPeople, isWithin } from './people-sets.js'
import type { RuleChanges } from './rule-changes.js'

/** By agent, the skills and cards that it newly sees and that no chain has it newly call. */
export function newPreviews(
  before: Policy,
  graph: CallGraph,
  rules: RuleChanges,
  { bySource }: Openings,
): Map<string, string[]> {
  const { policy, now } = graph
  const opened = new Set(
    [...bySource.values()]
      .flat()
      .flatMap(({ node, path }) => node.skills.map(({ name }) => `${path.before?.node.party.name} ${name}`)),
  )
  const found = new Map<string, string[]>()
  for (const agent of policy.parties.values()) {
    if (agent.startsChains || credentialsOf(agent.identity).length === 0) continue
    const targets = unique(graph.candidatesOf(agent).map(({ party }) => party))
    const seen = targets.flatMap((target) => {
      const shown = shownTo(policy, agent, target, now)
      const shownBefore = shown.length > 0 ? shownTo(before, agent, target, now) : []
      return shown.filter((name) => !shownBefore.includes(name) && !opened.has(`${agent.name} ${name}`))
    })
    if (seen.length > 0) found.set(agent.name, seen)
  }
  for (const [agent, target, people] of newlyPaired(before, graph, rules)) {
    const isNewTo = (set?: PeopleSet) =>
      !cardOf(before, agent, target, now, memberOf(before, set)) &&
      cardOf(policy, agent, target, now, memberOf(policy, set))
    if (!isNewTo() && !people.some((set) => set.issuer === issuerOfPeople(agent) && isNewTo(set))) continue
    const seen = found.get(agent.name)
    const isListed = ({ name }: { name: string }) => opened.has(`${agent.name} ${name}`) || seen?.includes(name)
    if (![...target.skills.values()].some(isListed)) entry(found, agent.name, () => []).push(target.name)
  }
  return found
}

/** The agents that may newly get a target's card, even one without skills, and the people for whom they may. */
function* newlyPaired(
  before: Policy,
  graph: CallGraph,
  { added, removed }: RuleChanges,
): Generator<[Party, Party, readonly PeopleSet[]]> {
  const { policy, now } = graph
  const changed = new Set([
    ...added.filter(({ kind }) => kind === 'allow'),
    ...removed.filter(({ kind }) => kind === 'deny'),
  ])
  const isNew = ({ name, skills }: Party) =>
    !before.parties.has(name) || (skills.size > 0 && before.parties.get(name)?.skills.size === 0)
  const hasNew = [...policy.parties.values()].some(isNew)
  const targetsOf = (pattern: string) => graph.nodesMatching(pattern).map(({ party }) => party)
  for (const rule of [...changed, ...(hasNew ? policy.rules.filter(({ kind }) => kind === 'allow') : [])]) {
    if (now >= rule.until) continue
    const callers = unique(rule.from.flatMap((pattern) => graph.agentsMatching(pattern)))
    const targets = unique(rule.to.flatMap(targetsOf))
    const newTargets = targets.filter(isNew)
    for (const caller of callers) {
      if (credentialsOf(caller.identity).length === 0) continue
      for (const target of changed.has(rule) || isNew(caller) ? targets : newTargets)
        yield [caller, target, rule.people]
    }
  }
  for (const target of observedParties(policy)) {
    for (const caller of graph.agentsMatching(`${target.tenant}/*`))
      if (credentialsOf(caller.identity).length > 0) yield [caller, target, []]
  }
}

const memberOf = (policy: Policy, set: PeopleSet | undefined) =>
  set &&
  someoneIn(
    policy,
    [...policy.people.sets.values()].filter((other) => isWithin(set, other)),
  )

const shownTo = (...asked: Parameters<typeof cardOf>) => cardOf(...asked)?.map(({ name }) => name) ?? []

function cardOf(policy: Policy, agent: Party, target: Party, now: number, person?: PersonFacts) {
  const card = decide(policy, {
    now,
    intent: 'card',
    caller: agent.name,
    scopes: [...target.skills.values()].flatMap((skill) =>
      [skill, ...skill.requirements].flatMap(({ scopes }) => scopes),
    ),
    person,
    chain: { ticket: 'none', hops: 0 },
    target: target.name,
  })
  return card instanceof Refusal ? undefined : card.skills
}
