import { z } from 'zod'

export const KIB = 1024
export const MIB = 1024 * KIB
export const GIB = 1024 * MIB

/** By the unit in lower case, without its final b. */
const UNITS: Record<string, number> = { '': 1, ki: KIB, mi: MIB, gi: GIB, k: 1e3, m: 1e6, g: 1e9 }
const SIZE = /^(?:\d+(?: ?B)?|\d+(?:\.\d+)? ?(?:[KMGkmg][Ii][Bb]?|[KMGk]B))$/
/** Docker, Kubernetes and Redis each read these in their own way. */
const AMBIGUOUS = /^(\d+(?:\.\d+)?) ?([kmg])b?$/i
const HINT = 'expected a number of bytes, or a size such as 512KiB, 384MiB or 1GiB'

function whyNot(written: unknown): string {
  const [, amount, letter] = AMBIGUOUS.exec(String(written)) ?? []
  if (!letter) return HINT
  const start = amount + letter.toUpperCase()
  return `${written} could count in units of 1,024 or of 1,000: write ${start}iB for the first, or ${start}B`
}

function bytesIn(written: string): number {
  const unit = written.toLowerCase().replace(/^[\d. ]+|b$/g, '')
  return Math.round(Number.parseFloat(written) * (UNITS[unit] ?? 0))
}

export function formatSize(bytes: number): string {
  const [name, unit] = Object.entries({ GiB: GIB, MiB: MIB, KiB: KIB }).find(([, unit]) => bytes % unit === 0) ?? []
  return unit ? `${bytes / unit} ${name}` : `${bytes} bytes`
}

/** In bytes. */
export function size(min: number, max: number) {
  const range = `must be from ${formatSize(min)} to ${formatSize(max)}`
  const written = z.string().regex(SIZE, { error: ({ input }) => whyNot(input) })
  return z.union([written.transform(bytesIn), z.int(HINT)]).pipe(z.number().min(min, range).max(max, range))
}
