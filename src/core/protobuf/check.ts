import { isUtf8 } from 'node:buffer'
import { MAX_DEPTH } from '../json/scanner.js'
import {
  DELIMITED,
  FIXED_32,
  FIXED_64,
  invalid,
  type MessageType,
  STRUCT,
  TAGS,
  tooLarge,
  unclear,
  VARINT,
} from './schema.js'

/** Below this, a loop is quicker than a call into Node. */
const SHORT_TEXT = 128

/**
 * Checks that every protobuf library would find the same fields in a message. That takes in the parts that nobody reads:
 * some decoders run over the end of an inner message, or leave it early, and take what follows for the outer one's fields.
 */
export class Checker {
  #at = 0
  #top = 0
  #depth = 0
  // The messages that are open: each one's type, its end, and the bits of the fields that it has had.
  readonly #types: MessageType[]
  readonly #ends: number[]
  readonly #seen = [0]

  constructor(
    private readonly bytes: Buffer,
    type: MessageType,
  ) {
    this.#types = [type]
    this.#ends = [bytes.length]
  }

  /** Goes on for about this many bytes. True at the end. */
  advance(size: number): boolean {
    const { bytes } = this
    const types = this.#types
    const ends = this.#ends
    const seens = this.#seen
    let at = this.#at
    let top = this.#top
    let depth = this.#depth
    let type = types[top] as MessageType
    let end = ends[top] as number
    let seen = seens[top] as number
    const stop = Math.min(at + size, bytes.length)

    while (at < stop) {
      while (at === end) {
        depth -= type.depth
        type = types[--top] as MessageType
        end = ends[top] as number
        seen = seens[top] as number
      }
      if (type === STRUCT) {
        const from = at
        at = skipNumberEntries(bytes, at, end, stop)
        if (at > from) continue
      }
      let tag = bytes[at++] as number
      if (tag > 0x7f) {
        tag = this.#long(at - 1, end)
        at = this.#at
        if (bytes[at - 1] === 0) unclear('has a field number that is padded with zeros')
      }
      const number = tag >>> 3
      const field = number < 31 ? type.fields[number] : undefined
      if (field) {
        if (tag !== field.tag) invalid(`${type.name}.${field.name} has the wrong wire type`)
        if (seen & field.bit) unclear(`gives ${type.name}.${field.name} twice, or beside another member of its oneof`)
        seen |= field.bit
      } else if (number === 0) invalid('a field has the number 0')
      else if (type.closed) unclear(`has field number ${number} in a ${type.name}, which the gateway cannot honour`)

      const wireType = tag & 7
      if (wireType === DELIMITED) {
        if (at === end) cutShort()
        let length = bytes[at++] as number
        if (length > 0x7f) {
          length = this.#long(at - 1, end)
          at = this.#at
        }
        if (length > end - at) cutShort()
        if (field?.message) {
          seens[top++] = seen
          types[top] = type = field.message
          ends[top] = end = at + length
          seen = 0
          depth += type.depth
          if (depth > MAX_DEPTH) tooLarge(`is nested more than ${MAX_DEPTH} levels deep`)
        } else {
          if (field?.scalar === 'string' && !isText(bytes, at, at + length)) invalid(`${field.name} is not UTF-8`)
          at += length
        }
      } else {
        if (wireType === FIXED_64) at += 8
        else if (wireType === VARINT) at = skipVarint(bytes, at)
        else if (wireType === FIXED_32) at += 4
        else invalid(`field number ${number} is a group, or has no wire type`)
        if (at > end) cutShort()
      }
    }
    seens[top] = seen
    this.#at = at
    this.#top = top
    this.#depth = depth
    return at === bytes.length
  }

  /** A tag or a length of several bytes. Libraries differ on one of over 32 bits. */
  #long(start: number, end: number): number {
    let value = 0
    for (let at = start, shift = 0; at < end; shift += 7) {
      const byte = this.bytes[at++] as number
      if (shift === 28 && byte > 0x0f) invalid('a field number or a length has over 32 bits')
      value |= (byte & 0x7f) << shift
      if (byte > 0x7f) continue
      this.#at = at
      return value >>> 0
    }
    return cutShort()
  }
}

/** Passes over a Struct's entries of a short key and a number, of which tables are made. All others get the full check. */
function skipNumberEntries(bytes: Buffer, from: number, end: number, stop: number): number {
  let at = from
  while (at < stop && at + 4 < end && bytes[at] === TAGS.entry && bytes[at + 2] === TAGS.key) {
    const size = bytes[at + 1] as number
    const value = at + 4 + (bytes[at + 3] as number)
    const next = value + 11
    if (size > 0x7f || next !== at + 2 + size || next > end) break
    if (bytes[value] !== TAGS.value || bytes[value + 1] !== 9 || bytes[value + 2] !== TAGS.number) break
    if (!isText(bytes, at + 4, value)) break
    at = next
  }
  return at
}

function cutShort(): never {
  invalid('a field runs past the end of its message')
}

function skipVarint(bytes: Buffer, start: number): number {
  let at = start
  while (at < start + 9 && (bytes[at] as number) > 0x7f) at++
  if (at === start + 9 && (bytes[at] as number) > 1) invalid('a number has over 64 bits')
  return at + 1
}

function isText(bytes: Buffer, start: number, end: number): boolean {
  if (end - start > SHORT_TEXT) return isUtf8(bytes.subarray(start, end))
  for (let at = start; at < end; ) {
    const first = bytes[at++] as number
    if (first < 0x80) continue
    const stop = at + (first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : 1)
    if (first < 0xc2 || first > 0xf4 || stop > end) return false
    // The second byte rules out overlong forms, surrogates and what lies beyond Unicode.
    const second = bytes[at] as number
    if (second < (first === 0xe0 ? 0xa0 : first === 0xf0 ? 0x90 : 0x80)) return false
    if (second > (first === 0xed ? 0x9f : first === 0xf4 ? 0x8f : 0xbf)) return false
    while (++at < stop) if (((bytes[at] as number) & 0xc0) !== 0x80) return false
  }
  return true
}
