import { Countdown } from '../../core/countdown.js'
import type { TakesTurns } from '../../core/turns.js'
import { type Room, UNCOUNTED_BYTES } from './room.js'
import { countWaiting, isBackedUp, isFair, isQueuedUp, type Tenant, type Usage, type Waiting } from './shares.js'

/** What is not counted for a caller that has many replies waiting, since thousands more may be about to. */
const UNCOUNTED_IN_A_CROWD = 2 * 1024
/** How long a reservation keeps room that it has not filled from others. */
export const TURN_MS = 1000
/** How long the peers of a very large body may keep what it has filled from another tenant. */
export const OVERDUE_MS = 10_000
/** What a lean budget leaves of the shared part. */
export const LEAN_SHARED = 1 / 4
/** A tenant with less than this of the shared part does not wait for others' bodies to shrink to a lean budget. */
const MODEST = 1 / 64

/** Smaller bodies may go further into what is free, so that a caller's large ones do not hold them up. */
const reachOf = (size: number, kind: Waiting) => (size <= 64 * 1024 ? FURTHEST[kind] : size <= 1024 * 1024 ? 1 : 0.5)
/**
 * Requests stop short, or those that wait for room for their values would hold all of it themselves. One that waits so
 * may go further if that frees a reservation.
 */
const FURTHEST = { requests: 1.25, replies: 2, values: 2, unreserved: 3 }

/** Where reservations come from. */
export interface Pool {
  bytes: number
  readonly holders: Set<Lease>
  /** What it has beside the largest reservation, as a part of that, so that one tenant cannot keep the others waiting. */
  spare(): number
}

export interface Budget {
  readonly shared: Usage
  readonly reserved: Pool
  readonly queue: Set<Lease>
  readonly openCalls: () => number
  isLean(): boolean
  /** Lets waiting bodies go on. */
  admit(): void
}

interface Want {
  /** A request's values have none, and take no reservation. */
  readonly room: Room | undefined
  readonly size: number
  /** The most that the body can become. */
  readonly limit: number
  readonly kind: Waiting
  readonly resume: () => void
}

/** One call's part of the budget. */
export class Lease implements TakesTurns {
  /** Ends the call, whose body has kept another tenant waiting for too long. */
  onOverdue: (() => void) | undefined
  /** Its reservation covers only what has arrived. */
  isShrunk = false
  /** Its bodies. */
  held = 0
  reserved = 0
  #sizes: Map<Room, number> | undefined
  #wants: Want[] = []
  /** Runs while it has a reservation, but not while the gateway keeps it waiting. */
  #clock: Countdown | undefined
  #isSlow = false
  /** That of its latest body. */
  #kind: Waiting = 'requests'
  #turnAt = 0
  #pool: Pool | undefined
  /** Under a reservation, the bodies of one call arrive one at a time. */
  #arriving: Room | undefined
  /** Always in the shared part. They last as long as the call, and would keep a reservation from others for all of it. */
  #values = 0
  #ended = false
  /** Bodies that are being read. */
  #readings = 0

  constructor(
    private readonly budget: Budget,
    readonly tenant: Tenant,
    readonly caller: Usage,
    readonly hop: number,
    private readonly capacity: number,
  ) {}

  /** So many of the caller's calls are waiting that it should start no more. */
  get isCrowded(): boolean {
    return this.isBackedUp || isQueuedUp(this.budget.shared, this.tenant, this.caller, this.budget.openCalls)
  }

  get isBackedUp(): boolean {
    return isBackedUp(this.budget.shared, this.tenant, this.caller)
  }

  take(cost: number): Promise<void> | undefined {
    if (!this.#pool) return this.tenant.turns.take(cost)
    const turn = this.tenant.reservedTurns.take(cost)
    return turn && this.#excused(turn)
  }

  next(): Promise<void> {
    return this.#pool ? this.#excused(this.tenant.reservedTurns.next()) : this.tenant.turns.next()
  }

  /** For work of the same payer that may outlast this call. */
  another(): Lease {
    return new Lease(this.budget, this.tenant, this.caller, this.hop, this.capacity)
  }

  /** For a body of at most `limit` bytes. */
  room(limit: number, kind: Waiting = 'replies'): Room {
    const whole = () => {
      if (this.#arriving !== room) return
      this.#arriving = undefined
      if (this.#wants.length > 0) this.budget.admit()
    }
    const room: Room = {
      turns: this,
      grow: (size) => this.#grow(room, size, limit, kind),
      hold: (size) => {
        if (size >= this.#sizeOf(room)) return this.#grow(room, size, limit, kind)?.then(whole) ?? void whole()
        if (this.#ended) return undefined
        this.#resize(room, size)
        whole()
        this.#unreserve()
        this.budget.admit()
        return undefined
      },
      isReserved: () => this.#pool !== undefined && this.#sizes?.has(room) === true,
      release: () => {
        if (this.#wants.length > 0) this.#resume((want) => want.room === room)
        void room.hold(0)
      },
    }
    return room
  }

  /** What is held now only has to be written, so a slow reader keeps no more than that. */
  trim(): void {
    if (!this.#pool || this.#arriving) return
    this.#reserveJust(Math.min(this.reserved, this.held))
    this.#unreserve()
    this.budget.admit()
  }

  end(): void {
    this.#ended = true
    if (!this.#sizes) return
    this.#resume(() => true)
    if (this.#readings > 0) return
    for (const room of this.#sizes.keys()) this.#resize(room, 0)
    this.#setValues(0)
    this.#unreserve()
    this.budget.admit()
  }

  /** Puts off the end, for work that goes on when the caller has left. */
  keepUntil(over: Promise<void>): void {
    this.#readings++
    void this.#excused(over).then(() => {
      this.#readings--
      if (this.#ended) this.end()
    })
  }

  /** For a request's values. False if the caller's other calls leave no room for them. */
  charge(size: number): boolean {
    if (this.#ended) return true
    this.#sizes ??= new Map()
    // The first need not fit, or it might never. A body that has outgrown the share must be the first of anyone's.
    const { charged } = this.#pool ? this.budget.shared : this.caller
    if (charged > 0 && !this.#fitsShare(size, FURTHEST.values)) return false
    this.#setValues(this.#values + size)
    return true
  }

  /**
   * Waits until `charge` has succeeded, or the call has ended. Undefined if it would wait with a reservation, since the
   * calls that must end first may need that for their replies.
   */
  chargeLater(size: number): Promise<void> | undefined {
    if (!this.#pool) return this.#wait(undefined, size, size, 'requests')
    this.#unreserve(FURTHEST.unreserved)
    const wait = this.#pool ? undefined : this.chargeLater(size)
    this.budget.admit()
    return wait
  }

  /** Counts the call among the waiting ones, or stops doing so. */
  countWaiting(kind: Waiting, by: 1 | -1): void {
    countWaiting(this.budget.shared, this.tenant, this.caller, kind, by)
  }

  retry(): void {
    if (this.#wants.length === 0) return
    this.#resume(({ room, size, kind }) => (room ? this.#take(room, size, kind) : this.charge(size)))
  }

  /** Gives up a reservation that a whole body no longer needs. */
  settle(): void {
    if (!this.#arriving && this.#wants.length === 0) this.#unreserve()
  }

  get needsReservation(): boolean {
    return this.#wants.some(this.#isNext, this)
  }

  waitsFor(pool: Pool): boolean {
    const { hops, hasReservation } = this.tenant
    if (this.#pool) return this.#pool === pool && this.needsReservation
    if (hops.has(this.hop) || this.awaitsValuesRoom) return false
    return (pool === this.budget.reserved ? !hasReservation : hops.size > 0) && this.needsReservation
  }

  fits(pool: Pool): boolean {
    return pool.bytes - this.reserved + this.#wanted <= this.#largest * (1 + pool.spare())
  }

  reserve(pool: Pool): void {
    this.#turnAt = performance.now()
    this.isShrunk = false
    if (!this.#pool) this.#share(-this.held)
    this.#pool = pool
    this.#clock ??= new Countdown(OVERDUE_MS, () => {
      this.#isSlow = true
    })
    this.#reserveJust(this.#wanted)
    pool.holders.add(this)
    if (pool === this.budget.reserved) this.tenant.hasReservation = true
    this.tenant.hops.add(this.hop)
    this.retry()
  }

  /** Gives up unfilled room once its turn is over, unless the `others` that did so keep too much. Gives what it keeps. */
  shrink(others: number): number {
    const isDue = this.reserved > this.held && performance.now() - this.#turnAt >= TURN_MS
    if (!isDue || !this.#pool || others + this.held > this.#largest * this.#pool.spare()) return 0
    this.isShrunk = true
    this.#reserveJust(this.held)
    return this.held
  }

  /** `bytes` is what its tenant holds of its pool. Under default limits one request is never that large. */
  isOverdue(bytes: number): boolean {
    return bytes > this.#largest / 3 && this.#isSlow
  }

  /**
   * Its request could not go on if it were like the caller's others, so a reservation would be of no use yet. It may be
   * a plain one, so it waits only while those come and go.
   */
  get awaitsValuesRoom(): boolean {
    const { values, charged, valuesChangedAt } = this.caller
    if (values <= this.#largest * MODEST || this.#wants.some(({ kind }) => kind === 'replies')) return false
    return performance.now() - valuesChangedAt < OVERDUE_MS && !this.#fitsShare(values / charged, FURTHEST.values)
  }

  get #largest(): number {
    return Math.floor(this.capacity / 3)
  }

  /** All that the call may hold once its next body is whole. */
  get #wanted(): number {
    const growth = ({ room, size, limit }: Want) => Math.max(size, limit) - this.#sizeOf(room)
    return Math.min(this.#largest, this.held + Math.max(...this.#wants.filter(this.#isNext, this).map(growth)))
  }

  #isNext({ room }: Want): boolean {
    return room !== undefined && (this.#arriving ?? room) === room
  }

  #sizeOf(room: Room | undefined): number {
    return (room && this.#sizes?.get(room)) ?? 0
  }

  #excused(wait: Promise<void>): Promise<void> {
    return this.#clock?.except(wait) ?? wait
  }

  #reserveJust(size: number): void {
    if (this.#pool) this.#pool.bytes += size - this.reserved
    this.reserved = size
  }

  #grow(room: Room, size: number, limit: number, kind: Waiting): Promise<void> | undefined {
    const isUncounted = size <= UNCOUNTED_IN_A_CROWD || (size <= UNCOUNTED_BYTES && !this.isBackedUp)
    if (isUncounted || this.#ended || this.#take(room, size, kind)) return undefined
    const wait = this.#wait(room, size, limit, kind)
    if (this.#pool || !this.tenant.hops.has(this.hop)) this.budget.admit()
    return this.#arriving === room ? this.#excused(wait) : wait
  }

  #wait(room: Room | undefined, size: number, limit: number, kind: Waiting): Promise<void> {
    return new Promise((resume) => {
      this.#wants.push({ room, size, limit, kind, resume })
      this.budget.queue.add(this)
      this.countWaiting(kind, 1)
    })
  }

  #take(room: Room, size: number, kind: Waiting): boolean {
    this.#sizes ??= new Map()
    const more = size - this.#sizeOf(room)
    if (more <= 0) return true
    if (this.#pool) {
      this.#arriving ??= room
      // Nothing is larger than the largest reservation, so it must do for any body.
      const isCovered = this.held + more <= this.reserved || this.reserved >= this.#largest
      if (this.#arriving !== room || !isCovered) return false
    } else if (!this.#fitsShare(more, reachOf(size, kind))) return false
    this.#kind = kind
    this.#resize(room, size)
    return true
  }

  #resize(room: Room, size: number): void {
    const more = size - this.#sizeOf(room)
    if (size > 0) this.#sizes?.set(room, size)
    else this.#sizes?.delete(room)
    this.held += more
    if (!this.#pool) this.#share(more)
  }

  #fitsShare(more: number, reach: number): boolean {
    const whole = this.capacity / 3
    const isLean = this.tenant.bytes + more > whole * MODEST && this.budget.isLean()
    const free = (whole * (isLean ? LEAN_SHARED : 1) - this.budget.shared.bytes - more) * reach
    return isFair(free, this.tenant.bytes + more, this.caller.bytes + more)
  }

  /** Ends the reservation, if what is left can do without. */
  #unreserve(reach = reachOf(this.held, this.#kind)): void {
    const { held } = this
    if (!this.#pool) return
    if (held > UNCOUNTED_BYTES && (this.#arriving || !this.#fitsShare(held, reach))) return
    this.#reserveJust(0)
    this.#pool.holders.delete(this)
    if (this.#pool === this.budget.reserved) this.tenant.hasReservation = false
    this.tenant.hops.delete(this.hop)
    this.#pool = undefined
    this.#clock?.stop()
    this.#clock = undefined
    this.#isSlow = false
    this.isShrunk = false
    this.#arriving = undefined
    this.#share(held)
  }

  #setValues(size: number): void {
    if (size === this.#values) return
    this.caller.valuesChangedAt = performance.now()
    const calls = Math.sign(size) - Math.sign(this.#values)
    this.budget.shared.charged += calls
    this.caller.charged += calls
    this.caller.values += size - this.#values
    this.#share(size - this.#values)
    this.#values = size
  }

  #share(bytes: number): void {
    this.budget.shared.bytes += bytes
    this.tenant.bytes += bytes
    this.caller.bytes += bytes
  }

  #resume(mayGo: (want: Want) => boolean): void {
    if (this.#wants.length === 0) return
    this.#wants = this.#wants.filter((want) => {
      if (!mayGo(want)) return true
      this.countWaiting(want.kind, -1)
      want.resume()
      return false
    })
    if (this.#wants.length === 0) this.budget.queue.delete(this)
  }
}
