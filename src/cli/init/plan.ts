// Turns what was found into names and entries that a policy accepts, and says what had to be left out.
import { unique } from '../../core/collections.js'
import { quote } from '../../core/text.js'
import { SECTIONS } from '../../policy/schema.js'
import type { UriRange } from '../../policy/uri-range.js'
import type { Credentials, Target } from './credentials.js'
import type { Found, Offer } from './found.js'
import { type PlannedResource, planResources } from './plan-resources.js'
import { type Suggestion, withSuggestions } from './suggest-marks.js'

export interface PlannedEntry extends Offer {
  readonly range?: UriRange
  readonly suggestion?: Suggestion | undefined
}

export interface Planned {
  readonly name: string
  readonly found: Found
  readonly credentials: Credentials
  /** By the key under which they stand in the policy. */
  readonly sections: Readonly<Record<string, readonly PlannedEntry[]>>
  readonly notes: readonly string[]
}

/** Hands out simple names, numbering those that are taken. */
function namer(reserved: readonly string[] = []) {
  const taken = new Set(reserved)
  const counts = new Map<string, number>()
  return (title: string, fallback: string) => {
    const words = title
      .normalize('NFKD')
      .replace(/\p{M}/gu, '')
      .toLowerCase()
      .match(/[a-z0-9]+/g)
    const base = words?.join('-').slice(0, 48) ?? fallback
    let name = base
    while (taken.has(name)) {
      counts.set(base, (counts.get(base) ?? 1) + 1)
      name = `${base}-${counts.get(base)}`
    }
    taken.add(name)
    return name
  }
}

export function planParties(sources: readonly (Target & { found: Found })[], tenant: string, caller: string) {
  const nameFor = namer([caller, ...sources.flatMap(({ name }) => name ?? [])])
  return sources.map(({ name, found, credentials }): Planned => {
    const notes = [...found.notes]
    const schema = SECTIONS[found.kind === 'agent' ? 'agents' : 'mcpServers'].entry
    const nameable = (section: string, offers: readonly Offer[]) =>
      [...new Map(offers.map((offer) => [offer.name, offer])).values()].filter(({ name }) => {
        if (name !== '__proto__' && schema.safeParse({ [section]: { [name]: {} } }).success) return true
        notes.push(`left out of ${section}, as a policy cannot hold the name: ${quote(name)}`)
        return false
      })
    const sections: Planned['sections'] =
      found.kind === 'agent'
        ? { skills: nameable('skills', found.skills) }
        : {
            tools: withSuggestions(nameable('tools', found.tools)),
            prompts: nameable('prompts', found.prompts),
            resources: named(planResources(found, notes)),
          }
    if (Object.values(sections).flat().length === 0) notes.push('it lists nothing that a rule could grant')
    const fullName = `${tenant}/${name ?? nameFor(found.title, found.kind)}`
    return { name: fullName, found, credentials, sections, notes: unique(notes) }
  })
}

function named(resources: readonly PlannedResource[]): PlannedEntry[] {
  const nameFor = namer()
  return resources.map((resource) => ({ ...resource, name: nameFor(resource.name, 'resource') }))
}
