import { text } from '../core/files/fields.js'

/** Any page can send `Origin: null`, from a sandboxed frame, so allowing it takes a word that says so. */
const UNSAFE_NULL = 'unsafe-null'

const ORIGIN = /^([a-z][a-z0-9+.-]*):\/\/([^\s/?#@:\\[\]]*|\[[0-9a-f:.]+\])(?::(\d+|\*))?$/
const isWeb = (scheme: string) => scheme === 'http' || scheme === 'https'

/** An entry in the spelling that browsers send, or undefined if it is neither an origin nor a pattern. */
function readEntry(written: string): string | undefined {
  const entry = written.toLowerCase().replace(/(?<!\/)\/$/, '')
  if (entry === UNSAFE_NULL || entry === 'file://') return entry
  const [, scheme = '', host = '', port] = ORIGIN.exec(entry) ?? []
  if (!host) return undefined
  if (!isWeb(scheme)) return !entry.includes('*') || entry === `${scheme}://*` ? entry : undefined

  const subdomains = /^\*\.[^.]+\.[^.]/.test(host) ? '*.' : ''
  const name = host.slice(subdomains.length)
  const address = `${scheme}://${name}${port && port !== '*' ? `:${port}` : ''}`
  if (name.includes('*') || !URL.canParse(address)) return undefined
  return `${scheme}://${subdomains}${new URL(address).host}${port === '*' ? ':*' : ''}`
}

export const webOrigin = text
  .refine((written) => readEntry(written) !== undefined, {
    error: ({ input }) =>
      input === 'null'
        ? `any page can send the origin null; write ${UNSAFE_NULL} to allow it all the same`
        : 'expected an origin with no path, or a pattern such as http://localhost:*, https://*.example.com or moz-extension://*',
  })
  .transform((written) => readEntry(written) ?? written)

/** `exact` names one site or program. `pattern` also covers pages that the operator has never seen. */
export function matchOrigin(allowed: readonly string[], sent: string): 'exact' | 'pattern' | undefined {
  const origin = sent.toLowerCase()
  if (origin === 'null') return allowed.includes(UNSAFE_NULL) ? 'pattern' : undefined
  if (origin === 'file://') return allowed.includes(origin) ? 'pattern' : undefined
  const [, scheme, host, port] = ORIGIN.exec(origin) ?? []
  if (!host || origin.includes('*')) return undefined
  if (allowed.includes(origin)) return 'exact'
  const covers = (entry: string) => {
    const [, itsScheme, itsHost = '', itsPort] = ORIGIN.exec(entry) ?? []
    const isHost = itsHost.startsWith('*') ? host.endsWith(itsHost.slice(1)) : host === itsHost
    return scheme === itsScheme && isHost && (itsPort === '*' || itsPort === port)
  }
  return allowed.some(covers) ? 'pattern' : undefined
}
