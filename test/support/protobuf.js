// Protobuf by hand, for bytes that no library would write.
export function varint(number) {
  const bytes = []
  let rest = number
  for (; rest > 127; rest = Math.floor(rest / 128)) bytes.push((rest % 128) | 128)
  return Buffer.from([...bytes, rest])
}

/** Takes texts, lists of bytes and buffers. */
export const join = (...pieces) => Buffer.concat(pieces.map((piece) => Buffer.from(piece)))

/** A length-delimited field. */
export function field(number, ...pieces) {
  const content = join(...pieces)
  return join(varint(number * 8 + 2), varint(content.length), content)
}

/** One entry of a Struct, with the fields of its Value. */
export const entry = (key, ...value) => field(1, field(1, key), field(2, ...value))

export const textValue = (text) => field(3, text)
export const structValue = (...entries) => field(5, ...entries)

export function numberValue(number) {
  const bytes = Buffer.alloc(9, 17)
  bytes.writeDoubleLE(number, 1)
  return bytes
}
