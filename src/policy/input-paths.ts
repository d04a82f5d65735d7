// Where a declared input lies in a caller's data. `order.amount` is `amount` inside `order`, or one key with a dot.
import { foldKey, type JsonObject } from '../core/json.js'

/** The keys of one object that some reader would take for the start of this path: `a`, `a.b` and `a.b.c`. */
export const startsOf = (name: string) => name.split('.').map((_, at, path) => path.slice(0, at + 1).join('.'))

/** Not a list, nor one of the classes that stand for a number or a text. */
const isPlain = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && [null, Object.prototype].includes(Object.getPrototypeOf(value))

/**
 * Undefined unless the data has exactly one reading of `name`, spelt as it is declared. A key that is itself one of the
 * `declared` inputs holds a plain value, and so leads to no other.
 */
export function valueAt(data: unknown, name: string, declared: readonly string[]): unknown {
  let value = data
  for (let rest = name; isPlain(value); ) {
    const isTop = rest === name
    const starts = rest.includes('.') ? startsOf(rest) : [rest]
    const wanted = starts.filter((start) => start === rest || !isTop || !declared.includes(start)).map(foldKey)
    const [key, rival] = Object.keys(value).filter((one) => wanted.includes(foldKey(one)))
    if (key === undefined || rival !== undefined) return undefined
    if (key === rest && (isTop || starts.length === 1)) return value[key]
    if (key !== starts[0]) return undefined
    value = value[key]
    rest = rest.slice(key.length + 1)
  }
  return undefined
}
