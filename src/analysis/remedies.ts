import { unique } from '../core/collections.js'
import { formatPlace } from '../core/problem.js'
import { Refusal } from '../core/refusal.js'
import { indexRules } from '../policy/compile-rules.js'
import { decide } from '../policy/decide.js'
import { callersOf, type Facts, hopOf } from '../policy/facts.js'
import { hasType } from '../policy/inputs.js'
import { findRule, holdsFor, otherTenants, skillsNeeded } from '../policy/lookup.js'
import type { Party, Policy, Rule, Skill } from '../policy/model.js'
import { parseWebhook } from '../policy/webhooks.js'

const MAX_CHANGES = 24

interface Trial {
  readonly policy: Policy
  readonly facts: Facts
}

/** A change in words, and the trial with it made. Without that, no change to the policy would help. */
type Remedy = readonly [text: string, next?: Trial]

/** The narrowest changes that together would allow the call. Each is tried out on `decide` before the next. */
export function smallestChange(policy: Policy, facts: Facts): string[] {
  const changes: string[] = []
  let trial: Trial | undefined = { policy, facts }
  while (trial && changes.length < MAX_CHANGES) {
    const decision = decide(trial.policy, trial.facts)
    if (!(decision instanceof Refusal)) break
    const [text, next]: Remedy = remedy(trial, decision)
    changes.push(text)
    trial = next
  }
  return changes
}

function withRules({ policy, facts }: Trial, rules: Rule[]): Trial {
  const [allow, deny, never] = [indexRules(rules, 'allow'), indexRules(rules, 'deny'), indexRules(rules, 'never')]
  return { facts, policy: { ...policy, rules, allow, deny, never } }
}

const withParty = ({ policy, facts }: Trial, party: Party): Trial => ({
  facts,
  policy: { ...policy, parties: new Map(policy.parties).set(party.name, party) },
})

const flow = (items: readonly string[]) =>
  `[${items.map((item) => (/^[\w./-][\w./:-]*\w$/.test(item) ? item : JSON.stringify(item))).join(', ')}]`

function remedy(trial: Trial, { reason, fields }: Refusal): Remedy {
  const { policy, facts } = trial
  const { chain } = facts
  const [caller, target] = [policy.parties.get(facts.caller), policy.parties.get(facts.target)]
  if (!caller || !target) return [`define ${caller ? facts.target : facts.caller} in the policy`]
  const skills = skillsNeeded(target, facts.skill)
  const withFacts = (changed: Partial<Facts>) => ({ policy, facts: { ...facts, ...changed } })
  const raise = (limit: 'maxHops' | 'maxCallsPerChain', to: number): Remedy => [
    `raise limits.${limit} to ${to}`,
    { facts, policy: { ...policy, limits: { ...policy.limits, [limit]: to } } },
  ]

  switch (reason) {
    case 'not_found':
    case 'not_allowed':
      return skills.length > 0
        ? grant(trial, caller, target, skills)
        : [`list it under ${target.name} (${formatPlace(target.place)})`]
    case 'denied': {
      const ban = policy.rules.find(({ id }) => id === fields.rule)
      const text = `narrow or remove ${fields.rule} (${ban && formatPlace(ban.place)}), which forbids this on purpose`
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
      return delegate(trial, caller, skills)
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
      const held = caller.identity.oauth ? facts.scopes : caller.scopes
      const missing = fields.scopes?.filter((scope) => !held.includes(scope)) ?? []
      const scopes = [...held, ...missing]
      if (caller.identity.oauth) return [`get a token with ${missing.join(' and ')}`, withFacts({ scopes })]
      return [
        `add ${missing.join(' and ')} to the scopes of ${caller.name} (${formatPlace(caller.place)})`,
        withParty(trial, { ...caller, scopes }),
      ]
    }
    case 'webhook_refused': {
      const url = parseWebhook(facts.webhook ?? '')
      if (!url) return ['give a plain http or https URL as the webhook']
      return [
        `add ${url.origin}${url.pathname} to the webhooks of ${caller.name} (${formatPlace(caller.place)})`,
        withFacts({ webhook: undefined }),
      ]
    }
    case 'chain_invalid':
      return ['send the ticket that this agent received, before the chain ends (limits.chainLifetime)']
    default:
      return ['none: only the caller that made a task or session may use it']
  }
}

function grant(trial: Trial, caller: Party, target: Party, skills: readonly Skill[]): Remedy {
  const { policy, facts } = trial
  const others = unique(otherTenants(policy, callersOf(facts), caller, target))
  const lacking = skills.filter(
    ({ patterns }) => !findRule(policy.allow, caller.patterns, patterns, holdsFor(caller, target, others, facts.now)),
  )
  const to = lacking.map(({ name }) => name)
  const crossTenant = caller.tenant !== target.tenant
  const rule: Rule = {
    kind: 'allow',
    id: 'allow.new',
    place: target.place,
    from: [caller.name],
    to,
    crossTenant,
    for: others,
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

function delegate(trial: Trial, caller: Party, skills: readonly Skill[]): Remedy {
  const { chain } = trial.facts
  const serving = ('serving' in chain ? chain.serving : [...caller.skills.keys()]).flatMap(
    (id) => caller.skills.get(id) ?? [],
  )
  const [served] = serving
  if (!served) return [`restore the skill that ${caller.name} was serving`]
  const lacking = skills.filter(
    ({ patterns }) => !serving.some(({ mayCall }) => patterns.some((pattern) => mayCall.has(pattern))),
  )
  const names = lacking.map(({ name }) => name)
  const widened = new Map(caller.skills).set(served.id, { ...served, mayCall: new Set([...served.mayCall, ...names]) })
  return [
    `add ${names.join(', ')} to mayCall of ${served.name} (${formatPlace(served.place)})`,
    withParty(trial, { ...caller, skills: widened }),
  ]
}
