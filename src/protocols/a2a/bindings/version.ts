import type { A2aVersion } from '../../../core/a2a.js'
import { malformed } from '../../../core/refusal.js'
import type { Wire } from '../../http/wire.js'

/** Undefined for a version that the gateway does not speak. */
export function requestedVersion(wire: Wire): A2aVersion | undefined {
  const written = wire.header('a2a-version') || (wire.query && new URLSearchParams(wire.query).get('A2A-Version'))
  // No version at all means 0.3, and patch numbers do not count.
  return /^(1\.0|0\.3)(?:\.\d+)?$/.exec(written || '0.3')?.[1] as A2aVersion | undefined
}

export const unsupportedVersion = (why = 'The gateway speaks A2A 1.0 and 0.3.') =>
  malformed('version', `${why} Without an A2A-Version header, a call is 0.3.`)
