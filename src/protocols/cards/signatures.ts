import { createLocalJWKSet, FlattenedSign, flattenedVerify, type JSONWebKeySet, type JWSHeaderParameters } from 'jose'
import { LRUCache } from 'lru-cache'
import type { KeySet } from '../../chain/key-set.js'
import { arrayOr, isObject, type JsonObject } from '../../core/json.js'
import { sha256 } from '../../core/text.js'
import { payloadsOf } from './payloads.js'

const MAX_SIGNATURES = 8

export interface SignedCard {
  readonly card: JsonObject
  /** Weak, because replicas sign the same card differently. */
  readonly etag: string
}

export class CardSigner {
  readonly #signed = new LRUCache<string, JsonObject[]>({ max: 10_000 })

  constructor(private readonly jwksUrl: string) {}

  async sign(unsigned: JsonObject, keys: KeySet): Promise<SignedCard> {
    const { kid, privateKey } = keys.active(Date.now())
    const text = JSON.stringify(unsigned)
    const digest = sha256(kid + text)
    let signatures = this.#signed.get(digest)
    if (!signatures) {
      signatures = await Promise.all(
        payloadsOf(JSON.parse(text)).map(async (payload) => {
          const jws = await new FlattenedSign(Buffer.from(payload))
            .setProtectedHeader({ alg: 'ES256', typ: 'JOSE', kid, jku: this.jwksUrl })
            .sign(privateKey)
          return { protected: jws.protected, signature: jws.signature }
        }),
      )
      this.#signed.set(digest, signatures)
    }
    return { card: { ...unsigned, signatures }, etag: `W/"${digest.slice(0, 22)}"` }
  }
}

/** Throws unless one of the pinned keys signed the card. A `jku` in it is never followed. */
export async function verifyCard(card: JsonObject, pinned: JSONWebKeySet): Promise<void> {
  const signatures = arrayOr(card.signatures).filter(isObject).slice(0, MAX_SIGNATURES)
  if (signatures.length === 0) throw new Error('the card is not signed, and cardKeys requires that')
  const attempts = payloadsOf(card, { plain: true }).flatMap((form) => {
    const payload = Buffer.from(form).toString('base64url')
    return signatures.flatMap((entry) => {
      const jws = { payload, protected: String(entry.protected), signature: String(entry.signature) }
      // Key by key, so that a pinned key needs no id.
      return pinned.keys.map(({ kid: _, ...key }) =>
        flattenedVerify(jws, ({ alg }: JWSHeaderParameters = {}) => createLocalJWKSet({ keys: [key] })({ alg })),
      )
    })
  })
  await Promise.any(attempts).catch(() => {
    throw new Error('no signature on the card verifies against cardKeys')
  })
}
