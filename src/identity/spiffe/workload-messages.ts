import { createPrivateKey, X509Certificate } from 'node:crypto'
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire'
import { entry } from '../../core/collections.js'
import { arrayOr, isObject, objectOr } from '../../core/json.js'
import type { SigningKeys } from '../signing-keys.js'
import { checkKeyPair, type KeyPair } from './key-pair.js'
import { jwtKeysOf } from './trust-bundle.js'

/** Each message of the Workload API is the whole state: what it leaves out has been withdrawn. */
export interface X509State {
  readonly svid: KeyPair
  readonly trustDomain: string
  readonly authorities: ReadonlyMap<string, readonly X509Certificate[]>
}

/** The API's fields are all bytes, text or messages. */
function fieldsOf(message: Uint8Array): (number: number) => Buffer[] {
  const reader = new BinaryReader(message)
  const fields = new Map<number, Buffer[]>()
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag()
    if (type === WireType.LengthDelimited) entry(fields, number, () => []).push(Buffer.from(reader.bytes()))
    else reader.skip(type)
  }
  return (number) => fields.get(number) ?? []
}

function record(message: Uint8Array): (number: number) => Buffer {
  const fields = fieldsOf(message)
  return (number) => fields(number).at(-1) ?? Buffer.alloc(0)
}

const domainOf = (id: Buffer) => id.toString().replace(/^spiffe:\/\/|\/.*/g, '')

const byDomain = <T>(entries: readonly Buffer[], parse: (value: Buffer) => T) =>
  new Map(entries.map(record).map((field) => [domainOf(field(1)), parse(field(2))]))

function splitDer(concatenated: Buffer): X509Certificate[] {
  const certificates: X509Certificate[] = []
  for (let at = 0; at < concatenated.length; ) {
    const certificate = new X509Certificate(concatenated.subarray(at))
    certificates.push(certificate)
    at += certificate.raw.length
  }
  return certificates
}

/** An X509SVIDResponse. Without `wantedId`, the first SVID is the default one. Undefined when it is not there. */
export function readX509State(message: Uint8Array, wantedId: string | undefined): X509State | undefined {
  const fields = fieldsOf(message)
  const svids = fields(1).map(record)
  const svid = svids.find((field) => wantedId === undefined || field(1).toString() === wantedId)
  if (!svid) return undefined
  const key = createPrivateKey({ key: svid(3), format: 'der', type: 'pkcs8' })
  return {
    svid: checkKeyPair({
      cert: splitDer(svid(2)).join(''),
      key: key.export({ format: 'pem', type: 'pkcs8' }).toString(),
    }),
    trustDomain: domainOf(svid(1)),
    authorities: byDomain(fields(3), splitDer).set(domainOf(svid(1)), splitDer(svid(4))),
  }
}

/** A JWTBundlesResponse. */
export function readJwtBundles(message: Uint8Array): Map<string, SigningKeys> {
  return byDomain(fieldsOf(message)(1), (jwks) => {
    const keys = arrayOr(objectOr(JSON.parse(jwks.toString())).keys).filter(isObject)
    return jwtKeysOf(keys.filter(({ use }) => use !== 'x509-svid'))
  })
}
