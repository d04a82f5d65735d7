// Turns what was found into names and entries that a policy accepts, and says what had to be left out.
import { quote } from '../../core/text.js'
import { covers, normaliseUri } from '../../policy/resources.js'
import { SECTIONS } from '../../policy/schema.js'
import type { Source } from './discover.js'
import type { Found, FoundServer, Offer } from './found.js'

export interface PlannedEntry extends Offer {
  readonly range?: { readonly uri: string; readonly subtree: boolean }
}

type Resource = Offer & Required<Pick<PlannedEntry, 'range'>>

export interface Planned {
  readonly name: string
  readonly found: Found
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

export function planParties(sources: readonly (Source & { found: Found })[], tenant: string, caller: string) {
  const nameFor = namer([caller, ...sources.flatMap(({ name }) => name ?? [])])
  return sources.map(({ name, found }): Planned => {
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
            tools: nameable('tools', found.tools),
            prompts: nameable('prompts', found.prompts),
            resources: planResources(found, notes),
          }
    if (Object.values(sections).flat().length === 0) notes.push('it lists nothing that a rule could grant')
    return { name: `${tenant}/${name ?? nameFor(found.title, found.kind)}`, found, sections, notes }
  })
}

/** Entries may not overlap, so exact URIs go first, and then templates from the narrowest. */
function planResources({ resources, templates }: FoundServer, notes: string[]): PlannedEntry[] {
  const nameFor = namer()
  const entries = new Map<string, Resource>()
  const add = ({ name, description }: Offer, written: string, address: string, subtree: boolean) => {
    const uri = normaliseUri(address)
    const valid = SECTIONS.mcpServers.entry.safeParse({ resources: { one: { uri: address } } }).success
    if (uri === undefined || !valid) return notes.push(`left out, as no uri or under fits it: ${quote(written)}`)
    const range = { uri, subtree }
    if (entries.get(uri)?.range.subtree === subtree) return undefined
    const overlaps = (other: Resource) => covers(range, other.range.uri) || covers(other.range, uri)
    if (subtree && [...entries.values()].some(overlaps)) {
      return notes.push(`left out, as it overlaps another resource: ${quote(written)}`)
    }
    return entries.set(uri, { name: nameFor(name, 'resource'), description, range })
  }
  for (const resource of resources) add(resource, resource.uri, resource.uri, false)
  // `under` would grant more than a template with a variable anywhere but in its last segment.
  const bases = templates.map((template) => ({
    template,
    base: /^([^{]*\/)\{[^}]*\}$/.exec(template.uriTemplate)?.[1] ?? '',
  }))
  for (const { template, base } of bases.sort((a, b) => b.base.length - a.base.length)) {
    add(template, template.uriTemplate, base, true)
  }
  return [...entries.values()]
}
