import { url as urlSchema } from '../../config/fields.js'
import { SIMPLE_NAME } from '../../core/names.js'
import { isProtected } from '../../core/net/address.js'
import { quote } from '../../core/text.js'

export interface Source {
  readonly url: URL
  /** The name that the user chose, if any. */
  readonly name: string | undefined
}

export const USE_A_BRIDGE = "Put a bridge in front of it, as docs/bridges.md shows, and give the bridge's URL."

const COMMAND =
  /^(?:stdio:|\.{0,2}\/|~\/|@|[^/:]*\s|(?:npx|bunx?|node|deno|uvx?|pipx|python[\d.]*|docker|podman|java|dotnet|go)$|[^:]*\.(?:[cm]?[jt]s|py|jar|exe)$|[\w-]*mcp[\w-]*$)/

export function checkName(name: string): void {
  if (SIMPLE_NAME.test(name)) return
  throw new Error(`${quote(name)} cannot be a name: use up to 63 letters, digits, dots, dashes and underscores`)
}

/** Reads `URL` or `NAME=URL`. */
export function parseSource(written: string, allowPlaintext: boolean): Source {
  if (written.startsWith('-')) throw new Error(`unknown option ${quote(written.replace(/=.*/s, ''))}: see --help`)
  const [, name, address = ''] = /^(?:([^:=\s]*)=)?(.*)$/s.exec(written) ?? []
  // The command is not repeated, since its arguments may hold a secret.
  if (COMMAND.test(address.trim())) {
    throw new Error(
      `A command stands in place of a URL. An MCP server on stdio has no address, and the gateway starts no programs.\n${USE_A_BRIDGE}`,
    )
  }
  if (name !== undefined) checkName(name)
  if (!urlSchema.safeParse(address).success) {
    const shown = quote(address.replace(/[^/]*@/, '…@'))
    if (/^(?:[\w.-]+|\[[\da-f:]+\])(?::\d+)?(?:\/|$)/.test(address) && /[.:]/.test(address))
      throw new Error(`${shown} needs https:// or http:// in front`)
    throw new Error(
      `${shown} is not an http:// or https:// URL with no password or fragment. For an MCP server on stdio, see docs/bridges.md`,
    )
  }
  const url = new URL(address)
  if (!isProtected(url) && !allowPlaintext) {
    throw new Error(`${url.origin} is plain HTTP beyond loopback: use https, or pass --unsafe-plaintext`)
  }
  return { url, name }
}
