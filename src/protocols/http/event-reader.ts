import { isUtf8 } from 'node:buffer'
import type { Readable } from 'node:stream'
import { Countdown } from '../../core/countdown.js'
import { countSpent } from '../../core/garbage.js'
import { COMMON, COSTS, inTurns, type TakesTurns } from '../../core/turns.js'
import { checkingUtf8, isOneSlice } from '../../core/utf8.js'
import { Arriving } from './arriving.js'
import type { Room } from './room.js'
import { type Fields, MAX_FIELD_BYTES, SseScanner } from './sse-scanner.js'

const NOTHING = Buffer.alloc(0)
const SLICE_BYTES = 64 * 1024
/** A stream may idle for ever, but not with this much of an event unfinished, or with a reservation. */
const TIMED_FROM = 1024 * 1024

export interface ReceivedEvent extends Readonly<Fields> {
  readonly data: Buffer
}

export interface EventLimits {
  readonly maxBytes: number
  readonly timeout: number
  readonly room: Room
}

/**
 * Reads only as fast as it is consumed, and an event keeps its room until the next is asked for. Throws when the stream
 * breaks or an event is past a limit. It is no generator, since a waiting one keeps its last value in memory.
 */
export class EventReader implements AsyncIterableIterator<ReceivedEvent> {
  readonly #scanner = new SseScanner()
  readonly #data: Arriving
  readonly #turns: TakesTurns
  #unread: Buffer = NOTHING
  #wake = () => {}
  #clock: Countdown | undefined

  constructor(
    private readonly stream: Readable,
    private readonly limits: EventLimits,
  ) {
    for (const event of ['readable', 'end', 'close']) stream.on(event, () => this.#wake())
    this.#data = new Arriving(limits.maxBytes)
    this.#turns = limits.room.turns ?? COMMON
  }

  [Symbol.asyncIterator]() {
    return this
  }

  async next(): Promise<IteratorResult<ReceivedEvent>> {
    try {
      const value = await this.#read()
      return value ? { value } : this.return()
    } catch (error) {
      await this.return()
      throw error
    }
  }

  close(): void {
    this.stream.destroy()
  }

  async return(): Promise<IteratorResult<ReceivedEvent>> {
    this.close()
    this.#clock?.stop()
    this.#data.drop()
    this.limits.room.release()
    return { done: true, value: undefined }
  }

  async #read(): Promise<ReceivedEvent | undefined> {
    const { room } = this.limits
    if (this.#data.size === 0) await room.hold(0)
    for (;;) {
      while (this.#unread.length === 0) {
        const { stream } = this
        if (stream.errored) throw stream.errored
        if (stream.destroyed || stream.readableEnded) return undefined
        this.#unread = stream.read() ?? NOTHING
        if (this.#unread !== NOTHING) continue
        if (room.isReserved?.()) this.#startClock()
        await this.#change()
      }
      const length = this.#scanner.scan(this.#unread)
      this.#unread = length < this.#unread.length ? this.#unread.subarray(length) : NOTHING
      const { data, found, overflowed } = this.#scanner
      if (overflowed) throw new Error(`an event's name or id is over ${MAX_FIELD_BYTES} bytes`)
      if (this.#data.size + data.length > TIMED_FROM) this.#startClock()
      // `Arriving` keeps a first piece without copying it, and the scanner will overwrite this one.
      const waiting = this.#add(this.#data.size === 0 ? Buffer.from(data) : data)
      if (this.#data.size > TIMED_FROM) countSpent(length - data.length)
      if (waiting) await waiting
      const turn = this.#turns.take((found ? COSTS.event : COSTS.chunk) + length * COSTS.byte)
      if (turn) await (this.#clock?.except(turn) ?? turn)
      if (found?.retry !== undefined) return { ...found, data: NOTHING }
      if (found) return { ...found, data: await this.#take() }
      if (this.#data.size === 0) await room.hold(0)
    }
  }

  #change(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve
    })
  }

  #startClock(): void {
    const { timeout } = this.limits
    this.#clock ??= new Countdown(timeout, () => this.stream.destroy(new Error(`an event took over ${timeout} ms`)))
  }

  #stopClock(): void {
    this.#clock?.stop()
    this.#clock = undefined
  }

  #add(bytes: Buffer): Promise<void> | undefined {
    const { maxBytes, room } = this.limits
    const size = this.#data.size + bytes.length
    if (size > maxBytes) throw new Error(`an event is over maxReplyBytes (${maxBytes})`)
    this.#data.add(bytes)
    const waiting = room.grow(size)
    return waiting && (this.#clock?.except(waiting) ?? waiting)
  }

  async #take(): Promise<Buffer> {
    this.#stopClock()
    const data = await this.#data.take(this.#turns)
    if (!(isOneSlice(data) ? isUtf8(data) : await inTurns(checkingUtf8(data), this.#turns))) await this.#mend(data)
    const whole = this.#data.size > 0 ? await this.#data.take(this.#turns) : data
    await this.limits.room.hold(whole.length)
    return whole
  }

  /** The standard reads what is not UTF-8 as replacement characters. */
  async #mend(data: Buffer): Promise<void> {
    const decoder = new TextDecoder('utf-8', { ignoreBOM: true })
    for (let at = 0; at < data.length; at += SLICE_BYTES) {
      if (at > 0) await this.#turns.next()
      const end = at + SLICE_BYTES
      await this.#add(Buffer.from(decoder.decode(data.subarray(at, end), { stream: end < data.length })))
    }
  }
}
