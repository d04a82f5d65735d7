/** The URIs of one resource entry. */
export interface UriRange {
  readonly uri: string
  /** Also everything below it, by whole segments. */
  readonly subtree: boolean
}

interface Entry {
  readonly id: string
  readonly range: UriRange | undefined
}

// What a server could still turn into a step upwards after the URI has been normalised.
const ESCAPES_RANGE = /(?:^|[/=?&#;:])\.\.?(?:$|[/?&#;])|\\|%(?:2e|2f|5c|25|00)/i

/** Parsing a host name takes time that grows with the square of its length. */
export const MAX_URI_BYTES = 8192

/** As the official servers read it. */
export const normaliseUri = (uri: string) =>
  Buffer.byteLength(uri) <= MAX_URI_BYTES && URL.canParse(uri) ? new URL(uri).href : undefined

export function covers({ uri: base, subtree }: UriRange, uri: string): boolean {
  if (uri === base) return true
  if (!subtree || !uri.startsWith(base)) return false
  const rest = uri.slice(base.length)
  if (!/[/:]$/.test(base) && !rest.startsWith('/')) return false
  // A server that joins the rest onto a folder would take a leading slash as the root.
  return !ESCAPES_RANGE.test(rest) && !(base.slice(-1) + rest).includes('//')
}

export function findResource(skills: Iterable<Entry>, uri: string): Entry | undefined {
  const normal = normaliseUri(uri)
  if (normal === undefined) return undefined
  for (const skill of skills) if (skill.range && covers(skill.range, normal)) return skill
  return undefined
}

/** A template belongs to the entry that covers whatever may follow its fixed beginning. */
export function findTemplate(skills: Iterable<Entry>, template: string): Entry | undefined {
  const cut = template.indexOf('{')
  if (cut === -1) return findResource(skills, template)
  const subtrees = [...skills].filter(({ range }) => range?.subtree)
  return findResource(subtrees, `${template.slice(0, cut)}${template[cut + 1] === '/' ? '/' : ''}x`)
}

export const PROMPT = 'prompt:'
export const RESOURCE = 'resource:'

/** No entry can have this id, so a call that is given it is judged like one for any unknown tool. */
export const UNLISTED = '*'

export const toolId = (name: string) => (name.startsWith(PROMPT) || name.startsWith(RESOURCE) ? UNLISTED : name)

export const resourceId = (server: { readonly skills: ReadonlyMap<string, Entry> }, uri: string) =>
  findResource(server.skills.values(), uri)?.id ?? UNLISTED
