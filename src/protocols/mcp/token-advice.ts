import { type Config, type IssuerConfig, TENANT_PLACEHOLDER } from '../../config/schema.js'
import { unique } from '../../core/collections.js'
import { Refusal } from '../../core/refusal.js'
import { profileOf } from '../../identity/oauth/profiles.js'
import { decide } from '../../policy/decide.js'
import type { PersonFacts } from '../../policy/facts.js'
import type { Party, Policy } from '../../policy/model.js'
import { someoneIn } from '../../policy/people.js'

/** Where a server's OAuth clients get a token, and what they ask for. The official ones try only the first issuer. */
export interface TokenAdvice {
  readonly issuers: readonly string[]
  readonly scopes: readonly string[]
}

export const NO_ADVICE: TokenAdvice = { issuers: [], scopes: [] }

/** Other claims hold roles, which an issuer refuses as `invalid_scope` when a client asks for them. */
const REQUESTED_CLAIMS = ['scope', 'scp', 'permissions']

/** The agents with an OAuth identity. Of those that no rule tells apart, one stands for all. */
export function oauthCallers({ parties, allow, deny, never }: Policy): Party[] {
  const kinds = new Map<string, Party>()
  for (const agent of parties.values()) {
    const { oauth } = agent.identity
    if (!oauth) continue
    const inRules = agent.patterns.filter((pattern) => allow.has(pattern) || deny.has(pattern) || never.has(pattern))
    kinds.set([oauth.issuer, oauth.forPeople, agent.startsChains ? agent.tenant : agent.name, inRules].join(' '), agent)
  }
  return [...kinds.values()]
}

export function tokenAdvice(
  config: Config,
  policy: Policy,
  callers: readonly Party[],
  server: Party,
  now: number,
): TokenAdvice {
  const everyScope = unique([...server.skills.values()].flatMap(({ scopes }) => scopes))
  const facts = { now, intent: 'preview', scopes: everyScope, target: server.name } as const
  const uses = callers.flatMap(({ name, tenant, identity }) => {
    const people = identity.oauth?.forPeople ? likeliestPeople(policy, identity.oauth.issuer) : [undefined]
    const allowed = people.flatMap((person) => {
      const decision = decide(policy, { ...facts, caller: name, person, chain: { ticket: 'none', hops: 0 } })
      return decision instanceof Refusal ? [] : decision
    })
    if (allowed.length === 0) return []
    const scopes = allowed.flatMap(({ skills }) => skills.flatMap(({ scopes }) => scopes))
    return { issuer: identity.oauth?.issuer, tenant, scopes }
  })

  // A cluster hands its tokens to pods, and has no endpoint where a client could ask for one.
  const granting = Object.keys(config.issuers).filter((name) => config.issuers[name]?.profile !== 'kubernetes')
  const usedBy = (some: typeof uses) => granting.filter((name) => some.some(({ issuer }) => issuer === name))
  const used = [...usedBy(uses.filter(({ tenant }) => tenant === server.tenant)), ...usedBy(uses)]
  const upstream = config.upstreams[server.name]
  const names = upstream?.issuers.length ? upstream.issuers : used
  const first = names.find((name) => urlsOf(config.issuers[name]).length > 0)
  const issuer = config.issuers[first ?? '']
  if (!issuer) return NO_ADVICE

  // One scope too many fails the whole token request, so only what every caller needs is named.
  const needs = uses.filter((use) => use.issuer === first).map(({ scopes }) => scopes)
  const shared = everyScope.filter((scope) => needs.length > 0 && needs.every((scopes) => scopes.includes(scope)))
  return {
    issuers: unique(names.flatMap((name) => urlsOf(config.issuers[name]))),
    scopes: upstream?.scopes ?? (grantsOnRequest(issuer) ? asIssued(issuer, shared) : []),
  }
}

/** Nobody has signed in yet, so these stand for all: whoever is in every set but the banned, or in one of those too. */
function likeliestPeople(policy: Policy, issuer: string): PersonFacts[] {
  const sets = [...policy.people.sets.values()].filter((set) => set.issuer === issuer)
  const harmless = sets.filter(({ key }) => !policy.people.banned.has(key))
  const banned = sets.filter(({ key }) => policy.people.banned.has(key))
  return [harmless, ...banned.map((set) => [...harmless, set])].map((held) => someoneIn(policy, held))
}

/** The policy's scopes as this issuer spells them. */
export const asIssued = (issuer: IssuerConfig | undefined, scopes: readonly string[]) =>
  scopes.map((scope) => (issuer?.scopePrefix ?? '') + scope)

function grantsOnRequest(issuer: IssuerConfig): boolean {
  const claims = profileOf(issuer).scopes(issuer)
  return claims.length > 0 && claims.every((claim) => REQUESTED_CLAIMS.includes(claim))
}

/** Clients discard a whole document that lists something other than a URL. */
function urlsOf(config: IssuerConfig | undefined): string[] {
  if (!config || !/^https?:\/\//.test(config.issuer)) return []
  const { issuer, tenants } = config
  return tenants.length > 0 ? tenants.map((tenant) => issuer.replace(TENANT_PLACEHOLDER, tenant)) : [issuer]
}
