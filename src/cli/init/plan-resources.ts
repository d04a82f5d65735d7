import { quote } from '../../core/text.js'
import { findTemplate } from '../../policy/resources.js'
import { SECTIONS } from '../../policy/schema.js'
import { comparable, covers, parsed, type UriRange } from '../../policy/uri-range.js'
import type { Addressed, FoundServer } from './found.js'

export interface PlannedResource extends Addressed {
  readonly range: UriRange
}

const fitsPolicy = (uri: string) => SECTIONS.mcpServers.entry.safeParse({ resources: { one: { uri } } }).success

/** The narrowest entry that the gateway would match with the whole template. */
function rangeOfTemplate(template: string): UriRange | undefined {
  const [fixed = ''] = template.split('{')
  return [fixed, fixed.replace(/\?.*/s, '')]
    .filter(fitsPolicy)
    .map((uri) => ({ uri: comparable(uri), subtree: fixed !== template }))
    .find((range) => findTemplate([{ id: '', range }], template))
}

const holds = (outer: UriRange, inner: UriRange) =>
  covers(outer, inner.uri) || covers({ ...outer, uri: parsed(outer.uri) }, parsed(inner.uri))

/** Entries may not overlap. The widest stays, so that all that the server lists can be granted. */
export function planResources({ resources, templates }: FoundServer, notes: string[]): PlannedResource[] {
  const exact = (uri: string) => (fitsPolicy(uri) ? { uri: comparable(uri), subtree: false } : undefined)
  const candidates = [
    ...resources.map((offer) => ({ ...offer, range: exact(offer.uri) })),
    ...templates.map((offer) => ({ ...offer, range: rangeOfTemplate(offer.uri) })),
  ].flatMap(({ range, ...offer }) => {
    if (range) return { ...offer, range }
    notes.push(`left out, as no uri or under fits it: ${quote(offer.uri)}`)
    return []
  })

  const subtrees: PlannedResource[] = []
  const byUri = new Map<string, PlannedResource>()
  const width = ({ range }: PlannedResource) => (range.subtree ? range.uri.length : Number.MAX_SAFE_INTEGER)
  for (const one of candidates.toSorted((a, b) => width(a) - width(b))) {
    const { range } = one
    const outer = byUri.get(parsed(range.uri)) ?? subtrees.find((other) => holds(other.range, range))
    if (!outer) {
      byUri.set(parsed(range.uri), one)
      if (range.subtree) subtrees.push(one)
      if (range.subtree && !/^[^{]*\{[^}]*\}$/.test(one.uri)) {
        notes.push(`under: ${quote(range.uri)} covers more than the template ${quote(one.uri)}`)
      }
    } else if (!covers(outer.range, range.uri)) {
      notes.push(`left out, as it overlaps another resource: ${quote(one.uri)}`)
    } else if (outer.uri !== one.uri) {
      notes.push(`${quote(one.uri)} has no entry of its own, as the one for ${quote(outer.uri)} covers it`)
    }
  }
  const kept = new Set(byUri.values())
  return candidates.filter((one) => kept.has(one))
}
