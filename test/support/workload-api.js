import { createPrivateKey } from 'node:crypto'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire'
import { Server, ServerCredentials, status } from '@grpc/grpc-js'
import { dersOf } from './mesh.js'

/** A protobuf message from `[field number, bytes or text]` pairs; the Workload API has no other kind of field. */
const encode = (fields) =>
  Buffer.from(
    fields
      .reduce(
        (writer, [number, value]) => writer.tag(number, WireType.LengthDelimited).bytes(Buffer.from(value)),
        new BinaryWriter(),
      )
      .finish(),
  )

const numbered = (...values) => encode(values.map((value, index) => [index + 1, value]))
const der = (pem) => Buffer.concat(dersOf(pem))
const pkcs8 = (pem) => createPrivateKey(pem).export({ type: 'pkcs8', format: 'der' })
const byDomain = (field, map, bytesOf) =>
  Object.entries(map).map(([domain, value]) => [field, numbered(`spiffe://${domain}`, bytesOf(value))])

const replies = {
  FetchX509SVID: ({ svids, bundle, federated = {} }) =>
    encode([
      ...svids.map(({ id, cert, key }) => [1, numbered(id, der(cert), pkcs8(key), der(bundle), 'a hint')]),
      ...byDomain(3, federated, der),
    ]),
  FetchJWTBundles: ({ jwks = {} }) => encode(byDomain(1, jwks, (keys) => JSON.stringify({ keys }))),
}

/**
 * A gRPC server on a Unix socket that speaks the SPIFFE Workload API. Its state is
 * `{svids: [{id, cert, key}], bundle, federated: {domain: pem}, jwks: {domain: [jwk]}, denied}`.
 * Until it has `svids`, it keeps its callers waiting.
 */
export async function startWorkloadApi(state = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'hopward-api-'))
  const socket = `unix://${join(dir, 'api.sock')}`
  const streams = new Map()
  let server

  function answer(method, call) {
    if (state.denied) call.emit('error', { code: status.PERMISSION_DENIED, details: 'no identity issued' })
    else if (state.svids) call.write(replies[method](state))
  }

  function serve(method, call) {
    if (call.metadata.get('workload.spiffe.io')[0] !== 'true') {
      return call.emit('error', { code: status.INVALID_ARGUMENT, details: 'security header missing from request' })
    }
    streams.set(call, method)
    for (const event of ['cancelled', 'error', 'finish']) call.on(event, () => streams.delete(call))
    answer(method, call)
  }

  const api = {
    socket,
    openStreams: () => [...streams.values()],
    /** Changes the state and sends the whole of it down every stream. */
    update(changes) {
      Object.assign(state, changes)
      for (const [call, method] of streams) answer(method, call)
    },
    sendBytes(bytes) {
      for (const call of streams.keys()) call.write(bytes)
    },
    endStreams() {
      for (const call of streams.keys()) call.end()
      streams.clear()
    },
    async up() {
      server = new Server()
      const asIs = (bytes) => bytes
      for (const method of Object.keys(replies)) {
        server.register(`/SpiffeWorkloadAPI/${method}`, (call) => serve(method, call), asIs, asIs, 'serverStream')
      }
      await promisify(server.bindAsync).call(server, socket, ServerCredentials.createInsecure())
    },
    down() {
      server.forceShutdown()
      streams.clear()
    },
    stop() {
      api.down()
      rmSync(dir, { recursive: true, force: true })
    },
  }
  await api.up()
  return api
}
