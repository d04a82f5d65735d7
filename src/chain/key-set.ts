import {
  createCipheriv,
  createDecipheriv,
  createHmac,
  createPrivateKey,
  createSecretKey,
  type KeyObject,
  randomBytes,
} from 'node:crypto'
import type { JWK } from 'jose'
import { LRUCache } from 'lru-cache'
import type { StoredKey } from './key-file.js'

const SALT_BYTES = 16
const NONCE_BYTES = 12
const TAG_BYTES = 16
const CIPHER = 'aes-256-gcm'

class Key {
  readonly kid: string
  readonly activeFrom: number
  readonly privateKey: KeyObject
  readonly publicJwk: JWK
  readonly #secret: Buffer
  // Random nonces would wear a shared AES-GCM key out within days, so each process derives its own and counts.
  readonly #salt = randomBytes(SALT_BYTES)
  readonly #ownKey: KeyObject
  readonly #nonce = Buffer.alloc(NONCE_BYTES)
  #sealed = 0
  /** By salt, the keys that have opened something. There is one for each process of the deployment. */
  readonly #openers = new LRUCache<string, KeyObject>({ max: 1000 })

  constructor({ kid, activeFrom, signing, secret }: StoredKey) {
    const { d: _, ...publicPart } = signing
    this.kid = kid
    this.activeFrom = Date.parse(activeFrom)
    this.privateKey = createPrivateKey({ key: signing, format: 'jwk' })
    this.publicJwk = { ...publicPart, kid, alg: 'ES256', use: 'sig' }
    this.#secret = Buffer.from(secret, 'base64url')
    this.#ownKey = createSecretKey(this.#derive(this.#salt))
  }

  seal(binding: string, plain: string): Buffer {
    const nonce = this.#nonce
    nonce.writeUIntBE(this.#sealed++, 0, 6)
    const cipher = createCipheriv(CIPHER, this.#ownKey, nonce).setAAD(Buffer.from(binding))
    return Buffer.concat([this.#salt, nonce, cipher.update(plain, 'utf8'), cipher.final(), cipher.getAuthTag()])
  }

  /** Throws unless `sealed` is authentic and has this binding. */
  open(binding: string, sealed: Buffer): string {
    const start = SALT_BYTES + NONCE_BYTES
    const salt = sealed.toString('latin1', 0, SALT_BYTES)
    const known = this.#openers.get(salt)
    const key = known ?? createSecretKey(this.#derive(sealed.subarray(0, SALT_BYTES)))
    const decipher = createDecipheriv(CIPHER, key, sealed.subarray(SALT_BYTES, start), { authTagLength: TAG_BYTES })
    decipher.setAAD(Buffer.from(binding)).setAuthTag(sealed.subarray(-TAG_BYTES))
    const plain = decipher.update(sealed.subarray(start, -TAG_BYTES))
    decipher.final()
    if (!known) this.#openers.set(salt, key)
    return plain.toString()
  }

  /** The label is longer than a salt, so no digest is ever a sealing key. */
  digest(text: string): string {
    return this.#derive(Buffer.from(`hopward keyed digest ${text}`)).toString('base64url')
  }

  /** A text input as it is audited. It differs from chain to chain, so a caller cannot find it by sending guesses. */
  hideText(chain: string, digest: string): string {
    return `hmac:${this.kid}:${this.digest(`input ${chain} ${digest}`).slice(0, 22)}`
  }

  #derive(salt: Buffer): Buffer {
    return createHmac('sha256', this.#secret).update(salt).digest()
  }
}

/** The gateway's own keys, which sign identities and cards and seal tickets and page tokens. */
export class KeySet {
  readonly jwks: { keys: JWK[] }
  readonly #newestFirst: Key[]

  constructor(stored: readonly StoredKey[]) {
    this.#newestFirst = stored.map((key) => new Key(key)).sort((a, b) => b.activeFrom - a.activeFrom)
    this.jwks = { keys: this.#newestFirst.map((key) => key.publicJwk) }
  }

  active(now: number): Key {
    const key = this.#newestFirst.find(({ activeFrom }) => activeFrom <= now) ?? this.#newestFirst.at(-1)
    if (!key) throw new Error('the key set is empty')
    return key
  }

  named(kid: string | undefined): Key | undefined {
    return this.#newestFirst.find((key) => key.kid === kid)
  }

  /** A keyed hash that replicas agree on. It uses the oldest key, and so holds until that is dropped. */
  digest(text: string): string {
    return this.active(Number.NEGATIVE_INFINITY).digest(text)
  }

  /** `binding` says what the value is and whose; it opens under no other. */
  seal(binding: string, value: unknown, now: number): string {
    const key = this.active(now)
    return `${key.kid}.${key.seal(binding, JSON.stringify(value)).toString('base64url')}`
  }

  open<T>(binding: string, text: string): T | undefined {
    const key = this.named(text.split('.', 1)[0])
    if (!key) return undefined
    const body = text.slice(key.kid.length + 1)
    const sealed = Buffer.from(body, 'base64url')
    // The decoder skips stray characters, which would give one ticket many spellings.
    if (sealed.toString('base64url') !== body) return undefined
    try {
      return JSON.parse(key.open(binding, sealed))
    } catch {
      return undefined
    }
  }
}
