import { type Document, isMap, isNode, isScalar, isSeq, type Pair, parseDocument, visit } from 'yaml'
import { errorMessage, quote } from '../text.js'
import type { Path } from './schema-issues.js'
import { findPitfalls } from './yaml-pitfalls.js'

type Complain = (offset: number, message: string, fix?: string) => void

/** How many values aliases may add to a file. */
const MAX_ALIASED_VALUES = 1_000_000

/** Any YAML, with the place of every value and of every mistake. */
export class FullYaml {
  readonly #text: string
  readonly #document: Document
  readonly #pairs = new Map<unknown, Map<string, Pair>>()

  constructor(text: string) {
    this.#text = text
    this.#document = parseDocument(text, { prettyErrors: false, stringKeys: true, uniqueKeys: false, merge: true })
  }

  /** Undefined when the text cannot be parsed. */
  read(isJson: boolean, lineAt: (offset: number) => number, complain: Complain): unknown {
    if (!this.#checkSyntax(isJson, complain)) return undefined
    this.#checkKeys(lineAt, complain)
    try {
      const data = this.#document.toJS({ maxAliasCount: 10_000 })
      if (isWithin(data, this.#text.length + MAX_ALIASED_VALUES)) return data
      complain(0, 'an alias holds itself, or aliases repeat too much', 'use groups instead')
    } catch (error) {
      complain(0, errorMessage(error))
    }
    return undefined
  }

  /** Where the value at `path` starts, or the nearest thing around it that is written. */
  offsetOf(path: Path): number {
    let node: unknown = this.#document.contents
    let offset = 0
    for (const part of path) {
      const pair = this.#pairsOf(node)?.get(String(part))
      const next = isSeq(node) ? node.items[Number(part)] : pair?.key
      if (!isNode(next)) break
      offset = next.range?.[0] ?? offset
      node = pair ? pair.value : next
    }
    return offset
  }

  /** A scalar's text, before YAML has made a number of it. */
  sourceOf(path: Path): string | undefined {
    const node = this.#document.getIn(path, true)
    return isScalar(node) ? node.source : undefined
  }

  #pairsOf(node: unknown): Map<string, Pair> | undefined {
    if (isMap(node) && !this.#pairs.has(node)) {
      const named = node.items.flatMap((pair) => (isScalar(pair.key) ? [[String(pair.key.value), pair] as const] : []))
      this.#pairs.set(node, new Map(named))
    }
    return this.#pairs.get(node)
  }

  #checkSyntax(isJson: boolean, complain: Complain): boolean {
    const pitfalls = findPitfalls(this.#document, this.#text, isJson)
    for (const { offset, message, fix } of pitfalls) complain(offset, message, fix)
    // Later syntax errors are mostly echoes of the first.
    const [error] = [...this.#document.errors, ...this.#document.warnings]
    if (!error || pitfalls.length > 0) return pitfalls.length === 0
    if (error.code === 'MULTIPLE_DOCS') {
      complain(error.pos[0], 'a second document starts here', 'remove this --- or move the rest to its own file')
    } else if (error.code === 'NON_STRING_KEY') {
      complain(
        error.pos[0],
        'a key must be text, not a list or a mapping',
        'put it in quotes if the brackets are meant',
      )
    } else {
      const fix = error.code === 'TAB_AS_INDENT' ? 'indent with spaces' : undefined
      complain(error.pos[0], error.message, /alias/i.test(error.message) ? 'put a leading * in quotes: "*"' : fix)
    }
    return false
  }

  #checkKeys(lineAt: (offset: number) => number, complain: Complain): void {
    visit(this.#document, (_, node) => {
      if (!isMap(node)) return
      const seen = new Map<string, number>()
      for (const pair of node.items) {
        if (!isScalar(pair.key)) continue
        const key = String(pair.key.value)
        const offset = pair.key.range?.[0] ?? 0
        const earlier = seen.get(key)
        if (earlier !== undefined) {
          complain(offset, `the key ${quote(key)} is repeated`, `merge it with the one on line ${lineAt(earlier)}`)
        }
        // Schema checks pass over this key, so a rule of that name would vanish.
        if (key === '__proto__') complain(offset, '"__proto__" cannot be a name')
        seen.set(key, offset)
      }
    })
  }
}

/** Whether `data`, with each alias written out, has at most this many values. */
function isWithin(data: unknown, limit: number): boolean {
  const pending = [data]
  let count = 0
  while (pending.length > 0 && count <= limit) {
    const value = pending.pop()
    if (typeof value !== 'object' || value === null) continue
    for (const inner of Object.values(value)) {
      pending.push(inner)
      count++
    }
  }
  return count <= limit
}
