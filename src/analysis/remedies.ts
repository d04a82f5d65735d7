import { unique } from '../core/collections.js'
import { formatPlace } from '../core/problem.js'
import { Refusal } from '../core/refusal.js'
import { earlierLinks, servingNow } from '../policy/chain-checks.js'
import { indexRules } from '../policy/compile-rules.js'
import { decide } from '../policy/decide.js'
import { type Held, heldAt, ownCountAt } from '../policy/entitlements.js'
import { callersOf, type Facts, hopOf, type PersonFacts } from '../policy/facts.js'
import { hasType } from '../policy/inputs.js'
import { findRule, holdsFor, otherTenants, skillsNeeded } from '../policy/lookup.js'
import { markNames } from '../policy/marks.js'
import type { Party, PeopleSet, Policy, Rule, Skill } from '../policy/model.js'
import { observes } from '../policy/observe.js'
import { audienceOf, isIn, isSurelyAmong, setNames, someoneIn } from '../policy/people.js'
import { parseWebhook } from '../policy/webhooks.js'
import { failedCheck } from './failed-check.js'
import { NONE, type Remedy, type Trial, withParty, withSkill } from './trial.js'
import { workRemedy } from './work-remedies.js'

const MAX_CHANGES = 24

export interface Proposal {
  readonly changes: readonly string[]
  /** The policy with those changes made. */
  readonly proposed: Policy
}

/**
 * The narrowest changes that together would allow each call of a chain, first to last. Each is tried out on `decide`
 * before the next.
 */
export function smallestChange(policy: Policy, calls: readonly Facts[]): Proposal {
  const changes: string[] = []
  let proposed = policy
  let person = calls[0]?.person
  for (const [at, facts] of calls.entries()) {
    let trial: Trial = { policy: proposed, facts: { ...facts, person } }
    for (;;) {
      const decision = decide(trial.policy, trial.facts)
      if (!(decision instanceof Refusal)) break
      const [text, next]: Remedy = linkRemedy(trial, decision) ?? remedy(trial, decision)
      if (text.startsWith(NONE)) return { changes: [text], proposed: policy }
      changes.push(at < calls.length - 1 ? forCall(at + 1, text) : text)
      proposed = next?.policy ?? proposed
      if (!next || changes.length === MAX_CHANGES) return { changes, proposed }
      trial = next
      person = next.facts.person
    }
  }
  return { changes, proposed }
}

const forCall = (call: number, text: string) => `for call ${call} of the chain, ${text}`

function withRules({ policy, facts }: Trial, rules: Rule[]): Trial {
  const [allow, deny, never] = [indexRules(rules, 'allow'), indexRules(rules, 'deny'), indexRules(rules, 'never')]
  return { facts, policy: { ...policy, rules, allow, deny, never } }
}

const word = (item: string) => (/^[\w./-][\w./:-]*\w$/.test(item) ? item : JSON.stringify(item))
const flow = (items: readonly string[]) => `[${items.map(word).join(', ')}]`

/** Where an earlier call of the chain is refused, it is that call that needs the change. */
function linkRemedy({ policy, facts }: Trial, { reason, fields: { link, ...fields } }: Refusal): Remedy | undefined {
  const earlier = link === undefined ? undefined : earlierLinks(policy, facts)[link - 1]
  if (link === undefined || !earlier) return undefined
  const [text, next] = remedy({ policy, facts: earlier }, new Refusal(reason, fields))
  const worded = forCall(link, text)
  return next ? [worded, { policy: next.policy, facts: { ...facts, person: next.facts.person } }] : [worded]
}

function remedy(trial: Trial, refusal: Refusal): Remedy {
  const { reason, fields } = refusal
  const { policy, facts } = trial
  const { chain } = facts
  const [caller, target] = [policy.parties.get(facts.caller), policy.parties.get(facts.target)]
  if (!caller || !target) return [`define ${caller ? facts.target : facts.caller} in the policy`]
  const ofWork = workRemedy(trial, target, refusal)
  if (ofWork) return ofWork
  const skills = skillsNeeded(target, facts.skill)
  const withFacts = (changed: Partial<Facts>) => ({ policy, facts: { ...facts, ...changed } })
  const raise = (limit: 'maxHops' | 'maxCallsPerChain', to: number): Remedy => [
    `raise limits.${limit} to ${to}`,
    { facts, policy: { ...policy, limits: { ...policy.limits, [limit]: to } } },
  ]

  switch (reason) {
    case 'unknown_caller':
      return [`${NONE} a tool makes no calls, so it can only end a path`]
    case 'not_found':
    case 'not_allowed':
      if (failedCheck(policy, facts, refusal) === 'unlisted') return listSkills(trial, target)
      // No rule can name an unlisted tool, though a person may meet a rule on its whole server.
      return skills.some(({ unlisted }) => !unlisted || (facts.person && observes(policy, target, callersOf(facts))))
        ? grant(trial, caller, target, skills)
        : [
            `list ${facts.skill === undefined ? 'a skill' : word(facts.skill)} under ${target.name} (${formatPlace(target.place)})`,
          ]
    case 'denied': {
      const ban = policy.rules.find(({ id }) => id === fields.rule)
      const doubted = ban?.people.filter((set) => isIn(policy.people, facts.person, set) !== false) ?? []
      // Nothing settles a set that holds the person by another entry for their provider.
      const holds = (set: PeopleSet) => isIn(policy.people, facts.person, set) || set.issuer !== facts.person?.issuer
      if (facts.person && doubted.length > 0 && !doubted.some(holds)) {
        return settleDoubt(trial, facts.person, doubted)
      }
      const unmarked = ban?.after.length ? `make the call before the chain bears ${markNames(ban.after)}, or ` : ''
      const text = `${unmarked}narrow or remove ${fields.rule} (${ban && formatPlace(ban.place)}), which forbids this on purpose`
      return [
        text,
        withRules(
          trial,
          policy.rules.filter((rule) => rule !== ban),
        ),
      ]
    }
    case 'chain_required':
      if (caller.skills.size > 0)
        return [`have ${caller.name} send the Hopward-Chain header of the call that it is serving`]
      return [
        `set startsChains: true on ${caller.name} (${formatPlace(caller.place)})`,
        withParty(trial, { ...caller, startsChains: true }),
      ]
    case 'chain_too_deep':
      return raise('maxHops', hopOf({ hops: 0, ...chain }, target))
    case 'chain_budget':
      return raise('maxCallsPerChain', ('calls' in chain ? chain.calls : 0) + 1)
    case 'chain_loop': {
      const maxVisits = callersOf(facts).filter((name) => name === target.name).length + 1
      return [
        `set maxVisits: ${maxVisits} on ${target.name} (${formatPlace(target.place)})`,
        withParty(trial, { ...target, maxVisits }),
      ]
    }
    case 'not_delegable':
      return delegate(trial, caller, target, skills)
    case 'revoked':
      return [`${NONE} a revocation is for good, so the first caller must start a new chain`]
    case 'chain_ended': {
      if ('ended' in chain && chain.ended === 'canceled') {
        return [`${NONE} a cancel ends all the work beneath it, even with outlivesTask`]
      }
      if ('ended' in chain && chain.ended === 'lost') {
        return [`${NONE} the store has lost the chain's state, so the first caller must send again`]
      }
      const served = servedSkills(facts, caller)
      const skill = served.find((one) => skills.some((needed) => mayCall(one, needed))) ?? served[0]
      return skill ? outlive(trial, caller, skill) : [`restore the skill that ${caller.name} was serving`]
    }
    case 'bad_input': {
      const wrong = skills
        .flatMap(({ inputs }) => inputs)
        .filter(([name, type]) => !hasType(facts.inputs?.[name], type))
      const samples = Object.fromEntries(
        wrong.map(([name, type]) => [name, type === 'string' ? '' : type === 'boolean' ? false : 0]),
      )
      return [
        `send ${wrong.map(([name, type]) => `the input ${name} as ${type}`).join(', ')}`,
        withFacts({ inputs: { ...facts.inputs, ...samples } }),
      ]
    }
    case 'missing_scope': {
      const lacks = (scope: string) =>
        caller.identity.oauth
          ? !facts.scopes.includes(scope)
          : skills.some((skill) => !heldAt(caller, 'scopes', target, skill).includes(scope))
      const missing = fields.scopes?.filter(lacks) ?? []
      if (!caller.identity.oauth) return give(trial, caller, target, skills, 'scopes', missing)
      return [`get a token with ${missing.join(' and ')}`, withFacts({ scopes: [...facts.scopes, ...missing] })]
    }
    case 'missing_person': {
      const rule = policy.requirements.find(({ id }) => id === fields.rule)
      return rule ? askAs(trial, rule) : [`${NONE} ${fields.detail}`]
    }
    case 'webhook_refused': {
      const url = parseWebhook(facts.webhook ?? '')
      if (!url) return ['give a plain http or https URL as the webhook']
      const [text] = give(trial, caller, target, skills, 'webhooks', [`${url.origin}${url.pathname}`])
      return [text, withFacts({ webhook: undefined })]
    }
    case 'chain_invalid':
      return ['send the ticket that this agent received, before the chain ends (limits.chainLifetime)']
    default:
      if (facts.foreignTask) return [`${NONE} only the caller that made a task or session may use it`]
      return [
        `open a session for each first caller, or, if the server keeps nothing in one, set sharedSessions: true on ${target.name} (${formatPlace(target.place)})`,
        withParty(trial, { ...target, sharedSessions: true }),
      ]
  }
}

/** A rule that names people is met by another person, not by a wider rule. */
function askAs({ policy, facts }: Trial, { id, place, people }: Pick<Rule, 'id' | 'place' | 'people'>): Remedy {
  const person = facts.person ?? someoneIn(policy, [])
  const asOneOf = (sets: Rule['people']): Facts => ({
    ...facts,
    person: { ...person, in: [...person.in, ...sets.slice(0, 1).map(({ key }) => key)] },
  })
  const enough = people.filter((set) => !(decide(policy, asOneOf([set])) instanceof Refusal))
  const sets = enough.length > 0 ? enough : people
  const unbanned = sets.filter(({ key }) => !policy.people.banned.has(key))
  const through = facts.person ? '' : ', through a first caller with forPeople'
  return [
    `have a person in ${setNames(sets)} start the chain${through}, as ${id} (${formatPlace(place)}) asks`,
    { policy, facts: asOneOf([...unbanned, ...sets]) },
  ]
}

/** The ban holds only because nobody can tell that the person is outside its sets. */
function settleDoubt({ policy, facts }: Trial, person: PersonFacts, sets: Rule['people']): Remedy {
  const keys = sets.map(({ key }) => key)
  const how = keys.some((key) => person.unsure?.includes(key))
    ? 'have the issuer put the claim in the token'
    : 'start a new chain'
  const unsure = person.unsure?.filter((key) => !keys.includes(key))
  return [
    `${how}, to show that the person is not in ${setNames(sets)}`,
    { policy, facts: { ...facts, person: { ...person, unsure, out: [...(person.out ?? []), ...keys] } } },
  ]
}

function grant(trial: Trial, caller: Party, target: Party, skills: readonly Skill[]): Remedy {
  const { policy, facts } = trial
  const others = unique(otherTenants(policy, callersOf(facts), caller, target))
  const connects = holdsFor(caller, target, others, facts.now)
  const holds = (rule: Rule) => connects(rule) && isSurelyAmong(policy, audienceOf(facts, caller), rule.people)
  const lacking = skills.filter(({ patterns }) => !findRule(policy.allow, caller.patterns, patterns, holds))
  const forOthers = lacking
    .map(({ patterns }) => findRule(policy.allow, caller.patterns, patterns, connects))
    .find(Boolean)
  if (forOthers && facts.person) return askAs(trial, forOthers)
  const to = lacking.map(({ name }) => name)
  const crossTenant = caller.tenant !== target.tenant
  const rule: Rule = {
    kind: 'allow',
    after: [],
    id: 'allow.new',
    place: target.place,
    from: [caller.name],
    to,
    crossTenant,
    for: others,
    people: [],
    until: Number.POSITIVE_INFINITY,
    why: undefined,
  }
  const written = [
    `from: ${flow(rule.from)}`,
    `to: ${flow(to)}`,
    crossTenant && 'crossTenant: true',
    others.length > 0 && `for: ${flow(others)}`,
  ]
  return [`add an allow rule: { ${written.filter(Boolean).join(', ')} }`, withRules(trial, [...policy.rules, rule])]
}

/** What a tenant file gives its own agent counts only at home, so elsewhere it takes an entitlement. */
function give(
  trial: Trial,
  caller: Party,
  target: Party,
  skills: readonly Skill[],
  what: Held,
  items: string[],
): Remedy {
  if (ownCountAt(caller, target)) {
    return [
      `add ${items.join(' and ')} to the ${what} of ${caller.name} (${formatPlace(caller.place)})`,
      withParty(trial, { ...caller, [what]: [...caller[what], ...items] }),
    ]
  }
  const [from, to] = [[caller.name], skills.map(({ name }) => name)]
  const blank = { id: 'entitlements.new', place: target.place, why: undefined, scopes: [], webhooks: [] }
  return [
    `add an entitlement to a root file or to one of ${target.tenant}: { from: ${flow(from)}, to: ${flow(to)}, ${what}: ${flow(items)} }`,
    withParty(trial, { ...caller, entitlements: [...caller.entitlements, { ...blank, from, to, [what]: items }] }),
  ]
}

/** Once listed, the skills need grants like any other, which the next trials find. */
function listSkills(trial: Trial, target: Party): Remedy {
  const ids = unique(trial.facts.unlistedSkills ?? []).filter((id) => !target.skills.has(id))
  const skills = new Map(target.skills)
  for (const id of ids) {
    const name = `${target.name}/${id}`
    skills.set(id, {
      id,
      name,
      place: target.place,
      patterns: [name, ...target.patterns],
      scopes: [],
      public: false,
      mayCall: new Set(),
      inputs: [],
      requirements: [],
      marks: [],
      totals: [],
      firstInputs: undefined,
      chainLifetime: undefined,
      outlivesTask: false,
      range: undefined,
    })
  }
  const list = `list ${ids.map(word).join(', ')} under the skills of ${target.name} (${formatPlace(target.place)})`
  return [target.bySkill ? `name a skill in the call, or ${list}` : list, withParty(trial, { ...target, skills })]
}

const mayCall = (served: Skill, { patterns }: Skill) => patterns.some((pattern) => served.mayCall.has(pattern))

const servedSkills = ({ chain }: Facts, caller: Party) =>
  ('serving' in chain ? chain.serving : [...caller.skills.keys()]).flatMap((id) => caller.skills.get(id) ?? [])

const outlive = (trial: Trial, caller: Party, skill: Skill): Remedy => [
  `set outlivesTask: true on ${skill.name} (${formatPlace(skill.place)})`,
  withSkill(trial, caller, { ...skill, outlivesTask: true }),
]

function delegate(trial: Trial, caller: Party, target: Party, skills: readonly Skill[]): Remedy {
  const all = servedSkills(trial.facts, caller)
  const stillServed = servingNow({
    ...trial,
    caller,
    target,
    callers: callersOf(trial.facts),
    audience: trial.facts.person,
  })
  const serving = all.filter(({ id }) => stillServed.includes(id))
  const [served] = serving
  if (!served) return [`restore the skill that ${caller.name} was serving`]
  const lacking = skills.filter((needed) => !serving.some((one) => mayCall(one, needed)))
  const finished = all.find((one) => lacking.some((needed) => mayCall(one, needed)))
  if (finished) return outlive(trial, caller, finished)
  const names = lacking.map(({ name }) => name)
  return [
    `add ${names.join(', ')} to mayCall of ${served.name} (${formatPlace(served.place)})`,
    withSkill(trial, caller, { ...served, mayCall: new Set([...served.mayCall, ...names]) }),
  ]
}
