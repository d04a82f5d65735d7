import { entry } from '../core/collections.js'
import type { AccessToken, Credentials, Proof } from '../core/credentials.js'
import { Refusal } from '../core/refusal.js'
import { quote } from '../core/text.js'
import type { Party, Policy } from './model.js'
import type { Identity } from './schema.js'
import { agentsFor, clientLabel, isForPeople, listedAs, whyNoAgent, wrongClaim } from './token-agents.js'

export interface Caller {
  readonly agent: Party
  /** Only a token that is part of the agent's identity: any other lends it no scopes. */
  readonly token: AccessToken | undefined
  /** The identifier of the token's person, if the agent has `forPeople`. */
  readonly person?: string | undefined
  readonly proofs: readonly Proof[]
}

/** Whoever asks for a public card and is no known agent. No policy has this name, so `decide` allows it nothing else. */
export const ANONYMOUS: Caller = {
  agent: {
    kind: 'agent',
    name: '',
    tenant: '',
    place: { file: '', line: 0, column: 0, source: '' },
    patterns: [],
    identity: {},
    scopes: [],
    startsChains: false,
    public: false,
    webhooks: [],
    confined: false,
    entitlements: [],
    bySkill: false,
    maxVisits: 0,
    sharedSessions: false,
    observed: false,
    rateLimits: [],
    skills: new Map(),
  },
  token: undefined,
  proofs: [],
}

/** One credential. Any of its `keys` finds it in the policy; only its `label` is ever shown. */
interface Credential {
  readonly label: string
  readonly keys: readonly string[]
}

const named = (label: string): Credential => ({ label, keys: [label] })
const spiffeCredential = (id: string) => named(`SPIFFE ID ${id}`)

const secretCredential = (user: string | undefined, digests: readonly string[]): Credential => ({
  label: user === undefined ? 'an API key' : 'a Basic password',
  keys: digests.map((digest) => `${digest} ${user ?? ''}`),
})

export function credentialsOf({ spiffe, oauth, apiKey, basic }: Identity): Credential[] {
  const listed: Credential[] = []
  if (spiffe) listed.push(spiffeCredential(spiffe))
  if (oauth) listed.push(named(clientLabel(oauth)))
  if (apiKey) listed.push(secretCredential(undefined, apiKey))
  if (basic) listed.push(secretCredential(basic.user, basic.password))
  return listed
}

/** Whether someone who proves `stronger` could thereby prove `weaker`. */
export function isImpliedBy(weaker: Identity, stronger: Identity): boolean {
  if (weaker.oauth && weaker.oauth.forPeople !== stronger.oauth?.forPeople) return false
  const keys = credentialsOf(stronger).flatMap((credential) => credential.keys)
  const covered = credentialsOf(weaker).every((credential) => credential.keys.some((key) => keys.includes(key)))
  return covered && wrongClaim(weaker, stronger.oauth?.claims ?? {}) === undefined
}

interface Presented {
  readonly label: string
  readonly proof?: Proof
  /** The agents that list it. */
  readonly agents: readonly Party[]
}

/** A verified certificate or token is the same object on each call, and under one policy it names the same agent. */
const matched = new WeakMap<Policy, WeakMap<Proof, { credentials: Credentials; caller: Caller }>>()

/** The one agent that the credentials prove. */
export function identify(policy: Policy, credentials: Credentials): Caller | Refusal {
  if (credentials.isApprovers) {
    const detail = 'the token was issued to approvals.client, which only approves: give each agent another client'
    return new Refusal('unknown_caller', { detail })
  }
  const proof = credentials.workloads[0] ?? credentials.token
  if (!proof) return match(policy, credentials)
  const known = entry(matched, policy, () => new WeakMap())
  const last = known.get(proof)
  if (last && areSame(last.credentials, credentials)) return last.caller
  const caller = match(policy, credentials)
  if (!(caller instanceof Refusal)) known.set(proof, { credentials, caller })
  return caller
}

const areSame = (a: Credentials, b: Credentials) =>
  a.token === b.token &&
  a.workloads.length === b.workloads.length &&
  a.workloads.every((workload, at) => workload === b.workloads[at]) &&
  a.secrets.length === b.secrets.length &&
  a.secrets.every(({ user, digest }, at) => user === b.secrets[at]?.user && digest === b.secrets[at]?.digest)

function match(policy: Policy, credentials: Credentials): Caller | Refusal {
  const { workloads, token, secrets } = credentials
  const lookUp = ({ label, keys: [key = ''] }: Credential, proof?: Proof): Presented => ({
    label,
    proof,
    agents: policy.byCredential.get(key) ?? [],
  })

  const presented = workloads.map((workload) => lookUp(spiffeCredential(workload.spiffeId), workload))
  if (token) {
    const { label, agents } = lookUp(named(listedAs(policy, token)))
    presented.push({ label, proof: token, agents: agentsFor(token, agents) })
  }
  for (const { user, digest } of secrets) {
    const secret = lookUp(secretCredential(user, [digest]))
    if (secret.agents.length === 0) return unauthenticated(`${secret.label} was presented that no agent has`)
    presented.push(secret)
  }

  const caller = choose(policy, presented, credentials)
  return caller instanceof Refusal && caller.reason === 'unknown_caller'
    ? (rootAgent(policy, presented, credentials) ?? caller)
    : caller
}

/** A tenant file must not lock out another tenant's agent of a root file, by listing what that presents unasked. */
function rootAgent(policy: Policy, presented: readonly Presented[], credentials: Credentials): Caller | undefined {
  const inRoot = presented.map((one) => ({ ...one, agents: one.agents.filter(({ confined }) => !confined) }))
  // Nobody presents a secret unasked.
  if (inRoot.some(({ proof, agents }) => !proof && agents.length === 0)) return undefined
  const caller = choose(policy, inRoot, credentials)
  if (caller instanceof Refusal) return undefined
  const isRival = ({ confined, tenant }: Party) => confined && tenant === caller.agent.tenant
  return presented.some(({ agents }) => agents.some(isRival)) ? undefined : caller
}

function choose(policy: Policy, presented: readonly Presented[], credentials: Credentials): Caller | Refusal {
  const { token } = credentials
  const recognised = presented.filter(({ agents }) => agents.length > 0)
  const [first] = recognised
  if (!first) return unrecognised(policy, presented, credentials)
  const candidates = first.agents.filter((agent) => recognised.every(({ agents }) => agents.includes(agent)))
  // Two sources may prove the same SPIFFE ID.
  const labels = new Set(recognised.map(({ label }) => label))
  const [agent, rival] = candidates.filter(({ identity }) => credentialsOf(identity).length === labels.size)
  if (agent && !rival) {
    const person = isForPeople(agent) ? token?.person : undefined
    const proofs = recognised.flatMap(({ proof }) => proof ?? [])
    return { agent, token: agent.identity.oauth && token, person, proofs }
  }

  const [candidate] = candidates
  if (candidate && !agent) {
    const missing = credentialsOf(candidate.identity).flatMap(({ label }) => (labels.has(label) ? [] : [label]))
    const others = presented.filter(({ agents }) => agents.length === 0).map((one) => whyUnknown(policy, one, token))
    const causes = [`${candidate.name} must also present ${missing.join(' and ')}`, ...others, credentials.absence]
    return unauthenticated(causes.filter(Boolean).join('; '))
  }
  const owners = recognised.map(({ label, agents }) => `${label} is ${agents.map(({ name }) => name).join(' or ')}`)
  if (agent && rival && isForPeople(agent) && isForPeople(rival))
    owners.push('keep one agent with forPeople, and tell people apart by sets under people')
  return new Refusal('unknown_caller', { detail: `the credentials point to two agents: ${owners.join('; ')}` })
}

const unauthenticated = (detail: string) => new Refusal('unauthenticated', { detail })

function unrecognised(policy: Policy, presented: readonly Presented[], { token, absence }: Credentials): Refusal {
  if (presented.length === 0) return unauthenticated(absence ?? 'no credential was presented')
  const causes = [...presented.map((one) => whyUnknown(policy, one, token)), absence]
  return new Refusal('unknown_caller', { detail: causes.filter(Boolean).join('; ') })
}

function whyUnknown(policy: Policy, { label, proof }: Presented, token: AccessToken | undefined): string {
  if (token && proof === token) return whyNoAgent(token, policy.byCredential.get(label) ?? [])
  return `no agent in the policy has ${quote(label)}: add it to an agent's identity`
}
