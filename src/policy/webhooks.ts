import { MAX_URI_BYTES } from './uri-range.js'

// The agent parses the URL again, so only spellings that all parsers read alike are accepted.
const PLAIN_URL =
  /^https?:\/\/(?:[a-z0-9._-]+|\[[0-9a-f:]+\])(?::\d+)?(\/[\w\-.~!$&'()*+,=:@%/]*)?(?:\?[!"$-[\]-~]*)?$/i
const AMBIGUOUS_PATH = /\/\/|\/\.\.?(?:\/|$)|%(?:2[ef5]|5c|3b|[01][0-9a-f])/i

export function parseWebhook(url: string): URL | undefined {
  const match = url.length <= MAX_URI_BYTES && PLAIN_URL.exec(url)
  return match && !AMBIGUOUS_PATH.test(match[1] ?? '') && URL.canParse(url) ? new URL(url) : undefined
}

const withSlash = (path: string) => (path.endsWith('/') ? path : `${path}/`)

/** The allow-list entry that covers `url`: the same origin, and whole path segments. */
export function matchWebhook(allowed: readonly string[], url: string): string | undefined {
  const target = parseWebhook(url)
  if (!target) return undefined
  return allowed.find((entry) => {
    const { origin, pathname } = new URL(entry)
    return origin === target.origin && withSlash(target.pathname).startsWith(withSlash(pathname))
  })
}
