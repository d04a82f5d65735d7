import { comparable, covers, MAX_URI_BYTES, type UriRange } from './uri-range.js'

interface Entry {
  readonly id: string
  readonly range: UriRange | undefined
}

export function findResource(skills: Iterable<Entry>, uri: string): Entry | undefined {
  if (Buffer.byteLength(uri) > MAX_URI_BYTES) return undefined
  const sought = comparable(uri)
  for (const skill of skills) if (skill.range && covers(skill.range, sought)) return skill
  return undefined
}

/** A template belongs to the entry that covers whatever may follow its fixed beginning. */
export function findTemplate(skills: Iterable<Entry>, template: string): Entry | undefined {
  const cut = template.indexOf('{')
  if (cut === -1) return findResource(skills, template)
  if (/\/\.\.(?:$|[/{])/.test(template)) return undefined
  const subtrees = [...skills].filter(({ range }) => range?.subtree)
  const operator = /^[/?#&]/.exec(template.slice(cut + 1))?.[0] ?? ''
  const head = template.slice(0, cut)
  const entry = findResource(subtrees, `${head}${operator}x`)
  // An expression with an operator may expand to nothing, and what follows it then continues the head.
  const tail = template
    .slice(cut)
    .replace(/^(?:\{[/?#&][^}]*\})*/, '')
    .replace(/\{.*/s, 'x')
  return !entry || /^(?:$|[/?#&])/.test(tail) ? entry : findResource([entry], head + tail)
}

export const PROMPT = 'prompt:'
export const RESOURCE = 'resource:'

/** No entry can have this id, so a call that is given it is judged like one for any unknown tool. */
export const UNLISTED = '*'

/** The id of the entry that stands for all that an observed server has and the policy does not list. */
export const ANY_UNLISTED = `${UNLISTED} (unlisted)`

export const toolId = (name: string) => (name.startsWith(PROMPT) || name.startsWith(RESOURCE) ? UNLISTED : name)

/** Tells the audit log which URI lacks an entry, without the parts that may hold a secret. */
export function unlistedResource(uri: string): string {
  const shown = uri.replace(/^([^/]*\/\/).*@/s, '$1…@').replace(/[?#].*/s, '')
  return `${RESOURCE}${UNLISTED} (${shown.slice(0, 200)})`
}

export const resourceId = (server: { readonly skills: ReadonlyMap<string, Entry> }, uri: string) =>
  findResource(server.skills.values(), uri)?.id ?? unlistedResource(uri)
