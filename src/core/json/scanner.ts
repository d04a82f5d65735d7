import { malformed, Refusal } from '../refusal.js'
import { quote } from '../text.js'
import { hashKey, keyAt, mix, OpenKeys, SEED } from './keys.js'
import { notJson, skipNumber, skipSpace, skipText, skipWord } from './tokens.js'

export const MAX_DEPTH = 128
export const MAX_TOKEN_BYTES = 64 * 1024

/** Hears of the members and items of what it has opened. Places are offsets, and take in a string's quotes. */
export interface Listener {
  key(start: number, end: number, hash: number): void
  /** Whether to open the object or list that starts here. */
  enter(isList: boolean): boolean
  leave(): void
  /** A text, number or word, or an object or list that was not opened. */
  value(start: number, end: number): void
}

/** Ends the reading of JSON that may be valid. */
export class JsonRefused extends Error {
  constructor(readonly refusal: Refusal) {
    super(refusal.message)
  }
}

export function tooLarge(how: string): never {
  throw new JsonRefused(new Refusal('too_large', { message: `The JSON ${how}.` }))
}

// What the next byte may be.
const VALUE = 0
const FIRST_ITEM = 1
const KEY = 2
const FIRST_KEY = 3
const COLON = 4
const AFTER_VALUE = 5
const IN_TEXT = 6
const LIST = -1

let spareKeys: OpenKeys | undefined

/** Checks syntax, limits and repeated keys in one pass that builds nothing, and can stop anywhere. */
export class Scanner {
  readonly #words: DataView
  readonly #keys = spareKeys ?? new OpenKeys()
  /** For each open object, where its keys begin. */
  readonly #floors: number[] = []
  #at = 0
  #state = VALUE
  /** The depth to which the listener has opened. */
  #opened = 0
  /** Of the value that the listener will hear of next. */
  #start = 0

  constructor(
    private readonly bytes: Buffer,
    private readonly listener: Listener,
  ) {
    spareKeys = undefined
    this.#words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
  }

  /** Goes on for about `size` bytes, or less where they take long. True once the document is over. */
  advance(size: number): boolean {
    const { bytes, listener } = this
    const floors = this.#floors
    const stop = Math.min(this.#at + size, bytes.length)
    let at = this.#at
    let state = this.#state
    let depth = floors.length
    let floor = floors.at(-1) ?? LIST

    while (at < stop) {
      const byte = bytes[at] as number
      if (state === IN_TEXT) {
        at = skipText(bytes, this.#words, at, stop)
        if (at >= stop) break
        at++
      } else if (byte <= 0x20) {
        at = skipSpace(bytes, this.#words, at, stop)
        continue
      } else if (state === AFTER_VALUE && byte === 0x2c && depth > 0) {
        state = floor === LIST ? VALUE : KEY
        at++
        continue
      } else if (state === COLON) {
        if (byte !== 0x3a) notJson()
        state = VALUE
        at++
        continue
      } else if (
        state === AFTER_VALUE ||
        (state === FIRST_KEY ? byte === 0x7d : state === FIRST_ITEM && byte === 0x5d)
      ) {
        if (depth === 0 || byte !== (floor === LIST ? 0x5d : 0x7d)) notJson()
        if (floor !== LIST && !this.#keys.dropTo(floor)) break
        floors.pop()
        floor = --depth > 0 ? (floors[depth - 1] as number) : LIST
        at++
        if (depth < this.#opened) {
          this.#opened = depth
          listener.leave()
          state = AFTER_VALUE
          continue
        }
      } else if (state === KEY || state === FIRST_KEY) {
        if (!this.#keys.makeRoom(bytes.length)) break
        at = this.#key(at, floor, depth === this.#opened)
        state = COLON
        if (at < stop && bytes[at] === 0x3a) {
          state = VALUE
          at++
        }
        continue
      } else {
        if (depth === this.#opened) this.#start = at
        if (byte === 0x22) {
          state = IN_TEXT
          at++
          continue
        }
        if (byte === 0x7b || byte === 0x5b) {
          if (depth === MAX_DEPTH) tooLarge(`is nested more than ${MAX_DEPTH} levels deep`)
          const isList = byte === 0x5b
          if (depth === this.#opened && listener.enter(isList)) this.#opened++
          floor = isList ? LIST : this.#keys.top
          depth = floors.push(floor)
          state = isList ? FIRST_ITEM : FIRST_KEY
          at++
          continue
        }
        at = byte < 0x40 ? this.#number(at) : skipWord(bytes, at, wordFor(byte))
      }
      state = AFTER_VALUE
      if (depth === this.#opened) listener.value(this.#start, at)
      if (at < stop && bytes[at] === 0x2c && depth > 0) {
        state = floor === LIST ? VALUE : KEY
        at++
      }
    }

    this.#at = at
    this.#state = state
    if (at < bytes.length) return false
    if (state !== AFTER_VALUE || depth > 0) notJson()
    if (this.#keys.isSpare) spareKeys = this.#keys
    return true
  }

  #key(start: number, floor: number, isHeard: boolean): number {
    const { bytes } = this
    if (bytes[start] !== 0x22) notJson()
    const stop = Math.min(start + MAX_TOKEN_BYTES, bytes.length)
    // Most keys are plain ASCII, and are hashed in the same pass.
    let hash = SEED
    let plain = start + 1
    for (; plain < stop; plain++) {
      const byte = bytes[plain] as number
      if (byte <= 0x22 || byte === 0x5c || byte > 0x7f) break
      hash = mix(hash, byte)
    }
    const end = bytes[plain] === 0x22 ? plain : skipText(bytes, this.#words, plain, stop)
    if (end >= stop) return stop === bytes.length ? notJson() : tooLarge(`has a key of over ${MAX_TOKEN_BYTES} bytes`)
    if (end > plain) hash = hashKey(bytes, plain, end, hash)
    if (!this.#keys.add(bytes, start, hash, floor)) {
      throw new JsonRefused(malformed('envelope', `The key ${quote(keyAt(bytes, start))} is repeated.`))
    }
    if (isHeard) this.listener.key(start, end + 1, hash)
    return end + 1
  }

  #number(start: number): number {
    const end = skipNumber(this.bytes, start, Math.min(start + MAX_TOKEN_BYTES, this.bytes.length))
    return end - start < MAX_TOKEN_BYTES ? end : tooLarge(`has a number of over ${MAX_TOKEN_BYTES} bytes`)
  }
}

const wordFor = (byte: number) =>
  byte === 0x74 ? 'true' : byte === 0x66 ? 'false' : byte === 0x6e ? 'null' : notJson()
