import { aliasesOf } from '../../config/issuer-urls.js'
import { loadConfig } from '../../config/load.js'
import { type Config, hasBundle } from '../../config/schema.js'
import { type AccessToken, type Credentials, claimAt, type Workload } from '../../core/credentials.js'
import { Refusal } from '../../core/refusal.js'
import { sha256 } from '../../core/text.js'
import { wrongCertificate } from '../../identity/authenticator.js'
import type { BearerTokens } from '../../identity/bearer-tokens.js'
import { Mesh } from '../../identity/mesh/mesh.js'
import { openIdentity } from '../../identity/open.js'
import { parsePemCertificates } from '../../identity/spiffe/certificate.js'
import { verifySvid } from '../../identity/spiffe/svid.js'
import type { Trust } from '../../identity/spiffe/trust.js'
import { compileOrThrow } from '../../policy/compile.js'
import { type Caller, identify } from '../../policy/identify.js'
import type { Party, Policy } from '../../policy/model.js'
import { isIn, personOf, setsOf } from '../../policy/people.js'
import { readPolicyFiles } from '../../policy/read.js'

const CLIENT_AUTH = '1.3.6.1.5.5.7.3.2'

/** Whose the token is. It is told of any token that is valid, even if no agent takes it. */
interface Holder {
  kind?: 'person' | 'machine' | 'unknown'
  because?: string
  person?: { iss: string; sub: string }
  people?: string[]
  /** Sets that turn on a claim that the issuer left out, or that hold them by another entry for it. */
  unknownPeople?: string[]
  /** What the token holds in each claim that its issuer's sets read, or null. It shows why a set did not match. */
  claims?: Record<string, unknown>
}

export type Whoami = Holder &
  ({ agent: string; scopes: readonly string[]; notes: string[] } | { reason: string; cause: string | undefined })

/** Runs the gateway's own checks on credentials that are not on a connection. */
export async function whoami(configFile: string, token: string | undefined, pem: string | undefined): Promise<Whoami> {
  const config = await loadConfig(configFile)
  const lifetime = new AbortController()
  const watcher = { signal: lifetime.signal, report() {} }
  try {
    const policy = compileOrThrow(await readPolicyFiles(config.policies))
    const { trust, tokens } = await openIdentity(config, watcher, () => {})
    const credentials = await check(tokens, token, pem === undefined ? undefined : certificate(config, trust, pem))
    if (credentials instanceof Refusal) return refused(credentials)
    const caller = identify(policy, credentials)
    if (caller instanceof Refusal) return { ...refused(caller), ...holderOf(config, policy, credentials.token) }

    const notes = [
      token && !caller.token && caller.agent.identity.spiffe && pem && 'the token lends this agent no scopes',
      caller.token?.boundTo.key && 'the token is bound to a key, so each call needs a DPoP proof',
      caller.token?.onlyFor && `the token works only at ${caller.token.onlyFor.join(', ')}`,
      !caller.agent.startsChains && 'it may call only while it serves a call, with the ticket',
      ...holdings(caller.agent),
    ].filter((note): note is string => typeof note === 'string' && note !== '')
    const holder = holderOf(config, policy, credentials.token, caller)
    return { agent: caller.agent.name, scopes: caller.token?.scopes ?? caller.agent.scopes, notes, ...holder }
  } finally {
    lifetime.abort()
  }
}

const refused = ({ reason, fields }: Refusal) => ({ reason, cause: fields.detail })

function kindOf({ kind, sign, presumed }: AccessToken, caller: Caller | undefined): Holder {
  if (presumed && caller?.token && !caller.person) return { kind: 'machine', because: 'its agent lists its sub' }
  if (kind) return { kind, because: sign }
  if (caller?.person) return { kind: 'person', because: 'its sub is not its client, and its agent has forPeople' }
  return { kind: 'unknown', because: 'it has no sign of a person or of a machine' }
}

function holderOf(config: Config, policy: Policy, token: AccessToken | undefined, caller?: Caller): Holder {
  if (!token) return {}
  const kind = kindOf(token, caller)
  const sub = token.person
  if (kind.kind !== 'person' || sub === undefined) return kind
  const person = personOf(token, sub, policy, undefined, aliasesOf(config, token))
  const unknown = [...policy.people.sets.values()].filter((set) => isIn(policy.people, person, set) === undefined)
  const paths = [...policy.people.sets.values()].flatMap(({ issuer, claims = [] }) =>
    issuer === token.issuer ? claims.map(([path]) => path) : [],
  )
  return {
    ...kind,
    person: { iss: token.issuerUrl, sub },
    people: setsOf(policy, person).map(({ name }) => name),
    unknownPeople: unknown.map(({ name }) => name).sort(),
    claims: Object.fromEntries(paths.map((path) => [path, claimAt(token.claims, path) ?? null])),
  }
}

function holdings({ confined, tenant, identity, scopes, webhooks, entitlements }: Party): string[] {
  const own = [scopes.length > 0 && 'scopes', webhooks.length > 0 && 'webhooks'].filter(Boolean).join(' and ')
  const granted = entitlements.flatMap((one) => {
    const held = [...(identity.oauth ? [] : one.scopes), ...one.webhooks]
    return held.length > 0 ? [`${one.id} gives it ${held.join(' ')} at ${one.to.join(', ')}`] : []
  })
  return confined && own ? [`its own ${own} count only in tenant ${tenant}`, ...granted] : granted
}

function certificate(config: Config, trust: Trust, pem: string): Workload | string {
  const chain = parsePemCertificates(pem)
  const [leaf] = chain
  if (!leaf) throw new Error('the --cert file holds no PEM certificate')
  if (config.mesh) {
    const identity = new Mesh(config.mesh, trust.bundles, (domain) => hasBundle(config, domain)).accept({ chain })(
      Date.now(),
    )
    return typeof identity !== 'string' && 'absence' in identity ? identity.absence : identity
  }
  const svid = verifySvid(chain, trust.bundles.current, Date.now())
  if (typeof svid === 'string') return svid
  // Despite its name, this lists the extended usages.
  if (leaf.keyUsage && !leaf.keyUsage.includes(CLIENT_AUTH)) return 'the TLS handshake found INVALID_PURPOSE'
  return { spiffeId: svid.spiffeId, thumbprint: sha256(leaf.raw), holds: () => true }
}

async function check(
  tokens: BearerTokens,
  text: string | undefined,
  peer: Workload | string | undefined,
): Promise<Credentials | Refusal> {
  if (typeof peer === 'string') return new Refusal('unauthenticated', { detail: peer })
  const workloads = peer ? [peer] : []
  const token = text === undefined ? undefined : await tokens.verify(text, Date.now())
  if (token instanceof Refusal) return token
  if (token && 'spiffeId' in token) return { workloads: [...workloads, token], secrets: [] }
  return (token && wrongCertificate(token, peer)) ?? { workloads, token, secrets: [] }
}
