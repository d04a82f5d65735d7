import { createLocalJWKSet, errors, type JWK, type JWTPayload, type JWTVerifyOptions, jwtVerify } from 'jose'
import type { SourceFile } from '../core/files/yaml-file.js'
import { isObject } from '../core/json.js'
import { errorMessage } from '../core/text.js'

export const ASYMMETRIC_ALGORITHMS = ['RS', 'PS', 'ES']
  .flatMap((family) => [256, 384, 512].map((bits) => `${family}${bits}`))
  .concat('EdDSA', 'Ed25519')

export interface SigningKey {
  readonly jwk: JWK
  /** The same across fetches, and different when a key id is reused for another key. */
  readonly fingerprint: string
  readonly resolve: ReturnType<typeof createLocalJWKSet>
}

/** Public keys by fingerprint. */
export type SigningKeys = ReadonlyMap<string, SigningKey>

export function parseJwks(jwks: unknown): SigningKeys {
  if (!isObject(jwks) || !Array.isArray(jwks.keys)) throw new Error('expected a JWK Set: an object with "keys"')
  const keys = jwks.keys.filter(isObject).map((jwk: JWK): [string, SigningKey] => {
    const fingerprint = [jwk.kid, jwk.n, jwk.x, jwk.y].join(' ')
    return [fingerprint, { jwk, fingerprint, resolve: createLocalJWKSet({ keys: [jwk] }) }]
  })
  return new Map(keys)
}

export function parseJwksFile({ name, bytes }: SourceFile): SigningKeys {
  try {
    return parseJwks(JSON.parse(new TextDecoder().decode(bytes)))
  } catch (error) {
    throw new Error(`${name} is not a JWK Set in JSON: ${errorMessage(error)}`)
  }
}

/** Undefined when none of the keys made the signature; throws when one did and a claim is wrong. */
export async function verifyWith(
  keys: SigningKeys,
  token: string,
  options: JWTVerifyOptions,
): Promise<{ claims: JWTPayload; key: SigningKey } | undefined> {
  for (const key of keys.values()) {
    try {
      return { claims: (await jwtVerify(token, key.resolve, options)).payload, key }
    } catch (error) {
      if (!(error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWSSignatureVerificationFailed)) {
        throw error
      }
    }
  }
  return undefined
}
