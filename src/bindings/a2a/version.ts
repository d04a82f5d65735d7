import { malformed, type Refusal } from '../../core/refusal.js'
import type { Wire } from '../wire.js'
import type { A2aVersion } from './dialect.js'

export function requestedVersion(wire: Wire): A2aVersion | Refusal {
  const written = wire.header('a2a-version') || (wire.query && new URLSearchParams(wire.query).get('A2A-Version'))
  // Patch numbers do not count, and no version at all means 0.3.
  if (/^1\.0(?:\.\d+)?$/.test(written || '0.3')) return '1.0'
  return malformed('version', 'This A2A version is not supported. Send the header A2A-Version: 1.0.')
}
