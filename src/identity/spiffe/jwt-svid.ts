import { decodeJwt, decodeProtectedHeader } from 'jose'
import type { Workload } from '../../core/credentials.js'
import type { Current } from '../../core/files/reloading.js'
import { parseSpiffeId } from '../../core/spiffe-id.js'
import { quote } from '../../core/text.js'
import { ASYMMETRIC_ALGORITHMS, verifyWith } from '../signing-keys.js'
import type { TrustBundles } from './trust-bundle.js'

const ALGORITHMS = ASYMMETRIC_ALGORITHMS.filter((name) => !name.startsWith('Ed'))
const MAX_LIFETIME_MS = 24 * 3_600_000
const CLOCK_SKEW_SECONDS = 30

/** The workload, or why the token proves none. Keys come from the domain in `sub`, and from no other. */
export async function verifyJwtSvid(
  text: string,
  audiences: readonly string[],
  bundles: Current<TrustBundles>,
  now: number,
): Promise<Workload | string> {
  const { sub = '', aud = [], exp } = decodeJwt(text)
  const { typ = 'JWT' } = decodeProtectedHeader(text)
  const id = parseSpiffeId(sub)
  if (!id) return `${quote(sub)} is not a workload's SPIFFE ID`
  if (typ !== 'JWT' && typ !== 'JOSE') return `a JWT of type ${quote(String(typ))} is not a JWT-SVID`
  if (![aud].flat().some((audience) => audiences.includes(audience))) {
    return `the JWT-SVID's audience is ${quote([aud].flat().join(' '))}: fetch it for ${audiences[0]}`
  }
  const expiresAt = Number(exp) * 1000
  if (now >= expiresAt) return 'the JWT-SVID has expired'
  if (!(expiresAt - now <= MAX_LIFETIME_MS)) return 'a JWT-SVID must expire within 24 hours'

  const keys = () => bundles.current.get(id.trustDomain)?.jwtKeys ?? new Map()
  const signed = await verifyWith(keys(), text, { algorithms: ALGORITHMS, clockTolerance: CLOCK_SKEW_SECONDS })
  if (!signed) return `no JWT key in the bundle of ${id.trustDomain} signed the JWT-SVID`
  if (signed.claims.cnf !== undefined) return 'the JWT-SVID has a cnf claim, which is not checked for SVIDs'
  return { spiffeId: id.id, holds: (later) => later < expiresAt && keys().has(signed.key.fingerprint) }
}
