// A whole protobuf message, much as ProtoJSON has it. An unknown field is kept, under its number.
import { leaf, type Tree } from '../json/tree.js'
import { Cursor } from './cursor.js'
import { type Field, type MessageType, STRUCT, VALUE } from './schema.js'

/** For a message that has been checked. */
export const treeOfProtobuf = (bytes: Buffer, type: MessageType) => message(new Cursor(bytes, 0, bytes.length), type)

function message(fields: Cursor, type: MessageType): Tree {
  const members = new Map<string, Tree>()
  while (fields.next()) {
    const declared = type.fields[fields.tag >>> 3]
    const field = declared?.tag === fields.tag ? declared : undefined
    const name = field?.name ?? `unknown field ${fields.tag >>> 3}, in base64`
    const value = field ? fieldValue(fields, field) : leaf(fields.bytes.toString('base64', fields.head, fields.end))
    const earlier = members.get(name)
    if (field && !field.repeated) members.set(name, value)
    else if (Array.isArray(earlier)) earlier.push(value)
    else members.set(name, [value])
  }
  return asJson(members, type) ?? members
}

function fieldValue(at: Cursor, { message: type, scalar }: Field): Tree {
  if (type) return message(at.enter(), type)
  if (scalar === 'string') return leaf(at.text)
  if (scalar === 'bytes') return leaf(at.bytes.toString('base64', at.start, at.end))
  if (scalar === 'bool') return leaf(at.int64 !== 0n)
  if (scalar === 'int') return String(at.int64)
  const number = at.bytes.readDoubleLE(at.start)
  return leaf(Number.isFinite(number) ? number : String(number))
}

/** The JSON that a Struct, a list or a Value stands for, unless that would hide something. */
function asJson(members: Map<string, Tree>, type: MessageType): Tree | undefined {
  const isList = type.name === 'ListValue'
  if (members.size === 0) return isList ? [] : undefined
  if (members.size > 1) return undefined
  if (isList) return members.get('values')
  if (type === VALUE) {
    const kind = VALUE.backwards.find(({ name }) => members.has(name))?.name
    return kind === 'nullValue' ? 'null' : kind && members.get(kind)
  }
  const entries = type === STRUCT ? members.get('fields') : undefined
  if (!Array.isArray(entries)) return undefined
  const object = new Map<string, Tree>()
  for (const entry of entries) {
    if (!(entry instanceof Map)) return undefined
    object.set(JSON.parse(String(entry.get('key') ?? '""')), entry.get('value') ?? 'null')
  }
  return object.size === entries.length ? object : undefined
}
