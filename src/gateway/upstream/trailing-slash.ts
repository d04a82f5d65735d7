import type { IncomingHttpHeaders } from 'node:http'

/**
 * The path to which a reply redirects, if that is the same but for a trailing slash. Only the path is taken, so a
 * server behind a TLS terminator may get its own scheme and port wrong.
 */
export function slashRedirect(origin: string, path: string, status: number, { location }: IncomingHttpHeaders) {
  if ((status !== 307 && status !== 308) || typeof location !== 'string') return undefined
  const from = new URL(origin + path)
  if (!URL.canParse(location, from.href)) return undefined
  const to = new URL(location, from)
  const differsBySlash = to.pathname === `${from.pathname}/` || from.pathname === `${to.pathname}/`
  const keepsRest = to.hostname === from.hostname && String(to.searchParams) === String(from.searchParams)
  return differsBySlash && keepsRest ? to.pathname + from.search : undefined
}
