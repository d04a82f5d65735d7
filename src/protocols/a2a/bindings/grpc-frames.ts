import { type Body, sizeOf } from '../../../core/body.js'
import { malformed, type Refusal } from '../../../core/refusal.js'

/** A compression flag, then the length. */
const HEADER_BYTES = 5
/** A larger message is not copied. */
const JOINED_BYTES = 32 * 1024

/** Every A2A method takes exactly one request message. */
export function readOnlyFrame(body: Buffer): Buffer | Refusal {
  if (body.length < HEADER_BYTES || body.readUInt32BE(1) !== body.length - HEADER_BYTES) {
    return malformed('envelope', 'A call carries exactly one gRPC message.')
  }
  return body[0] === 0 ? body.subarray(HEADER_BYTES) : malformed('media_type', 'A compressed message is not accepted.')
}

export function frame(pieces: readonly Buffer[]): Body {
  const size = sizeOf(pieces)
  const header = Buffer.alloc(HEADER_BYTES)
  header.writeUInt32BE(size, 1)
  return size > JOINED_BYTES ? [header, ...pieces] : Buffer.concat([header, ...pieces])
}

const TIMEOUT_UNITS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 }

/** A `grpc-timeout` header, in milliseconds. */
export function parseTimeout(header: string): number | undefined {
  const [, amount, unit = ''] = /^(\d{1,8})([HMSmun])$/.exec(header) ?? []
  return amount === undefined ? undefined : Number(amount) * (TIMEOUT_UNITS[unit] ?? 0)
}
