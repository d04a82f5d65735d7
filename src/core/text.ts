import { hash } from 'node:crypto'
import { distance } from 'fastest-levenshtein'

const strictUtf8 = new TextDecoder('utf-8', { fatal: true })

/** Drops a byte order mark; undefined when the bytes are not UTF-8. */
export function decodeUtf8(bytes: Uint8Array): string | undefined {
  try {
    return strictUtf8.decode(bytes)
  } catch {
    return undefined
  }
}

export const sha256 = (data: string | Buffer) => hash('sha256', data, 'base64url')

/** Quotes outsiders' text for a message, cut short so that it cannot fill a log. */
export const quote = (text: string) => JSON.stringify(text.length > 120 ? `${text.slice(0, 120)}…` : text)

const escapeUnit = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`

/** Shows control and invisible characters as JSON escapes, so that they can neither act on a terminal nor hide. */
export const printable = (text: string) =>
  text.replace(/[^\P{Cc}\n\t]|\p{Cf}/gu, (character) => character.split('').map(escapeUnit).join(''))

/** Keeps outsiders' text from starting a line of its own. */
export const oneLine = (text: string) => text.replace(/[\n\t]/g, (character) => JSON.stringify(character).slice(1, -1))

export const plural = (count: number, noun: string) => `${count} ${noun}${count === 1 ? '' : 's'}`

export function errorMessage(error: unknown): string {
  if (!(error instanceof Error)) return String(error)
  const { code, path, address, port } = error as NodeJS.ErrnoException & { address?: string; port?: number }
  if (code === 'ENOENT' && path) return `there is nothing at ${path}`
  if (code === 'EADDRINUSE') return `port ${port} of ${address} is already in use: choose another`
  const own = error.message || code || error.name
  return error.cause instanceof Error ? `${own}: ${errorMessage(error.cause)}` : own
}

/** The closest known name or, when none is close, the choices. */
export function suggest(wrong: string, known: Iterable<string>): string | undefined {
  const ranked = [...known]
    .map((name) => ({ name, cost: distance(wrong.toLowerCase(), name.toLowerCase()) }))
    .sort((a, b) => a.cost - b.cost)
  const best = ranked[0]
  if (!best) return undefined
  if (best.cost <= Math.max(2, wrong.length / 3)) return `did you mean ${quote(best.name)}?`
  const names = ranked.slice(0, 12).map(({ name }) => name)
  return `choose from ${names.join(', ')}${ranked.length > names.length ? ', …' : ''}`
}

/** As a policy would write it, such as 1h30m. */
export function describeDuration(milliseconds: number): string {
  let [rest, text] = [milliseconds, '']
  for (const [unit, size] of Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 })) {
    if (rest >= size) text += `${Math.floor(rest / size)}${unit}`
    rest %= size
  }
  return text || '0s'
}
