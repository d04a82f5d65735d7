// Whoever gets past these checks acts as the agent.
import { hash, timingSafeEqual } from 'node:crypto'
import { isLoopback } from '../../core/net/address.js'
import { Refusal } from '../../core/refusal.js'
import { quote } from '../../core/text.js'
import type { Wire } from '../../protocols/http/wire.js'

const HOST = /^(\[[\da-f:.]+\]|[\w.-]+)(?::\d{1,5})?$/

const digest = (text: string) => hash('sha256', text, 'buffer')

/** The request's address without the entry's secret. Undefined if it does not start with that. */
export function belowSecret(address: string, secret: string | undefined): string | undefined {
  if (secret === undefined) return address
  const [, given = '', rest = ''] = /^\/([^/?]*)(.*)$/.exec(address) ?? []
  return timingSafeEqual(digest(given), digest(secret)) ? rest || '/' : undefined
}

export const WRONG_SECRET = new Refusal('unknown_caller', {
  message: "The URL's path must start with the secret of this outbound entry.",
  detail: "the path does not start with the entry's secret",
})

/** Any page can send requests to loopback, and with a name of its own that resolves there, read the answers too. */
export function fromBrowser(wire: Wire): Refusal | undefined {
  const origin = wire.header('origin')
  // A page's plain GET names no origin.
  if (origin !== undefined || wire.header('sec-fetch-site') !== undefined) {
    return new Refusal('not_allowed', {
      message: 'The outbound listener takes no calls from a browser.',
      detail: `the call is from a browser${origin === undefined ? '' : `, for the origin ${quote(origin)}`}`,
    })
  }
  const host = wire.header('host') ?? ''
  if (isLoopback(HOST.exec(host.toLowerCase())?.[1] ?? '')) return undefined
  return new Refusal('not_allowed', {
    message: 'Call the outbound listener as 127.0.0.1 or localhost.',
    detail: `the Host ${quote(host)} is not loopback`,
  })
}
