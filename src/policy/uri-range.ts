// A URI goes to the server as it was written, so it is in a range only if every way of reading it is.

/** The URIs of one resource entry. */
export interface UriRange {
  /** As `comparable` gives it. */
  readonly uri: string
  /** Also everything below it, by whole segments. */
  readonly subtree: boolean
}

/** Parsing a host name takes time that grows with the square of its length. */
export const MAX_URI_BYTES = 8192
const MAX_DECODINGS = 4

const STEP_UP = /(?:^|[/\\=?&#;:])[\p{Cc} ]*\.\.[\p{Cc} ]*(?:$|[/\\?&#;])|\0/u
// A server that joins a part onto a folder would take these as a new root.
const NEW_ROOT = /^\s*(?:[/\\]|[a-z]:[/\\])|[/\\]{2}/i
// On Windows, `D:a` is on another drive. Outside `file:`, it is an ordinary key.
const DRIVE = /^\s*[a-z]:/i
// Escapes that are no UTF-8, and that old decoders take for ASCII.
const OVERLONG = /%(?:c[01]|e0%80)%[89ab]|%u[0-9a-f]{4}/i
const EMPTY_PATH = /^[^/]*\/\/[^/?#]+(?=$|[?#])/

const utf8 = new TextDecoder()
const percentDecode = (text: string) =>
  text.replace(/(?:%[0-9a-f]{2})+/gi, (run) =>
    utf8.decode(Uint8Array.from(run.slice(1).split('%'), (hex) => Number.parseInt(hex, 16))),
  )

/** As the official servers read it. */
export const parsed = (uri: string) => (URL.canParse(uri) ? new URL(uri).href : uri)

/** The parsed form where that differs only in case and escapes. Otherwise the text, which then equals only itself. */
export function comparable(uri: string): string {
  const normal = parsed(uri)
  const loose = (text: string) => percentDecode(text.replace(EMPTY_PATH, '$&/')).toLowerCase()
  return normal === uri || loose(normal) === loose(uri) ? normal : uri
}

/** `uri` is as `comparable` gives it. */
export function covers({ uri: base, subtree }: UriRange, uri: string): boolean {
  if (uri === base) return true
  const below = subtree && uri.startsWith(base) ? partBelow(base, uri.slice(base.length)) : undefined
  if (below === undefined) return false
  const path = below.replace(/[?#].*/s, '')
  // Below a bare scheme, a drive letter is the first segment like any other.
  const rooted = /:\/*$/.test(base) ? path.replace(/^[a-z]:/i, 'drive') : path
  if (base.startsWith('file:') && inSomeReading(rooted, DRIVE)) return false
  return !inSomeReading(below, STEP_UP) && !inSomeReading(rooted, NEW_ROOT)
}

/** What follows the boundary, if `rest` starts at one. */
function partBelow(base: string, rest: string): string | undefined {
  if (/^[^/:]+:$/.test(base)) return rest.replace(base === 'file:' ? /^\/{1,3}/ : /^\/\//, '')
  if (base === 'file://') return rest.replace(/^\//, '')
  // After a host, a colon could start a password, and the host would follow it.
  if (/[/\\:]$/.test(base) && !/^[^/]*\/\/[^/]*:$/.test(base)) return rest
  if (rest.startsWith('/')) return rest.slice(1)
  // To a server that reads it as a file name, `C#/a` is in another folder than `C`.
  const suffix = base.startsWith('file:') ? /^\?[^/\\]*$/ : /^[?#][^/\\]*$/
  return suffix.test(rest) && !/[?#]/.test(base) ? rest : undefined
}

/** Servers decode once, twice or not at all, and URL parsers skip tabs and line breaks. */
function inSomeReading(text: string, danger: RegExp): boolean {
  let reading = text
  for (let round = 0; round <= MAX_DECODINGS; round++) {
    reading = reading.replace(/[\t\n\r]/g, '').normalize('NFKC')
    if (danger.test(reading) || OVERLONG.test(reading)) return true
    const decoded = percentDecode(reading)
    if (decoded === reading) return false
    reading = decoded
  }
  return true
}
