import { compareText } from '../core/collections.js'
import type { Merged } from './merge.js'
import type { RateLimit } from './model.js'
import type { Names } from './patterns.js'

/** A caller's own limits come first, so that calls which they refuse do not use up the tenant's. */
export function compileRateLimits(merged: Merged, names: Names): RateLimit[] {
  const limits = [...merged.rateLimits].map(
    ([name, { value, file, path }]): RateLimit => ({
      id: `rateLimits.${name}`,
      from: names.resolve('caller', { value: value.from, file, path: [...path, 'from'] }),
      per: value.per,
      requests: value.requests,
      every: value.every,
      streams: value.streams,
    }),
  )
  return limits.sort((a, b) => compareText(a.per, b.per) || a.every - b.every || compareText(a.id, b.id))
}
