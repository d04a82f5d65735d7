// Verifies the `Hopward-Identity` header.
import { createLocalJWKSet, createRemoteJWKSet, customFetch, errors, type JSONWebKeySet, jwtVerify } from 'jose'

const TYPE = 'hopward-identity+jwt'
const CLOCK_TOLERANCE_SECONDS = 5
// How soon an unknown key id may cause another read of the keys; short, so that a rotation is picked up at once.
const KEY_COOLDOWN_MS = 1000

/** Only the two together name one person. */
export interface Person {
  /** The URL of their issuer. */
  iss: string
  /** Their identifier there. */
  sub: string
}

export interface Identity {
  /** The direct caller: `tenant/agent`. */
  caller: string
  /** The tenant of the chain's first caller: whose work this is. */
  tenant: string
  /** Every caller, first to last. */
  chain: string[]
  /** The skills that the gateway allowed. Run no other. */
  skills: string[]
  /** The person who started the chain, if one did. */
  person?: Person
  /** With a `person`, the policy's sets of people that they are known to be in. */
  people?: string[]
}

/** The request cannot be shown to come from the gateway. Refuse it. */
export class IdentityError extends Error {
  override name = 'IdentityError'
}

interface VerifierOptions {
  publicUrl: string
  agent: string
  jwks: JSONWebKeySet | undefined
  fetch: typeof fetch
}

export function identityVerifier(options: VerifierOptions): (token: string | undefined) => Promise<Identity> {
  const base = options.publicUrl.replace(/\/$/, '')
  const keys = options.jwks
    ? createLocalJWKSet(options.jwks)
    : createRemoteJWKSet(new URL(`${base}/.well-known/jwks.json`), {
        [customFetch]: options.fetch,
        cooldownDuration: KEY_COOLDOWN_MS,
      })

  return async (token) => {
    if (!token) throw new IdentityError('The request has no Hopward-Identity header')
    const { payload } = await jwtVerify(token, keys, {
      algorithms: ['ES256'],
      typ: TYPE,
      issuer: [base, `${base}/`],
      audience: options.agent,
      requiredClaims: ['iat', 'exp'],
      clockTolerance: CLOCK_TOLERANCE_SECONDS,
    }).catch((cause: Error) => {
      throw new IdentityError(`Hopward-Identity could not be verified: ${explain(cause)}`, { cause })
    })
    const { sub: caller, tenant, chain, skills, person, people } = payload
    if (typeof caller !== 'string' || typeof tenant !== 'string' || !isNames(chain) || !isNames(skills)) {
      throw new IdentityError('Hopward-Identity must hold sub, tenant, chain and skills')
    }
    if (person === undefined) return { caller, tenant, chain, skills }
    const { iss, sub } = (person ?? {}) as Partial<Record<keyof Person, unknown>>
    if (typeof iss !== 'string' || typeof sub !== 'string' || !isNames(people)) {
      throw new IdentityError('The person in Hopward-Identity must have iss and sub, and come with people')
    }
    return { caller, tenant, chain, skills, person: { iss, sub }, people }
  }
}

const isNames = (value: unknown): value is string[] =>
  Array.isArray(value) && value.every((item) => typeof item === 'string')

/** Fetch says only "fetch failed"; the reason, such as an unknown CA, is its cause. */
function explain(error: Error): string {
  if (error instanceof errors.JWTClaimValidationFailed && (error.claim === 'aud' || error.claim === 'iss')) {
    const option = error.claim === 'aud' ? 'agent' : 'publicUrl'
    return `${error.message}: it is ${JSON.stringify(error.payload[error.claim])}, and the ${option} option differs`
  }
  return error.cause instanceof Error ? `${error.message} (${error.cause.message})` : error.message
}
