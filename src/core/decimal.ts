// Exact decimals, as text in one spelling: plain digits with no exponent and no spare zeros, such as `0` or `-12.5`.

/** On each side of the point. Every double fits. */
const MAX_DIGITS = 400
/** Most amounts come in the one spelling already. */
const PLAIN = /^(?:0|[1-9]\d{0,20})(?:\.\d{0,20}[1-9])?$/

/** The decimal that a JSON or YAML number spells. Undefined for other text, or past `MAX_DIGITS`. */
export function toDecimal(literal: string): string | undefined {
  if (PLAIN.test(literal)) return literal
  if (literal.length > 3 * MAX_DIGITS) return undefined
  const [, sign, whole = '', fraction = '', exponent = '0'] =
    /^([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d+))?$/.exec(literal) ?? []
  const all = whole + fraction
  if (all === '') return undefined
  const start = all.search(/[1-9]/)
  if (start === -1) return '0'
  const digits = all.slice(start).replace(/0+$/, '')
  const point = whole.length - start + Number(exponent)
  if (point > MAX_DIGITS || digits.length - point > MAX_DIGITS) return undefined
  const before = point > 0 ? digits.slice(0, point).padEnd(point, '0') : '0'
  const after = point > 0 ? digits.slice(point) : '0'.repeat(-point) + digits
  return `${sign === '-' ? '-' : ''}${before}${after && `.${after}`}`
}

/** As whole numbers of their smallest unit. */
function aligned(one: string, other: string): [a: bigint, b: bigint, places: number] {
  const places = Math.max(placesOf(one), placesOf(other))
  return [unitsOf(one, places), unitsOf(other, places), places]
}

function placesOf(decimal: string): number {
  const point = decimal.indexOf('.')
  return point === -1 ? 0 : decimal.length - point - 1
}

const unitsOf = (decimal: string, places: number) =>
  BigInt(decimal.replace('.', '') + '0'.repeat(places - placesOf(decimal)))

function spell(units: bigint, places: number): string {
  if (units < 0n) return `-${spell(-units, places)}`
  const digits = String(units).padStart(places + 1, '0')
  return places === 0 ? digits : `${digits.slice(0, -places)}.${digits.slice(-places)}`.replace(/\.?0*$/, '')
}

export function plus(one: string, other: string): string {
  const [a, b, places] = aligned(one, other)
  return spell(a + b, places)
}

export function minus(one: string, other: string): string {
  const [a, b, places] = aligned(one, other)
  return spell(a - b, places)
}

export function exceeds(one: string, other: string): boolean {
  const [a, b] = aligned(one, other)
  return a > b
}

export const isNegative = (decimal: string) => decimal.startsWith('-')
