// Which agents an access token could stand for, going by its client, its holder and its claims.
import { type AccessToken, hasClaim } from '../core/credentials.js'
import { quote } from '../core/text.js'
import type { Party, Policy } from './model.js'
import type { Identity } from './schema.js'

export const ANY_CLIENT = '*'

export const clientLabel = ({ issuer, client }: { issuer: string; client: string }) =>
  `client ${client} of issuer ${issuer}`

export const isForPeople = ({ identity }: Party) => identity.oauth?.forPeople === true

/** The clients that "*" never stands for, whether or not a token of theirs fits any agent. */
const isSpokenFor = (policy: Policy, token: AccessToken) =>
  token.sharedIssuer || policy.byCredential.has(clientLabel(token))

/** The key of the token's client in `byCredential`. */
export function listedAs(policy: Policy, token: AccessToken): string {
  const any = clientLabel({ issuer: token.issuer, client: ANY_CLIENT })
  return !isSpokenFor(policy, token) && policy.byCredential.has(any) ? any : clientLabel(token)
}

export function wrongClaim({ oauth }: Identity, claims: unknown): string | undefined {
  for (const [path, wanted] of Object.entries(oauth?.claims ?? {})) {
    if (!hasClaim(claims, path, wanted)) return path
  }
  return undefined
}

/** `listing` are all the agents with the token's client. */
export const agentsFor = (token: AccessToken, listing: readonly Party[]) =>
  listing.filter((agent) => takesHolder(agent, token, listing) && !wrongClaim(agent.identity, token.claims))

function takesHolder(agent: Party, token: AccessToken, listing: readonly Party[]): boolean {
  if (!isInDoubt(token)) return isForPeople(agent) ? token.person !== undefined : token.kind !== 'person'
  // The policy settles it, but another tenant's file has no say.
  const peers = listing.filter((other) => !other.confined || other.tenant === agent.tenant)
  const namesSubject = (one: Party) => !isForPeople(one) && one.identity.oauth?.claims.sub === token.subject
  if (isForPeople(agent)) return !peers.some(namesSubject)
  return namesSubject(agent) || (token.kind === undefined && !peers.some(isForPeople))
}

/** Its `sub` is not its client's id, and nothing else shows whether that is a person or the machine's own account. */
const isInDoubt = ({ kind, presumed, person }: AccessToken) => person !== undefined && (kind === undefined || presumed)

/** Why `agentsFor` gave none, and what to do about it. */
export function whyNoAgent(token: AccessToken, listing: readonly Party[]): string {
  const { kind, sign, person } = token
  const client = quote(clientLabel(token))
  const [first] = listing
  if (!first) {
    const remedy = kind === 'person' ? ', with forPeople: true' : ''
    return `no agent in the policy has ${client}: add it to an agent's identity${remedy}`
  }
  const fitting = listing.find((agent) => takesHolder(agent, token, listing))
  if (fitting)
    return `the token's claim ${wrongClaim(fitting.identity, token.claims)} is not the one that ${fitting.name} lists`
  if (kind !== 'person') {
    const what = sign ? `is a machine's, because ${sign}` : 'names no person in sub'
    return `the token ${what}, and ${first.name} has forPeople: give ${client} an agent without forPeople`
  }
  const what = `the token is a person's, because ${sign}`
  if (person === undefined && listing.some(isForPeople))
    return `${what}, but forPeople needs their identifier: have the issuer send sub, or with Entra ID oid`
  const orElse = token.presumed ? `, or list the machine's sub under the claims of ${first.name}` : ''
  return `${what}, and ${first.name} takes only its own: give ${client} an agent with forPeople: true${orElse}`
}
