// Cards are often written by hand, or from a model's own field names. These read the spellings that mean one thing.
import type { A2aVersion, Transport } from '../../core/a2a.js'
import { type JsonObject, objectOr } from '../../core/json.js'

const camelCase = (name: string) => name.replace(/(?<=[a-z])_([a-z])/g, (_, letter) => letter.toUpperCase())

/** An object's fields by their standard names, which win over proto names. Null counts as absent, as in ProtoJSON. */
export function fieldsOf(value: unknown): JsonObject {
  const given = Object.entries(objectOr(value)).filter(([, field]) => field !== null)
  const renamed = given.map(([name, field]) => [camelCase(name), field])
  return Object.fromEntries([...renamed, ...given.filter(([name]) => name === camelCase(name))])
}

export function transportNamed(written: string): Transport | undefined {
  const letters = written.toUpperCase().replace(/[^A-Z]/g, '')
  if (/^(?:HTTPS?)?JSONRPC(?:V|HTTPS?)?$/.test(letters)) return 'JSONRPC'
  if (/^(?:HTTPS?JSON(?:REST)?|(?:HTTPS?)?REST(?:JSON)?)$/.test(letters)) return 'HTTP+JSON'
  return letters === 'GRPC' ? 'GRPC' : undefined
}

/** A 0.2 agent takes the 0.3 JSON-RPC methods. */
export function versionNamed(written: string): A2aVersion | undefined {
  if (/^v?1(?:$|\.0(?!\d))/i.test(written)) return '1.0'
  return /^v?0\.[23](?!\d)/i.test(written) ? '0.3' : undefined
}
