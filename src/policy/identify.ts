import type { AccessToken, Credentials, Proof } from '../core/credentials.js'
import { Refusal } from '../core/refusal.js'
import { quote } from '../core/text.js'
import type { Party, Policy } from './model.js'
import type { Identity } from './schema.js'

export interface Caller {
  readonly agent: Party
  /** Only a token that is part of the agent's identity: any other lends it no scopes. */
  readonly token: AccessToken | undefined
  readonly proofs: readonly Proof[]
}

const spiffeKey = (id: string) => `SPIFFE ID ${id}`
const oauthKey = ({ issuer, client }: { issuer: string; client: string }) => `client ${client} of issuer ${issuer}`

/** One key for each credential that an identity lists. They read well, since refusals quote them. */
export function credentialKeys({ spiffe, oauth }: Identity): string[] {
  return [spiffe && spiffeKey(spiffe), oauth && oauthKey(oauth)].filter((key) => typeof key === 'string')
}

/** Whether whoever proves `stronger` has also proved `weaker`. */
export function isImpliedBy(weaker: Identity, stronger: Identity): boolean {
  const keys = credentialKeys(stronger)
  return credentialKeys(weaker).every((key) => keys.includes(key)) && claimsHold(weaker, stronger.oauth?.claims ?? {})
}

function claimsHold({ oauth }: Identity, claims: Readonly<Record<string, unknown>>): boolean {
  return Object.entries(oauth?.claims ?? {}).every(([name, wanted]) => {
    const found = claims[name]
    return Array.isArray(found) ? found.includes(wanted) : found === wanted
  })
}

/** The one agent that the credentials prove. */
export function identify(policy: Policy, { workload, token }: Credentials): Caller | Refusal {
  const presented: { key: string; proof: Proof }[] = []
  if (workload) presented.push({ key: spiffeKey(workload.spiffeId), proof: workload })
  if (token) presented.push({ key: oauthKey(token), proof: token })
  if (presented.length === 0) return new Refusal('unauthenticated', { detail: 'no credential was presented' })

  const recognised = presented
    .map(({ key, proof }) => {
      const listed = policy.byCredential.get(key) ?? []
      const agents = proof === token ? listed.filter(({ identity }) => claimsHold(identity, token.claims)) : listed
      return { key, proof, agents }
    })
    .filter(({ agents }) => agents.length > 0)
  if (recognised.length === 0) {
    const causes = presented.map(({ key }) =>
      policy.byCredential.has(key)
        ? `the token of ${quote(key)} lacks the claims that the policy lists`
        : `no agent in the policy has ${quote(key)}`,
    )
    return new Refusal('unknown_caller', { detail: causes.join('; ') })
  }

  const candidates = recognised
    .map(({ agents }) => agents)
    .reduce((common, agents) => common.filter((agent) => agents.includes(agent)))
  const proved = candidates.filter(({ identity }) => credentialKeys(identity).length === recognised.length)
  const [agent] = proved
  if (agent && proved.length === 1) {
    return { agent, token: agent.identity.oauth && token, proofs: recognised.map(({ proof }) => proof) }
  }

  const [candidate] = candidates
  if (candidate && !agent) {
    const missing = credentialKeys(candidate.identity).filter((key) => !recognised.some((one) => one.key === key))
    return new Refusal('unauthenticated', { detail: `${candidate.name} must also present ${missing.join(' and ')}` })
  }
  const owners = recognised.map(({ key, agents }) => `${key} is ${agents.map(({ name }) => name).join(' or ')}`)
  return new Refusal('unknown_caller', { detail: `the credentials point to two agents: ${owners.join('; ')}` })
}
