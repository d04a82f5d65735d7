import { decodeJwt } from 'jose'

const MAX_CLAIM_LENGTH = 128

const shown = (claim: unknown) =>
  typeof claim === 'string' && claim !== '' ? claim.slice(0, MAX_CLAIM_LENGTH).replace(/\p{C}/gu, '\uFFFD') : undefined

/** A token's client and subject, as a record's `unverified` may hold them. */
export const cutClaims = (client: unknown, subject: unknown) => ({ client: shown(client), subject: shown(subject) })

/** Whose a JWT says it is. Nothing is verified, so this is for the audit log alone. */
export function claimedBy(token: string) {
  try {
    const { client_id, azp, cid, appid, sub } = decodeJwt(token)
    const claimed = cutClaims(client_id ?? azp ?? cid ?? appid, sub)
    return claimed.client || claimed.subject ? claimed : undefined
  } catch {
    return undefined
  }
}
