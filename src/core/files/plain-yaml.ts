// The `yaml` package gives the best diagnostics, but is ten times slower than js-yaml and keeps a large tree.
// So a file that has nothing unusual in it is read here, and any other is left to that package.
import { EVENT_ID, type Event, getScalarValue, parseEvents, SCALAR_STYLE, type ScalarEvent } from 'js-yaml'

export interface PlainYaml {
  readonly data: unknown
  /** For the outer mappings and lists in `data`, where each key or item starts. */
  readonly offsets: ReadonlyMap<unknown, ReadonlyMap<string, number>>
}

/** Down to a skill: `agents`, its agent, `skills` and its name. Only errors need places below that. */
const PLACED_DEPTH = 4
/** YAML limits the length of a key. */
const LONGEST_KEY = 1000

/** Controls, odd or escaped line breaks, directives, document markers, explicit keys, and comments that touch a value. */
const UNUSUAL_TEXT = /[^\P{Cc}\n]|[\u2028\u2029\ufeff]|\\\n|^(?:%|\.\.\.)|\n---|^--- *\S|(?:^|[\s[{,])\?|["'\]},[{]#/mu
/** What may be a pitfall: see `findPitfalls`. */
const UNUSUAL_SCALAR = /^[`,\]}%@]|^[“”„‘’]|[^\P{Z} ]|[\u200b\u2060]/u
const ANY_NUMBER = /^(?:[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?|0[ox][\da-f]+|[-+]?\.(?:inf|nan))$/i
const USUAL_NUMBER = /^(?:0|-?[1-9]\d{0,14})(?:\.\d{1,2})?$/
const WORDS = new Map<string, boolean | null>([
  ...['', '~', 'null', 'Null', 'NULL'].map((word) => [word, null] as const),
  ...['true', 'True', 'TRUE'].map((word) => [word, true] as const),
  ...['false', 'False', 'FALSE'].map((word) => [word, false] as const),
])

/** Undefined when the text has a mistake, or anything on which two parsers might differ, such as anchors and tags. */
export function readPlainYaml(text: string): PlainYaml | undefined {
  if (UNUSUAL_TEXT.test(text.replace(/^((?:#.*\n|\n)*)---\n/, '$1'))) return undefined
  try {
    return build(text, parseEvents(text, {}))
  } catch {
    return undefined
  }
}

function unusual(): never {
  throw new Error('not plain YAML')
}

function build(text: string, events: readonly Event[]): PlainYaml {
  const offsets = new Map<unknown, Map<string, number>>()
  // The first event opens the document.
  let at = 1

  function next() {
    const event = events[at++]
    if (!event || event.type === EVENT_ID.DOCUMENT || event.type === EVENT_ID.ALIAS) return unusual()
    if (event.type === EVENT_ID.POP) return undefined
    return event.anchorStart === -1 && event.tagStart === -1 ? event : unusual()
  }
  type Node = NonNullable<ReturnType<typeof next>>

  const startOf = (node: Node) =>
    node.type === EVENT_ID.SCALAR ? node.valueStart - (node.style === SCALAR_STYLE.PLAIN ? 0 : 1) : node.start

  function textOf(node: ScalarEvent): string {
    const value = getScalarValue(text, node)
    return node.style === SCALAR_STYLE.PLAIN && UNUSUAL_SCALAR.test(value) ? unusual() : value
  }

  function scalar(node: ScalarEvent): unknown {
    const value = textOf(node)
    if (node.style !== SCALAR_STYLE.PLAIN) return value
    if (value.length <= 5 && WORDS.has(value)) return WORDS.get(value)
    if (!ANY_NUMBER.test(value)) return value
    const isGrouped = /^,\d/.test(text.slice(node.valueEnd, node.valueEnd + 2))
    return USUAL_NUMBER.test(value) && !isGrouped ? Number(value) : unusual()
  }

  function read(node: Node, depth: number): unknown {
    if (node.type === EVENT_ID.SCALAR) return scalar(node)
    const places = depth < PLACED_DEPTH ? new Map<string, number>() : undefined
    const collection = node.type === EVENT_ID.SEQUENCE ? list(depth, places) : mapping(depth, places)
    if (places) offsets.set(collection, places)
    return collection
  }

  function list(depth: number, places: Map<string, number> | undefined): unknown[] {
    const items: unknown[] = []
    for (let item = next(); item; item = next()) {
      if (item.type !== EVENT_ID.SCALAR) places?.set(String(items.length), item.start)
      items.push(read(item, depth + 1))
    }
    return items
  }

  function mapping(depth: number, places: Map<string, number> | undefined): object {
    const pairs: Record<string, unknown> = {}
    for (let node = next(); node; node = next()) {
      if (node.type !== EVENT_ID.SCALAR || node.valueEnd - node.valueStart > LONGEST_KEY) return unusual()
      const key = textOf(node)
      if (key === '' || key === '<<' || key === '__proto__' || Object.hasOwn(pairs, key)) return unusual()
      places?.set(key, startOf(node))
      pairs[key] = read(next() ?? unusual(), depth + 1)
    }
    return pairs
  }

  const root = next()
  const data = root?.type === EVENT_ID.MAPPING ? read(root, 0) : unusual()
  return at + 1 === events.length ? { data, offsets } : unusual()
}
