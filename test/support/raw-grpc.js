import { once } from 'node:events'
import { connect } from 'node:http2'
import * as a2a from '@a2a-js/sdk'
import { A2AService } from '@a2a-js/sdk/server/grpc'
import { readTrailers } from './grpc.js'

export const encodeSend = (request) => A2AService.sendMessage.requestSerialize(a2a.SendMessageRequest.fromJSON(request))
export const encodeGet = (request) => A2AService.getTask.requestSerialize(a2a.GetTaskRequest.fromJSON(request))

export function frame(bytes, { compressed = false, length = bytes.length } = {}) {
  const prefix = Buffer.from([compressed ? 1 : 0, 0, 0, 0, 0])
  prefix.writeUInt32BE(length, 1)
  return Buffer.concat([prefix, bytes])
}

/** One gRPC call with these exact bytes as its body. A header set to `undefined` is left out. */
export async function rawGrpc(origin, caller, method, body, headers, signal) {
  const session = connect(origin, caller?.tls)
  try {
    await once(session, 'connect')
    const stream = session.request(
      {
        ':method': 'POST',
        ':path': method.startsWith('/') ? method : `/lf.a2a.v1.A2AService/${method}`,
        'content-type': 'application/grpc',
        te: 'trailers',
        'a2a-version': '1.0',
        ...(await caller?.headers()),
        ...headers,
      },
      { signal },
    )
    const fields = {}
    const chunks = []
    for (const event of ['response', 'trailers']) stream.on(event, (more) => Object.assign(fields, more))
    stream.on('data', (chunk) => chunks.push(chunk)).end(body)
    await Promise.race([once(stream, 'end'), once(stream, 'close')])
    signal?.throwIfAborted()
    const message = decodeURIComponent(fields['grpc-message'] ?? '')
    return { ...readTrailers(Number(fields['grpc-status']), fields), message, fields, body: Buffer.concat(chunks) }
  } finally {
    session.destroy()
  }
}
