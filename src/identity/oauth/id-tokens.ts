// An ID token tells a client who signed in. It grants nothing, though the same keys sign it.
import { type JsonObject, textOr } from '../../core/json.js'
import type { Holder } from './holders.js'

const HASHES = ['at_hash', 'c_hash', 's_hash']

/** A mark that only ID tokens have. */
export function idTokenMark(claims: JsonObject): string | undefined {
  if (claims.token_use === 'id') return 'its token_use is id'
  if (claims.typ === 'ID') return 'its typ is ID'
  if (textOr(claims.jti)?.startsWith('ID.')) return 'its jti starts with ID.'
  const hash = HASHES.find((name) => claims[name] !== undefined)
  return hash && `it has ${hash}`
}

/** An ID token need have no mark. Then it is known by being addressed to its client, and by granting no scope. */
export function idTokenShape(
  claims: JsonObject,
  client: string | undefined,
  holder: Holder | undefined,
): string | undefined {
  const { typ, token_use, scope, scp, nonce, aud, client_id } = claims
  const saysAccess = typ === 'Bearer' || typ === 'DPoP' || token_use === 'access'
  if (saysAccess || scope !== undefined || scp !== undefined || holder?.kind === 'machine') return undefined
  if (nonce !== undefined) return 'it has a nonce and no scope'
  // Some issuers address a machine's access token to the machine too. Those name it in client_id, not only in azp.
  const isForClient = client !== undefined && [aud].flat().includes(client) && (holder || client_id === undefined)
  return isForClient ? 'its audience is its own client and it has no scope' : undefined
}
