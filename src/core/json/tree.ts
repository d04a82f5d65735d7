// Whole values, for showing a message to a person and for comparing two. No digit and no member is lost.
import { Scanner } from './scanner.js'

/** A string is the JSON of one text, number or word. */
export type Tree = string | Tree[] | Map<string, Tree>

/** Deeper levels stay on one line, so that indenting cannot multiply a message's size. */
const MAX_INDENTED = 10

export const leaf = (value: string | number | boolean | null): Tree => JSON.stringify(value)

/** For JSON that has been checked. Texts get one spelling, so that no escape hides a letter. */
export function treeOfJson(json: string): Tree {
  const bytes = Buffer.from(json)
  const top: Tree[] = []
  const open: (Tree[] | Map<string, Tree>)[] = []
  let key = ''
  const add = (value: Tree) => {
    const parent = open.at(-1) ?? top
    if (Array.isArray(parent)) parent.push(value)
    else parent.set(key, value)
  }
  const scanner = new Scanner(bytes, {
    key(start, end) {
      key = JSON.parse(bytes.toString('utf8', start, end))
    },
    enter(isList) {
      const value = isList ? [] : new Map()
      add(value)
      open.push(value)
      return true
    },
    leave: () => void open.pop(),
    value(start, end) {
      const text = bytes.toString('utf8', start, end)
      add(text.startsWith('"') ? leaf(JSON.parse(text)) : text)
    },
  })
  while (!scanner.advance(bytes.length));
  return top[0] ?? 'null'
}

/** The same for two trees that differ only in the order of their members. */
export function canonical(tree: Tree): string {
  if (typeof tree === 'string') return tree
  if (Array.isArray(tree)) return `[${tree.map(canonical).join(',')}]`
  const members = [...tree].sort(([a], [b]) => (a < b ? -1 : 1))
  return `{${members.map(([key, value]) => `${leaf(key)}:${canonical(value)}`).join(',')}}`
}

export function indented(tree: Tree, depth = 0): string {
  if (typeof tree === 'string') return tree
  const isList = Array.isArray(tree)
  const items = isList
    ? tree.map((item) => indented(item, depth + 1))
    : [...tree].map(([key, value]) => `${leaf(key)}: ${indented(value, depth + 1)}`)
  const [open, close] = isList ? '[]' : '{}'
  const isFlat = items.length === 0 || depth >= MAX_INDENTED || (isList && tree.every((one) => typeof one === 'string'))
  if (isFlat) return `${open}${items.join(', ')}${close}`
  const margin = `\n${'  '.repeat(depth)}`
  return `${open}${margin}  ${items.join(`,${margin}  `)}${margin}${close}`
}

/**
 * A copy in which `edit` has changed the text or number at this path. If it gives undefined, that is left out, and so is
 * the object that held it if that is then empty.
 */
export function edited(
  tree: Tree,
  [key = '', ...rest]: readonly string[],
  edit: (json: string) => Tree | undefined,
): Tree {
  const member = tree instanceof Map ? tree.get(key) : undefined
  if (member === undefined || !(tree instanceof Map)) return tree
  const kept = rest.length > 0 ? edited(member, rest, edit) : typeof member === 'string' ? edit(member) : member
  const copy = new Map(tree)
  if (kept === undefined || (rest.length === 1 && kept instanceof Map && kept.size === 0)) copy.delete(key)
  else copy.set(key, kept)
  return copy
}
