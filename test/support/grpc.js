import { BinaryReader } from '@bufbuild/protobuf/wire'
import { credentials, InterceptingCall } from '@grpc/grpc-js'

export const channelCredentials = ({ ca, key, cert }) =>
  credentials.createSsl(...[ca, key, cert].map((pem) => pem && Buffer.from(pem)))

/** The values of one length-delimited field of a protobuf message. */
function valuesOf(bytes, wanted) {
  const reader = new BinaryReader(bytes)
  const values = []
  while (reader.pos < reader.len) {
    const [field, type] = reader.tag()
    if (field === wanted) values.push(Buffer.from(reader.bytes()))
    else reader.skip(type)
  }
  return values
}

const textOf = (bytes, field) => valuesOf(bytes, field)[0]?.toString()

/** The ErrorInfo details of a `google.rpc.Status`. */
export const errorInfos = (status) =>
  valuesOf(status, 3)
    .filter((any) => textOf(any, 1) === 'type.googleapis.com/google.rpc.ErrorInfo')
    .map((any) => valuesOf(any, 2)[0])
    .map((info) => ({
      reason: textOf(info, 1),
      domain: textOf(info, 2),
      metadata: Object.fromEntries(valuesOf(info, 3).map((entry) => [textOf(entry, 1), textOf(entry, 2)])),
    }))

/** What a call's trailers say, in the terms of `expectRefusal`. */
export function readTrailers(grpcCode, trailers) {
  const status = trailers['grpc-status-details-bin']
  const details = status && errorInfos(Buffer.from(status, 'base64'))
  const reason = trailers['hopward-reason'] ?? details?.[0]?.reason.toLowerCase()
  return { grpcCode, details, reason, decision: trailers['hopward-decision'] }
}

/** An interceptor that adds headers to one call, and the `explain` that goes with it. */
export function watchGrpc(headers) {
  let seen
  const interceptor = (options, nextCall) =>
    new InterceptingCall(nextCall(options), {
      start(metadata, _listener, next) {
        for (const [name, value] of Object.entries(headers())) metadata.set(name, value)
        next(metadata, {
          onReceiveStatus(status, pass) {
            seen = readTrailers(status.code, status.metadata.getMap())
            pass(status)
          },
        })
      },
    })
  return { interceptor, explain: (error) => Object.assign(error, { kind: error.name, status: undefined }, seen) }
}
