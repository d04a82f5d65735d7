/** The objects that have the same keys in the same order. Records come in few shapes, so each is sorted once. */
interface Shape {
  readonly longer: Map<string, Shape>
  members?: readonly { readonly key: string; readonly label: string }[]
}

const MAX_SHAPES = 10_000
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what JSON escapes
const NEEDS_ESCAPE = /["\\\u0000-\u001f\ud800-\udfff]/

const empty: Shape = { longer: new Map() }
let shapes = 0

function membersOf(object: object) {
  if (shapes > MAX_SHAPES) {
    empty.longer.clear()
    shapes = 0
  }
  const keys = Object.keys(object)
  let shape = empty
  for (const key of keys) {
    let next = shape.longer.get(key)
    if (!next) {
      next = { longer: new Map() }
      shape.longer.set(key, next)
      shapes++
    }
    shape = next
  }
  shape.members ??= keys.sort().map((key) => ({ key, label: `${JSON.stringify(key)}:` }))
  return shape.members
}

/** JSON with sorted keys and no spaces, as in RFC 8785. It takes the place of `JSON.stringify` for every record. */
export function canonicalJson(value: unknown): string {
  if (typeof value === 'string') return NEEDS_ESCAPE.test(value) ? JSON.stringify(value) : `"${value}"`
  if (typeof value === 'number') return Number.isFinite(value) ? `${value}` : 'null'
  if (typeof value === 'boolean') return `${value}`
  if (typeof value !== 'object' || value === null) return 'null'
  let text = ''
  let comma = ''
  if (Array.isArray(value)) {
    for (const item of value) {
      text += comma + canonicalJson(item)
      comma = ','
    }
    return `[${text}]`
  }
  const object = value as Record<string, unknown>
  if (typeof object.toJSON === 'function') return canonicalJson(object.toJSON())
  for (const { key, label } of membersOf(object)) {
    const member = object[key]
    if (member === undefined) continue
    text += comma + label + canonicalJson(member)
    comma = ','
  }
  return `{${text}}`
}

const ESCAPES = /\\(?:(ud[89a-f]..)|.)/g

/** Half a surrogate pair becomes U+FFFD. A collector would do the same, and so change the record after it was hashed. */
export function wellFormedJson(value: unknown): string {
  const text = canonicalJson(value)
  if (!text.includes('\\ud')) return text
  return canonicalJson(JSON.parse(text.replace(ESCAPES, (whole, half) => (half ? '\ufffd' : whole))))
}
