import { entry, unique } from '../core/collections.js'
import { splitName, tenantOf } from '../core/names.js'
import type { Place } from '../core/problem.js'
import { Refusal } from '../core/refusal.js'
import { quote, suggest } from '../core/text.js'
import { firstBrokenLink, type TestResult } from '../policy/described-call.js'
import { connects, findRule, holdsFor, otherTenants } from '../policy/lookup.js'
import type { Party, Policy, PolicyTest, Requirement, Rule } from '../policy/model.js'
import { observedParties, observes } from '../policy/observe.js'
import { agentsIssuers, setNames, straySets } from '../policy/people.js'
import { holdsAsSoon } from './after.js'
import { rulesOf } from './graph.js'
import { type Lint, lint } from './lint.js'
import { memoryLints } from './memory-lints.js'
import { inOneOf } from './needs.js'
import { PeopleInChains } from './people-in-chains.js'
import { holdsForAllOf } from './people-sets.js'
import type { Reach } from './reach.js'
import { covers, widerPatterns } from './rule-changes.js'

const NO_PERSON_FIX =
  "give the chain's first caller `forPeople: true` with the set's issuer, or check the `people` of the rules on its way"

/** `grants` has the bans set aside, so that an emergency deny makes no rule look dead. */
export function findLints(policy: Policy, grants: Reach, tests: readonly TestResult[], now: number): Lint[] {
  const used = usedRules(policy, grants, now)
  const tested = new Set(
    tests.flatMap(({ decision }) =>
      decision instanceof Refusal ? [decision.fields.rule] : decision.rules.map(({ id }) => id),
    ),
  )
  const untested = ({ id, place }: { id: string; place: Place }) =>
    tested.has(id) ? [] : [lint('untested', place, `no test is decided by ${id}`, 'add one under `tests`')]

  const chains = new PeopleInChains(grants)
  const noPerson = (rule: Rule | Requirement) =>
    rule.people.length === 0 || chains.mayMatch(rule)
      ? undefined
      : [
          lint(
            'no-person',
            rule.place,
            `no chain that ${rule.id} matches can have a person in ${setNames(rule.people)}`,
            NO_PERSON_FIX,
          ),
        ]

  const ruleLints = policy.rules.flatMap((rule): Lint[] => {
    const { id, kind, place, until } = rule
    if (until <= now) return [lint('expired', place, `${id} ended at ${rule.untilWritten}`, 'remove it, or renew it')]
    const vain = noPerson(rule)
    if (vain) return vain
    if (kind === 'allow' && !used.has(rule)) return [lint('dead', place, `no chain can use ${id}`, deadFix(rule))]
    const wider = kind === 'never' ? undefined : coveringRule(policy, rule)
    if (wider) return [lint('redundant', place, `${wider.id} already covers ${id}`, 'remove one of them')]
    const unexplained = kind === 'allow' && (rule.crossTenant || rule.for.length > 0) && !rule.why
    return [
      ...(unexplained ? [lint('no-why', place, `${id} crosses tenants without a reason`, 'add `why`')] : []),
      ...(kind === 'never' ? [] : untested(rule)),
    ]
  })
  const agents = [...policy.parties.values()].filter(({ kind }) => kind === 'agent')
  return [
    ...ruleLints,
    ...policy.requirements.flatMap((rule) => noPerson(rule) ?? untested(rule)),
    ...policy.totals.flatMap(untested),
    ...memoryLints(policy, grants, now),
    ...observedParties(policy).map(observed),
    ...unusedSets(policy),
    ...strayIssuers(policy, now),
    ...policy.tests.flatMap((test) => unreachable(policy, test, now)),
    ...agents.flatMap((agent) => [...unbacked(policy, grants, agent, now), ...partial(policy, agent, now)]),
  ]
}

const observed = ({ name, tenant, place }: Party) =>
  lint(
    'observed',
    place,
    `${name} has unsafeObserve, so any chain within ${tenant} may call it`,
    '`hopward learn` writes the rules for the calls that were observed, and removes the key',
  )

function unusedSets({ people, rules, requirements }: Policy): Lint[] {
  const named = new Set([
    ...[...rules, ...requirements].flatMap((rule) => rule.people),
    ...requirements.flatMap((rule) => rule.approvers),
  ])
  return [...people.sets.values()]
    .filter((set) => !named.has(set) && !set.why)
    .map(({ name, place }) =>
      lint('unused', place, `no rule names the set ${name}`, 'remove it, or add `why` if only agents read it'),
    )
}

function strayIssuers(policy: Policy, now: number): Lint[] {
  return straySets(policy, now).map(({ name, place, issuer }) =>
    lint(
      'no-person',
      place,
      `a ban on ${name} may stop nobody, as no agent names the issuer ${quote(issuer)}`,
      suggest(issuer, [...agentsIssuers(policy)]) ?? 'compare it with `issuers` in gateway.yaml',
    ),
  )
}

function unreachable(policy: Policy, { path, expect, place, people }: PolicyTest, now: number): Lint[] {
  const broken = expect === 'allow' ? firstBrokenLink(policy, path, now, people) : undefined
  if (!broken) return []
  const message = `this test expects allow, but its earlier call to ${broken.step} is ${broken.reason}`
  return [lint('unreachable', place, message, 'give it a path that a chain can take')]
}

function usedRules(policy: Policy, grants: Reach, now: number): Set<Rule> {
  const { graph } = grants
  const used = new Set<Rule>()
  const rulesByCaller = new Map<Party, Rule[]>()
  const seen = new Set<string>()
  for (const state of grants.states) {
    const { callers, constraints } = state
    const caller = state.node.party
    const unused = entry(rulesByCaller, caller, () => rulesOf(policy, caller)).filter((rule) => !used.has(rule))
    if (unused.length === 0) continue
    const calls = graph.callsFrom(state)
    const key = `${caller.name} ${calls.id} ${constraints.id} ${state.need.id}`
    if (seen.has(key)) continue
    seen.add(key)
    for (const rule of unused) {
      const serves = calls.nodes.some((node) => {
        const { party, skills } = node
        return (
          skills.some(({ patterns }) => patterns.some((pattern) => rule.to.includes(pattern))) &&
          (party !== caller || party.maxVisits > 1) &&
          holdsFor(caller, party, otherTenants(policy, callers, caller, party), now)(rule) &&
          (rule.people.length === 0 || graph.needs.and(graph.needAfter(state, node), inOneOf(rule.people)))
        )
      })
      if (serves) used.add(rule)
    }
  }
  return used
}

function deadFix({ from, to, crossTenant }: Rule): string {
  const apart = from.every((caller) =>
    to.every((target) => caller !== '*' && target !== '*' && tenantOf(caller) !== tenantOf(target)),
  )
  if (apart && !crossTenant) return 'it joins two tenants, so it needs `crossTenant: true`'
  return "remove it, or check the caller's startsChains, mayCall and scopes, the rule's `for`, and maxHops"
}

function coversRule(wide: Rule, narrow: Rule): boolean {
  const within = (side: 'from' | 'to') => narrow[side].every((one) => covers(wide[side], one))
  const asLax = (wide.crossTenant || !narrow.crossTenant) && narrow.for.every((tenant) => wide.for.includes(tenant))
  return (
    asLax &&
    holdsAsSoon(wide, narrow) &&
    holdsForAllOf(wide.people, narrow.people) &&
    wide.until >= narrow.until &&
    within('from') &&
    within('to')
  )
}

function coveringRule(policy: Policy, rule: Rule): Rule | undefined {
  const [from = '', to = ''] = [rule.from[0], rule.to[0]]
  // Of two equal rules, only the later name is redundant.
  const makesRedundant = (other: Rule) =>
    other !== rule && coversRule(other, rule) && (other.id < rule.id || !coversRule(rule, other))
  return findRule(policy[rule.kind], widerPatterns(from), widerPatterns(to), makesRedundant)
}

const isGranted = (policy: Policy, caller: Party, target: Party, patterns: readonly string[], now: number) =>
  findRule(policy.allow, caller.patterns, patterns, (rule) => connects(rule, caller, target, now)) !== undefined

function unbacked(policy: Policy, { graph }: Reach, agent: Party, now: number): Lint[] {
  const backed = (pattern: string) =>
    graph
      .nodesMatching(pattern)
      .some(({ party, skills }) => skills.some(({ patterns }) => isGranted(policy, agent, party, patterns, now)))
  return [...agent.skills.values()].flatMap(({ name, place, mayCall }) =>
    [...mayCall]
      .filter((pattern) => !backed(pattern))
      .map((pattern) =>
        lint(
          'unbacked',
          place,
          `${name} may call ${pattern}, but no rule lets ${agent.name} do so`,
          'add an allow rule, or remove the entry',
        ),
      ),
  )
}

function partial(policy: Policy, caller: Party, now: number): Lint[] {
  return rulesOf(policy, caller).flatMap((rule) =>
    unique(rule.to.map(splitName).flatMap(({ agent, skill }) => (skill === undefined ? [] : [agent]))).flatMap(
      (name) => {
        const target = policy.parties.get(name)
        if (!target || target.bySkill || target === caller || !connects(rule, caller, target, now)) return []
        const missing = [...target.skills.values()].filter(
          ({ patterns }) => !isGranted(policy, caller, target, patterns, now),
        )
        if (missing.length === 0 || observes(policy, target, [caller.name])) return []
        const message = `${caller.name} cannot use the free-text agent ${name} without ${missing.map(({ id }) => id).join(', ')}`
        return [lint('partial', rule.place, message, 'grant all its skills, or make it `dispatch: by-skill`')]
      },
    ),
  )
}
