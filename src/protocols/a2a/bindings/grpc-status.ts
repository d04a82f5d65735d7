import type { OutgoingHttpHeaders } from 'node:http'
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire'
import type { Refusal } from '../../../core/refusal.js'
import type { GrpcStatus } from '../../http/channel.js'
import { errorInfo, grpcStatus } from './errors.js'

type Fields = readonly (readonly [number, string | number | Uint8Array])[]

function encode(fields: Fields): Uint8Array {
  const writer = new BinaryWriter()
  for (const [number, value] of fields) {
    if (typeof value === 'number') writer.tag(number, WireType.Varint).int32(value)
    else writer.tag(number, WireType.LengthDelimited).bytes(Buffer.from(value))
  }
  return writer.finish()
}

const pair = (first: string, second: string | Uint8Array) =>
  encode([
    [1, first],
    [2, second],
  ])

/** With a `google.rpc.Status` that holds the ErrorInfo. */
export function refusalStatus(refusal: Refusal): GrpcStatus {
  const { code } = grpcStatus(refusal)
  const info = errorInfo(refusal)
  const metadata = Object.entries(info.metadata ?? {}).map(([key, value]) => [3, pair(key, value)] as const)
  const detail = encode([[1, info.reason], [2, info.domain], ...metadata])
  const details = encode([
    [1, code],
    [2, refusal.message],
    [3, pair(info['@type'], detail)],
  ])
  return { code, message: refusal.message, details }
}

export function statusTrailers({ code, message, details }: GrpcStatus): OutgoingHttpHeaders {
  return {
    'grpc-status': code,
    ...(message && { 'grpc-message': encodeURI(message.toWellFormed()) }),
    ...(details && { 'grpc-status-details-bin': Buffer.from(details).toString('base64') }),
  }
}
