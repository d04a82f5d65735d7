import { randomBytes } from 'node:crypto'
import type { Log } from '../core/log.js'
import { sha256 } from '../core/text.js'

/** Among a store's homes once it is known to have taken the place of one that was lost. */
const SUCCESSOR = '*'

/** What a ticket says of where its chain's state is. */
export interface ChainOrigin {
  readonly storeId: string | undefined
  readonly beganAt: number
}

const homeOf = (id: string) => id.split('.')[0] ?? ''
const birthOf = (id: string) => Number(id.split('.')[1]) || 0

/**
 * Tells a store that has lost its state from someone else's store. An id is a home, a time and a random part. A home is
 * a digest of a gateway's address and its store's, so it outlasts the data: an id with one of this store's homes that is
 * not this store's id belonged to what was here before.
 */
export class StoreIdentity {
  id = ''
  losses = 0
  readonly homes = new Set<string>()
  readonly #home: string
  #reportedFor: string | undefined

  constructor(
    address: readonly unknown[],
    private readonly log: Log,
  ) {
    this.#home = sha256(JSON.stringify(address)).slice(0, 8)
    this.homes.add(this.#home)
  }

  /** Later than the present one, whatever the clocks say. */
  newId(): string {
    return `${this.#home}.${Math.max(Date.now(), birthOf(this.id) + 1)}.${randomBytes(4).toString('base64url')}`
  }

  /** Whether a store with this id has gone back to before the present one. */
  isOutdated(id: string): boolean {
    return birthOf(id) < birthOf(this.id)
  }

  /** Takes the id that the store has now. `cause` is for the log, if it had another. */
  adopt(id: string, cause: string): void {
    const before = this.id
    this.id = id
    this.homes.add(homeOf(id))
    if (before && before !== id) this.#report(cause)
  }

  hasLost({ storeId, beganAt }: ChainOrigin): boolean {
    if (storeId === this.id) return false
    if (storeId !== undefined && this.homes.has(homeOf(storeId))) return true
    // A chain from another store has a budget in this one too.
    return this.homes.has(SUCCESSOR) && beganAt < birthOf(this.id)
  }

  /** A gateway that started after the loss hears of it from a ticket. */
  noteLostChain(): void {
    this.#report('a ticket is older than the data in the store')
  }

  #report(cause: string): void {
    if (this.#reportedFor === this.id) return
    this.#reportedFor = this.id
    this.homes.add(SUCCESSOR)
    this.losses++
    this.log('error', 'the store has lost data, so the chains that began before are ended', {
      cause,
      fix: 'unless that is done already, import the latest export to restore owners, and revoke again what was revoked since',
    })
  }
}
