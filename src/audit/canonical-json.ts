type Members = Record<string, unknown>

/** The same value with its keys in order at every depth. What is in order already is not copied. */
function sorted(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value
  if (Array.isArray(value)) return value.some((item) => typeof item === 'object') ? value.map(sorted) : value
  const object = value as Members
  if (typeof object.toJSON === 'function') return sorted(object.toJSON())
  let result = object
  let previous = ''
  let isInOrder = true
  for (const key in object) {
    const member = object[key]
    if (member === undefined) continue
    if (key < previous) isInOrder = false
    previous = key
    const inner = typeof member === 'object' ? sorted(member) : member
    if (inner === member) continue
    if (result === object) result = { ...object }
    result[key] = inner
  }
  return isInOrder ? result : reordered(result)
}

function reordered(object: Members): Members {
  const keys = Object.keys(object).sort()
  // A copy would list "9" before "10" again, and take `__proto__` for its prototype.
  if (keys.some((key) => key < 'A' || key === '__proto__')) return new Proxy(object, { ownKeys: () => keys })
  const copy: Members = {}
  for (const key of keys) copy[key] = object[key]
  return copy
}

/** JSON with sorted keys and no spaces, as in RFC 8785. It is quickest where the keys are sorted already. */
export const canonicalJson = (value: object): string => JSON.stringify(sorted(value))

const ESCAPES = /\\(?:(ud[89a-f]..)|.)/g

/** Half a surrogate pair becomes U+FFFD. A collector would do the same, and so change the record after it was hashed. */
export function wellFormedJson(value: object): string {
  const text = canonicalJson(value)
  if (!text.includes('\\ud')) return text
  return canonicalJson(JSON.parse(text.replace(ESCAPES, (whole, half) => (half ? '\ufffd' : whole))))
}
