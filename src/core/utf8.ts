import { isUtf8 } from 'node:buffer'
import type { Sliced } from './turns.js'

const SLICE_BYTES = 2 * 1024 * 1024

/** The first place from `from` on that is not within a character. */
export function characterStart(bytes: Buffer, from: number): number {
  let at = Math.min(from, bytes.length)
  while (at < from + 3 && at < bytes.length && ((bytes[at] as number) & 0xc0) === 0x80) at++
  return at
}

/** Whether one call of `isUtf8` is short enough. */
export const isOneSlice = (bytes: Buffer) => bytes.length <= SLICE_BYTES

export function* checkingUtf8(bytes: Buffer): Sliced<boolean> {
  for (let at = 0; at < bytes.length; ) {
    if (at > 0) yield
    const end = characterStart(bytes, at + SLICE_BYTES)
    if (!isUtf8(bytes.subarray(at, end))) return false
    at = end
  }
  return true
}
