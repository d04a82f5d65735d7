import { hash, randomBytes } from 'node:crypto'
import { isObject } from './json.js'
import type { Refusal } from './refusal.js'

/** What a request has proved. Only the identity checks make these; the policy says whose they are. */
export interface Credentials {
  /** From a certificate, a mesh header or a JWT-SVID. */
  readonly workloads: readonly Workload[]
  readonly token?: AccessToken | undefined
  /** The token was issued to `approvals.client`, and so stands for no agent. */
  readonly isApprovers?: boolean | undefined
  /** Unlike the others, these are good only if the policy lists them. */
  readonly secrets: readonly Secret[]
  /** Why an identity that was expected is not here, for the audit log. */
  readonly absence?: string | undefined
}

export interface Proof {
  /** False once the credential has expired or its trust has been withdrawn. */
  holds(now: number): boolean
  /** Why it no longer holds. */
  lapse?(now: number): Refusal
}

export interface Workload extends Proof {
  readonly spiffeId: string
  /** The SHA-256 of its certificate, as RFC 8705 writes it. */
  readonly thumbprint?: string | undefined
}

export interface AccessToken extends Proof {
  /** The issuer's name in gateway.yaml. */
  readonly issuer: string
  /** The issuer's URL, which outlives a renamed entry. */
  readonly issuerUrl: string
  /** Anyone can make a client at its issuer, as at Google. */
  readonly sharedIssuer?: boolean | undefined
  readonly client: string
  readonly subject: string
  /** Whose it shows itself to be. Some issuers' tokens show neither. */
  readonly kind?: 'person' | 'machine' | undefined
  /** What shows its kind, to follow "because". */
  readonly sign?: string | undefined
  /** Its kind is only the likelier one. */
  readonly presumed?: boolean | undefined
  /** The identifier of the person whom it could stand for. */
  readonly person?: string | undefined
  /** Claims that the issuer says it has left out, as Entra does with too many groups. */
  readonly withheld?: readonly string[] | undefined
  readonly scopes: readonly string[]
  /** How many `act` claims are nested in it. */
  readonly actors: number
  /** When its audience is not the whole gateway: the MCP servers, by URI, at which it counts. */
  readonly onlyFor?: readonly string[] | undefined
  /** Thumbprints of the certificate and the DPoP key that must come with it. */
  readonly boundTo: { readonly certificate?: string | undefined; readonly key?: string | undefined }
  readonly claims: Readonly<Record<string, unknown>>
  /** Asks its issuer again, if the last answer is too old for a new call. Resolves to why it is no good. */
  recheck?(): Promise<Refusal | undefined> | undefined
}

/** An API key, or with a `user` a Basic password. */
export interface Secret {
  readonly user?: string
  readonly digest: string
}

/** Lets secret scanners, and the gateway, recognise a secret that is in the wrong place. */
export const SECRET_PREFIX = 'hopward_'

export const newSecret = () => SECRET_PREFIX + randomBytes(32).toString('base64url')

/** A fast hash is enough, because `hopward secret` makes secrets of 256 random bits. */
export const digestSecret = (secret: string | Buffer) => `sha256:${hash('sha256', secret)}`

/** The claim at a dotted path, whose keys may hold dots themselves, as `kubernetes.io.namespace` does. */
export function claimAt(claims: unknown, path: string): unknown {
  if (!isObject(claims)) return undefined
  if (Object.hasOwn(claims, path)) return claims[path]
  for (let dot = path.indexOf('.'); dot !== -1; dot = path.indexOf('.', dot + 1)) {
    const key = path.slice(0, dot)
    if (Object.hasOwn(claims, key)) return claimAt(claims[key], path.slice(dot + 1))
  }
  return undefined
}

/** A list matches if it holds the value. */
export function hasClaim(claims: unknown, path: string, wanted: unknown): boolean {
  const found = claimAt(claims, path)
  return Array.isArray(found) ? found.includes(wanted) : found === wanted
}
