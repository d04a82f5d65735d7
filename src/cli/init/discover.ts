import { Agent } from 'undici'
import { url as urlSchema } from '../../config/fields.js'
import { SIMPLE_NAME } from '../../core/names.js'
import { isProtected } from '../../core/net/address.js'
import { mapInParallel } from '../../core/parallel.js'
import { errorMessage, quote } from '../../core/text.js'
import type { Found } from './found.js'
import { namesCard, readAgent } from './read-agent.js'
import { readServer } from './read-server.js'

export interface Source {
  readonly url: URL
  /** The name that the user chose, if any. */
  readonly name: string | undefined
}

export function checkName(name: string): void {
  if (SIMPLE_NAME.test(name)) return
  throw new Error(`${quote(name)} cannot be a name: use up to 63 letters, digits, dots, dashes and underscores`)
}

/** Reads `URL` or `NAME=URL`. */
export function parseSource(written: string, allowPlaintext: boolean): Source {
  const [, name, address = ''] = /^(?:([^:=]*)=)?(.*)$/s.exec(written) ?? []
  if (name !== undefined) checkName(name)
  if (!urlSchema.safeParse(address).success) {
    const shown = quote(address.replace(/[^/]*@/, '…@'))
    throw new Error(`${shown} is not an http:// or https:// URL with no password or fragment`)
  }
  const url = new URL(address)
  if (!isProtected(url) && !allowPlaintext) {
    throw new Error(`${url.origin} is plain HTTP beyond loopback: use https, or pass --unsafe-plaintext`)
  }
  return { url, name }
}

/** What stands at each URL. Throws with every failure, since a draft that lacks something would mislead. */
export async function discover(sources: readonly Source[]): Promise<(Source & { found: Found })[]> {
  const dispatcher = new Agent()
  const results = await mapInParallel([...sources], 8, (source) => identify(source, dispatcher))
  await dispatcher.destroy()
  const failures = results.filter((result) => typeof result === 'string')
  if (failures.length > 0) throw new Error([...failures, 'Nothing was written.'].join('\n'))
  return results.filter((result) => typeof result !== 'string')
}

async function identify(source: Source, dispatcher: Agent) {
  const { url } = source
  const readers = [
    ['as an agent', () => readAgent(url, dispatcher)] as const,
    ...(namesCard(url) ? [] : [['as an MCP server', () => readServer(url)] as const]),
  ]
  const causes: string[] = []
  for (const [role, read] of readers) {
    try {
      return { ...source, found: await read() }
    } catch (error) {
      // A message may hold a whole page from the other side.
      causes.push(`  ${role}: ${errorMessage(error).replace(/\s+/g, ' ').slice(0, 300)}`)
    }
  }
  return [`Cannot read ${url.origin}${url.pathname}`, ...causes].join('\n')
}
