import { type KeyObject, verify } from 'node:crypto'
import { z } from 'zod'
import { isLogLine } from '../core/log.js'
import { canonicalJson } from './canonical-json.js'
import { type Head, hashOf, SIGNATURE_ENCODING, signedBytes } from './hash-chain.js'

const link = z.object({ run: z.hex().max(64), seq: z.int().min(1), prev: z.string(), hash: z.string() })
const checkpoint = z.object({
  event: z.string(),
  logId: z.hex(),
  follows: z.hex().optional(),
  kid: z.string(),
  signature: z.string(),
})

export type Checkpoint = z.output<typeof checkpoint>

export interface ChainedLine extends Head {
  readonly prev: string
  /** Whether `hash` is the hash of what the line holds. */
  readonly intact: boolean
  readonly checkpoint: Checkpoint | undefined
}

/** `message` is a line of the gateway's own log, which a container's output mixes in. */
export function readLine(line: string): ChainedLine | 'unreadable' | 'message' | 'unchained' {
  let value: Record<string, unknown>
  try {
    value = JSON.parse(line)
  } catch {
    return 'unreadable'
  }
  if (isLogLine(line)) return 'message'
  const { data } = link.safeParse(value)
  if (!data) return 'unchained'

  const { run, seq, prev, hash, ...body } = value
  const signed = body.kind === 'checkpoint' ? checkpoint.safeParse(body).data : undefined
  if (body.kind === 'checkpoint' && !signed) return { ...data, checkpoint: undefined, intact: false }
  if (signed) body.signature = undefined
  return { ...data, checkpoint: signed, intact: isIntact(line, data, body, signed ? 5 : 4) }
}

const STRINGS = /"[^"\\]*(?:\\.[^"\\]*)*"/g
const count = (text: string, part: string) => text.split(part).length

function isIntact(line: string, { run, seq, prev, hash }: z.output<typeof link>, body: object, linkFields: number) {
  try {
    const text = canonicalJson(body)
    if (hashOf(run, seq, prev, text) !== hash) return false
    // Parsing hides the first of two equal keys, and 1e999 is written as null. Other readers would see both.
    const [found, hashed] = [line.replace(STRINGS, ''), text.replace(STRINGS, '')]
    return count(found, ':') === count(hashed, ':') + linkFields && count(found, 'null') === count(hashed, 'null')
  } catch (error) {
    // It is nested more deeply than any record.
    if (error instanceof RangeError) return false
    throw error
  }
}

export function isSignedBy(key: KeyObject, hash: string, { signature }: Checkpoint): boolean {
  const bytes = Buffer.from(signature, 'base64url')
  if (bytes.toString('base64url') !== signature) return false
  return verify('sha256', signedBytes(hash), { key, dsaEncoding: SIGNATURE_ENCODING }, bytes)
}
