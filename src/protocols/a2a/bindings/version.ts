import type { A2aVersion } from '../../../core/a2a.js'
import { malformed } from '../../../core/refusal.js'
import type { Wire } from '../../http/wire.js'

export const VERSION_PARAMETER = 'A2A-Version'

/** The header's version, then the query's. Patch numbers do not count. */
function writtenVersions(wire: Wire): string[] {
  const inQuery = wire.query ? new URLSearchParams(wire.query).getAll(VERSION_PARAMETER) : []
  return [wire.header('a2a-version') ?? '', ...inQuery]
    .filter((written) => written !== '')
    .map((written) => written.replace(/^(\d+\.\d+)\.\d+$/, '$1'))
}

/** Undefined for a version that the gateway does not speak. No version at all means 0.3. */
export function requestedVersion(wire: Wire): A2aVersion | undefined {
  const usual = wire.header('a2a-version') === '1.0'
  const version = usual ? '1.0' : (writtenVersions(wire)[0] ?? '0.3')
  return version === '1.0' || version === '0.3' ? version : undefined
}

export const versionConflict = (wire: Wire) =>
  wire.query !== '' && new Set(writtenVersions(wire)).size > 1
    ? malformed('version', 'A2A-Version is given twice, and differs.')
    : undefined

export const unsupportedVersion = (why = 'The gateway speaks A2A 1.0 and 0.3.') =>
  malformed('version', `${why} Without an A2A-Version header, a call is 0.3.`)
