import { calculateJwkThumbprint, EmbeddedJWK, jwtVerify } from 'jose'
import { Refusal } from '../../core/refusal.js'
import { errorMessage, quote, sha256 } from '../../core/text.js'
import { ASYMMETRIC_ALGORITHMS } from '../signing-keys.js'

const WINDOW_MS = 60_000

/** Resolves to true the first time that it is given this name and expiry, across replicas and restarts. */
export type UseOnce = (name: string, expiresAt: number) => Promise<boolean>

export interface ProofRequest {
  readonly proof: string | undefined
  readonly method: string
  /** Built from the configured public URL, never from the Host header. */
  readonly url: string
  readonly token: string
  readonly keyThumbprint: string
}

const invalidProof = (detail: string) =>
  new Refusal('unauthenticated', { challenge: 'invalid_dpop_proof', detail: `the DPoP proof ${detail}` })

/** RFC 9449, section 4.3. */
export async function checkProof(request: ProofRequest, useOnce: UseOnce, now: number): Promise<Refusal | undefined> {
  if (!request.proof) return invalidProof('is missing')
  const options = { typ: 'dpop+jwt', algorithms: ASYMMETRIC_ALGORITHMS }
  const verified = await jwtVerify(request.proof, EmbeddedJWK, options).catch(errorMessage)
  if (typeof verified === 'string') return invalidProof(`cannot be verified: ${verified}`)
  const { htm, htu, ath, jti, iat = Number.NaN } = verified.payload

  if ((await calculateJwkThumbprint(verified.protectedHeader.jwk ?? {})) !== request.keyThumbprint) {
    return invalidProof('is signed by another key than the token is bound to')
  }
  if (htm !== request.method) return invalidProof(`is for the method ${quote(String(htm))}`)
  const target = typeof htu === 'string' && URL.canParse(htu) ? new URL(htu) : undefined
  if (!target || target.origin + target.pathname !== request.url) {
    return invalidProof(`is for ${quote(String(htu).split('?', 1)[0] ?? '')}, not ${request.url}`)
  }
  if (ath !== sha256(request.token)) return invalidProof('is for another token')
  if (!(Math.abs(now - iat * 1000) <= WINDOW_MS)) return invalidProof('is not recent: check the clocks')
  if (typeof jti !== 'string' || jti === '') return invalidProof('has no jti')
  // A proof is acceptable for two windows, so any second use shares one of these two periods with the first.
  const name = `dpop ${sha256(`${request.keyThumbprint} ${jti}`)}`
  const period = Math.floor(now / (2 * WINDOW_MS))
  const isFresh = (ahead: number) => useOnce(name, (period + ahead) * 2 * WINDOW_MS)
  // One after the other, or two simultaneous uses could each take one period and both be refused.
  return (await isFresh(1)) && (await isFresh(2)) ? undefined : invalidProof('has been used before')
}
