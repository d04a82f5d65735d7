import type { Socket } from 'node:net'
import { TLSSocket } from 'node:tls'
import { entriesFor } from '../config/issuer-urls.js'
import { type Config, hasBundle } from '../config/schema.js'
import { type AccessToken, type Credentials, digestSecret, type Secret, type Workload } from '../core/credentials.js'
import type { Current } from '../core/files/reloading.js'
import { Refusal, type RefusalFields } from '../core/refusal.js'
import { quote } from '../core/text.js'
import type { BearerTokens } from './bearer-tokens.js'
import { claimedBy } from './claimed.js'
import { Mesh, type MeshIdentity } from './mesh/mesh.js'
import { checkProof, type UseOnce } from './oauth/dpop.js'
import { invalidToken, oneSpelling } from './oauth/token-claims.js'
import type { Presentation } from './presentation.js'
import { type PeerCertificate, tlsPeer } from './spiffe/tls-peer.js'
import type { TrustBundles } from './spiffe/trust-bundle.js'

const AUTHORIZATION = /^(bearer|dpop|basic) +(\S+)$/i

/** Connections outlast a reload, and an authenticator does not. */
const peers = new WeakMap<Socket, PeerCertificate | null>()

/** Checks whatever a request presents. One bad credential is final: there is no falling back to the others. */
export class Authenticator {
  readonly #mesh: Mesh | undefined

  constructor(
    private readonly config: Config,
    private readonly bundles: Current<TrustBundles>,
    readonly tokens: BearerTokens,
    private readonly useOnce: UseOnce,
  ) {
    this.#mesh = config.mesh && new Mesh(config.mesh, bundles, (domain) => hasBundle(config, domain))
  }

  /** `resource` is the MCP server that the request is for, if any. */
  async authenticate(request: Presentation, resource: URL | undefined, now: number): Promise<Credentials | Refusal> {
    const peer = this.#peer(request, now)
    if (typeof peer === 'string') return new Refusal('unauthenticated', { detail: peer })
    const workloads = peer && 'spiffeId' in peer ? [peer] : []
    const absence = peer && 'absence' in peer ? peer.absence : undefined
    const apiKey = request.header('x-api-key')
    const secrets: Secret[] = apiKey === undefined ? [] : [{ digest: digestSecret(apiKey) }]

    const authorization = request.header('authorization')
    if (authorization === undefined) return { workloads, secrets, absence }
    const [, written, text] = AUTHORIZATION.exec(authorization) ?? []
    const scheme = written?.toLowerCase()
    if (!text) return invalidToken('the Authorization header is not Bearer, DPoP or Basic with one value')
    if (scheme === 'basic') return { workloads, secrets: [...secrets, basicSecret(text)], absence }

    const token = await this.tokens.verify(text, now, request, workloads[0]?.spiffeId)
    if (token instanceof Refusal) return token
    const keyThumbprint = 'spiffeId' in token ? undefined : token.boundTo.key
    if ((scheme === 'dpop') !== (keyThumbprint !== undefined)) {
      return invalidToken(
        `the token is ${keyThumbprint ? 'bound to a key: send it as DPoP' : 'not bound to a key: send it as Bearer'}`,
      )
    }
    if ('spiffeId' in token) return { workloads: [...workloads, token], secrets, absence }

    const misuse = wrongResource(token, resource) ?? wrongCertificate(token, workloads[0])
    if (misuse) return misuse
    if (keyThumbprint !== undefined) {
      const url = this.config.publicUrl + request.path
      const proof = { proof: request.header('dpop'), method: request.method, url, token: text, keyThumbprint }
      const refusal = await checkProof(proof, this.useOnce, now)
      if (refusal) return refusal
    }
    return { workloads, token, secrets, absence, isApprovers: this.#isApprovers(token) }
  }

  /** Whatever names a caller who could not be identified, for the audit log. */
  describe(request: Presentation, now: number): Pick<RefusalFields, 'spiffeId' | 'unverified'> {
    const peer = this.#peer(request, now)
    const [, scheme = '', token] = AUTHORIZATION.exec(request.header('authorization') ?? '') ?? []
    return {
      spiffeId: typeof peer === 'object' && 'spiffeId' in peer ? peer.spiffeId : undefined,
      unverified: token && scheme.toLowerCase() !== 'basic' ? claimedBy(token) : undefined,
    }
  }

  #peer(request: Presentation, now: number): MeshIdentity | undefined {
    return this.#mesh ? this.#mesh.identity(request, now) : this.#tlsIdentity(request, now)
  }

  /** Under any entry for the approvers' provider. */
  #isApprovers({ client, issuerUrl }: AccessToken): boolean {
    const { approvals } = this.config
    return client === approvals?.client && entriesFor(this.config, issuerUrl).includes(approvals.issuer)
  }

  /** Credentials that `earlier` accepted, with their token verified again if its issuer has since been changed. */
  async recheck(
    credentials: Credentials,
    earlier: Authenticator,
    request: Presentation,
    resource: URL | undefined,
  ): Promise<Credentials | Refusal> {
    const { token: before } = credentials
    const issuerIn = ({ tokens }: Authenticator) => tokens.issuers.find(({ name }) => name === before?.issuer)
    if (!before) return credentials
    if (issuerIn(this) === issuerIn(earlier)) return { ...credentials, isApprovers: this.#isApprovers(before) }
    const [, , text = ''] = AUTHORIZATION.exec(request.header('authorization') ?? '') ?? []
    const token = await this.tokens.verify(text, Date.now(), request, credentials.workloads[0]?.spiffeId)
    if (token instanceof Refusal) return token
    if ('spiffeId' in token || token.issuerUrl !== before.issuerUrl || token.subject !== before.subject) {
      return invalidToken("the token is someone else's under the new configuration")
    }
    return wrongResource(token, resource) ?? { ...credentials, token, isApprovers: this.#isApprovers(token) }
  }

  /** Must first be called while the connection is open, since a closed one no longer shows its certificate. */
  readCertificate({ socket }: Presentation): PeerCertificate | null {
    let peer = peers.get(socket)
    if (peer === undefined) {
      peer = !this.#mesh && socket instanceof TLSSocket ? tlsPeer(socket, this.bundles) : null
      peers.set(socket, peer)
    }
    return peer
  }

  #tlsIdentity(request: Presentation, now: number): MeshIdentity | undefined {
    const workload = this.readCertificate(request)?.workload(now)
    // A client shows its new certificate only on a new connection, so none may idle past the old one's end.
    if (workload && (typeof workload === 'string' || workload.expiresAt - now < this.config.limits.idleTimeout)) {
      request.retireConnection()
    }
    return workload
  }
}

function basicSecret(encoded: string): Secret {
  const pair = Buffer.from(encoded, 'base64')
  const colon = pair.indexOf(':')
  // No listed user is blank, so a pair without one matches nobody, and never an API key.
  return { user: pair.toString('utf8', 0, Math.max(colon, 0)) || ' ', digest: digestSecret(pair.subarray(colon + 1)) }
}

function wrongResource({ onlyFor }: AccessToken, resource: URL | undefined): Refusal | undefined {
  if (!onlyFor) return undefined
  // A query may narrow what a server does, so a token that names one is held to it.
  const names = resource ? [resource.origin + resource.pathname, resource.href] : []
  if (names.some((name) => onlyFor.includes(oneSpelling(name)))) return undefined
  return invalidToken(`the audience is ${quote(onlyFor.join(' '))}, and this call is for something else`)
}

/** RFC 8705. */
export function wrongCertificate({ boundTo }: AccessToken, workload: Workload | undefined): Refusal | undefined {
  if (boundTo.certificate === undefined || boundTo.certificate === workload?.thumbprint) return undefined
  if (workload?.thumbprint)
    return invalidToken('the token is bound to another certificate: fetch a new token after each rotation')
  return invalidToken('the token is bound to a certificate, and none was presented or forwarded with its hash')
}
