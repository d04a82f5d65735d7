// W3C Baggage, as far as the gateway's own member goes.
import { unescape as percentDecode } from 'node:querystring'

const KEY = 'hopward'
/** Past these, OpenTelemetry drops members, and in Python the whole header. */
const MAX_BYTES = 8192
const MAX_MEMBERS = 180

/** In a message's body, where no limit on headers keeps it quick to read. */
export const MAX_BAGGAGE_LENGTH = 65_536

const TOKEN = "[\\w!#$%&'*+.^`|~-]+"
const VALUE = '[\\x21\\x23-\\x2b\\x2d-\\x3a\\x3c-\\x5b\\x5d-\\x7e]'
const ASSIGNED = `[ \\t]*=(?:[ \\t]*${VALUE}+)?`
const WELL_FORMED = new RegExp(`^${TOKEN}${ASSIGNED}(?:[ \\t]*;[ \\t]*${TOKEN}(?:${ASSIGNED})?)*$`)

/** Parsers decode a key and trim it, Python's reads `+` as a space, and some ignore case. */
const OWN_KEY = new RegExp(`^[\\s\\p{Cc}+]*${KEY}[\\s\\p{Cc}+]*$`, 'iu')

function isOwn(member: string): boolean {
  const [key = ''] = member.split(/[=;]/, 1)
  return OWN_KEY.test(key.includes('%') ? percentDecode(key) : key)
}

/** The values of every member that some parser would take for the gateway's. */
export const handlesIn = (baggage: string | undefined): string[] =>
  (baggage?.split(',') ?? []).filter(isOwn).map((member) => /^[^=;]*=([^;]*)/.exec(member)?.[1]?.trim() ?? '')

/** The other members as they came, or undefined if none is left. */
export function withoutHandles(baggage: string): string | undefined {
  const members = baggage.split(',')
  const others = members.filter((member) => !isOwn(member))
  return others.length === members.length ? baggage : others.join(',').trim() || undefined
}

/** The handle goes first. Members that could make a parser give up are left out, or a caller could cut the chain. */
export function withHandle(handle: string, others = ''): string {
  const members = [`${KEY}=${handle}`]
  let bytes = members.join().length
  for (const written of others.split(',')) {
    const member = written.trim()
    if (members.length === MAX_MEMBERS) break
    if (bytes + 1 + member.length > MAX_BYTES || !WELL_FORMED.test(member)) continue
    members.push(member)
    bytes += 1 + member.length
  }
  return members.join(',')
}

/** Takes the gateway's member out of a carrier, such as headers or MCP's `_meta`. */
export function dropHandles(carrier: { baggage?: unknown }): void {
  if (typeof carrier.baggage !== 'string') return
  carrier.baggage = withoutHandles(carrier.baggage)
  if (carrier.baggage === undefined) delete carrier.baggage
}
