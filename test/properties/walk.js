import { Refusal } from '../../dist/core/refusal.js'
import { decide } from '../../dist/policy/decide.js'
import { personOf } from '../../dist/policy/people.js'
import { coverageOf } from '../support/thoroughness.js'
import { partsOf } from './model.js'
import { NOW, SCOPES } from './policies.js'

/** Where a walk stands: who holds the ticket, what it says, the token of the chain's person, and every step so far. */
export const startAt = (caller, token) => ({
  caller,
  token,
  chain: { ticket: 'none', hops: 0 },
  steps: [{ name: caller }],
})
export const withoutTicket = (state) => ({
  ...state,
  token: undefined,
  chain: { ticket: 'none', hops: 0 },
  restart: true,
})
export const agentOf = (name) => partsOf(name).agent
export const firstCallers = (policy) =>
  [...policy.parties.values()].filter((party) => party.startsChains).map((party) => party.name)

/** Every call that can be written: each skill by name, and a send that names none. */
export const callsIn = (policy) =>
  [...policy.parties.values()].flatMap(({ name, kind, skills }) => [
    ...(kind === 'agent' ? [name] : []),
    ...[...skills.values()].map((skill) => skill.name),
  ])

const persons = new WeakMap()
export function personIn(policy, token) {
  if (!token) return undefined
  const known = persons.get(policy) ?? persons.set(policy, new Map()).get(policy)
  return known.get(token) ?? known.set(token, personOf(token, token.subject, policy)).get(token)
}

export const factsOf = (policy, { caller, chain, token }, call) => ({
  now: NOW,
  intent: 'work',
  caller,
  scopes: policy.parties.get(caller)?.identity.oauth ? SCOPES : [],
  chain,
  person: personIn(policy, token),
  target: agentOf(call),
  skill: partsOf(call).skill,
  inputs: { amount: 1 },
})

/** The state after this call, with the skills that it `reached`, or nothing if it is refused. */
export function take(policy, state, call, changes) {
  const facts = { ...factsOf(policy, state, call), ...changes }
  if (decide(policy, facts) instanceof Refusal) return undefined
  const { chain, caller, target, skill } = facts
  const party = policy.parties.get(target)
  const serving = party.bySkill && skill ? [skill] : [...party.skills.keys()]
  return {
    caller: target,
    token: state.token,
    chain: {
      ticket: 'live',
      hops: chain.hops + 1,
      upstream: [...(chain.upstream ?? []), caller],
      serving,
      calls: chain.ticket === 'live' ? chain.calls + 1 : 0,
    },
    steps: [...state.steps, { name: call, restart: state.restart }],
    reached: serving.map((id) => `${target}/${id}`),
  }
}

/** Every allowed path from this caller, shortest first. Nothing is pruned but a restart that was made before. */
export function allPaths(policy, first, kindOf = () => '', now = NOW, token) {
  const calls = callsIn(policy)
  const restarts = new Set()
  const paths = [startAt(first, token)]
  for (const state of paths) {
    const { kind, startsChains } = policy.parties.get(state.caller)
    if (kind === 'server') continue
    const key = `${state.caller} ${kindOf(state)}`
    const ways = state.reached && startsChains && !restarts.has(key) ? [state, withoutTicket(state)] : [state]
    restarts.add(key)
    paths.push(...ways.flatMap((way) => calls.flatMap((call) => take(policy, way, call, { now }) ?? [])))
  }
  return paths.slice(1)
}

/** One shortest path to each skill that is reached. */
export function shortestPaths(policy, first, token) {
  const shortest = new Map()
  for (const path of allPaths(policy, first, undefined, NOW, token)) {
    for (const skill of path.reached) if (!shortest.has(skill)) shortest.set(skill, path)
  }
  return shortest
}

/** Makes each call of a reported path. Gives the last state, or nothing if any call is refused. */
export const follow = (policy, [first, ...calls], now = NOW, token) =>
  calls.reduce(
    (state, { name, restart }) => state && take(policy, restart ? withoutTicket(state) : state, name, { now }),
    startAt(first.name, token),
  )

const SPOILT_PER_CALL = 5

/** Ways to spoil a call's facts. `other` is some agent of the policy. */
const SPOILERS = [
  ({ scopes }) => ({ scopes: scopes.slice(0, 1) }),
  ({ scopes }) => ({ scopes: scopes.slice(0, 2), inputs: { amount: 101 } }),
  () => ({ inputs: { amount: true } }),
  () => ({ now: NOW + 86_400_000 }),
  () => ({ chain: { ticket: 'invalid' } }),
  ({ chain }) => ({ chain: { ...chain, hops: chain.hops + 2 } }),
  // The policy may list `y`, and never lists `z`.
  () => ({ unlistedSkills: ['y'] }),
  () => ({ unlistedSkills: ['x', 'z'] }),
  () => ({ revokedTask: true }),
]
const TICKET_SPOILERS = [
  ...SPOILERS,
  ({ chain }) => ({ chain: { ...chain, ticket: 'expired' } }),
  ...['finished', 'canceled', 'lost', 'revoked'].map((ended) => ({ chain }) => ({ chain: { ...chain, ended } })),
  ({ chain }) => ({ chain: { ...chain, ended: 'finished', hops: chain.hops + 2 } }),
  ({ chain }) => ({ chain: { ...chain, links: chain.links.with(0, chain.links[0] === 'x' ? 'y' : null) } }),
  ({ chain }, other) => ({ chain: { ...chain, upstream: chain.upstream.with(0, other) } }),
  ({ chain }, other) => ({ chain: { ...chain, upstream: chain.upstream.with(-1, other) } }),
]

/** The chain as the gateway gives it, with the skill that each of its calls named. */
const withLinks = ({ chain, steps }) =>
  chain.ticket === 'live'
    ? { ...chain, links: steps.slice(-chain.hops).map(({ name }) => name.split('/')[2] ?? null) }
    : chain

/** Calls to judge: every call from states along real paths, and the same with a fact spoilt. The spoilers take turns. */
export function probes(policy, someToken) {
  const agents = [...policy.parties.values()].filter(({ kind }) => kind === 'agent').map(({ name }) => name)
  const reached = firstCallers(policy).flatMap((first) => allPaths(policy, first, undefined, NOW, someToken?.()))
  const stride = Math.ceil(reached.length / 12)
  const states = [
    ...agents.map((name) => startAt(name)),
    ...reached.filter((state, at) => at % stride === 0 && agents.includes(state.caller)),
  ]
  const observed = [...policy.parties.values()].filter(({ observed }) => observed)
  const calls = [...callsIn(policy), 'red/nobody', ...observed.map(({ name }) => `${name}/never-listed`)]
  let turn = 0
  return states.flatMap((state) => {
    const chain = withLinks(state)
    const spoilers = chain.links ? TICKET_SPOILERS : SPOILERS
    return calls.flatMap((call) => {
      const facts = factsOf(policy, { ...state, chain }, call)
      const spoil = () => ({ ...facts, ...spoilers[++turn % spoilers.length](facts, agents[turn % agents.length]) })
      return [facts, ...Array.from({ length: SPOILT_PER_CALL }, spoil)]
    })
  })
}

/** Counts what the generated cases really covered. */
export function tally() {
  const counts = {}
  const count = (kinds) => {
    for (const [kind, seen] of Object.entries(kinds)) counts[kind] = (counts[kind] ?? 0) + (seen ? 1 : 0)
  }
  return {
    counts,
    count,
    rarerThan: (least) => Object.entries(counts).filter(([, times]) => times < coverageOf(least)),
  }
}

/** The facts of a path's last call, given that `policy` allows the earlier ones. */
export function lastCallOf(policy, steps) {
  const { name, restart } = steps.at(-1)
  const state = follow(policy, steps.slice(0, -1))
  const facts = factsOf(policy, restart ? withoutTicket(state) : state, name)
  const start =
    steps[
      Math.max(
        1,
        steps.findLastIndex((step) => step.restart),
      )
    ].name
  return { ...facts, first: { target: agentOf(start), skill: partsOf(start).skill, inputs: facts.inputs } }
}
