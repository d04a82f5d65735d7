// Changes a YAML or JSON file by splicing its text, so that comments and layout stay as their author left them.
import {
  type Alias,
  type Document,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  type Pair,
  parseDocument,
  visit,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml'
import { isObject } from '../json.js'
import type { SourceFile } from './yaml-file.js'
import { escaped, scalar } from './yaml-scalar.js'

/** What to add: a mapping's keys are merged in, and a list's items appended. */
export type Addition = Map<string, Addition> | readonly string[] | string

type Splice = readonly [start: number, end: number, text: string]

/** Only the place that each path names gains anything, whatever anchors it shares. */
export function withAdditions(file: SourceFile, additions: Map<string, Addition>): SourceFile {
  const editor = new Editor(file)
  editor.add(editor.root, additions)
  return editor.result()
}

/** Removes `key` from each entry of these top-level sections, and from the anchors that they take it from. */
export function withoutKey(file: SourceFile, sections: readonly string[], key: string): SourceFile {
  const editor = new Editor(file)
  for (const section of sections) {
    const entries = editor.pairsOf(editor.root).filter((pair) => nameOf(pair) === section)
    for (const { value } of entries.flatMap((pair) => editor.pairsOf(pair.value))) {
      for (const map of editor.mapsOf(value)) editor.remove(map, key)
    }
  }
  return editor.result()
}

const nameOf = ({ key }: Pair) => (isScalar(key) ? String(key.source ?? key.value) : undefined)
const isMerge = (pair: Pair) => nameOf(pair) === '<<' && isScalar(pair.key) && pair.key.type === 'PLAIN'
const startOf = (node: unknown) => (isNode(node) && node.range?.[0]) || 0
const endOf = (node: unknown) => (isNode(node) && node.range?.[1]) || 0

/** Where the last thing written in `node` ends, before any comment that follows it. */
function lastOffset(node: unknown): number {
  if (isPair(node)) return isEmpty(node.value) ? endOf(node.key) : lastOffset(node.value)
  return isCollection(node) && !node.flow ? lastOffset(node.items.at(-1)) : endOf(node)
}

const isEmpty = (node: unknown) => startOf(node) === endOf(node)

function merged(value: unknown, addition: Addition): unknown {
  if (typeof addition === 'string') return addition
  if (!(addition instanceof Map)) return [...[value ?? []].flat(), ...addition]
  const pairs = new Map(Object.entries(isObject(value) ? value : {}))
  for (const [key, inner] of addition) pairs.set(key, merged(pairs.get(key), inner))
  return Object.fromEntries(pairs)
}

class Editor {
  readonly #file: SourceFile
  readonly #original: string
  readonly #text: string
  readonly #document: Document
  readonly #isJson: boolean
  readonly #splices: Splice[] = []
  /** Aliases to be written out. */
  readonly #replaced = new Map<Alias, unknown>()
  readonly #sources = new Map<Alias, unknown>()
  readonly #removed = new Set<Pair>()

  constructor(file: SourceFile) {
    this.#file = file
    this.#original = Buffer.from(file.bytes).toString()
    this.#text = this.#original.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n')
    this.#document = parseDocument(this.#text, { stringKeys: true, uniqueKeys: false, merge: true })
    this.#isJson = /\.json$/i.test(file.name)
    const anchors = new Map<string, unknown>()
    visit(this.#document, (_, node) => {
      if (isAlias(node)) this.#sources.set(node, anchors.get(node.source))
      else if (isNode(node) && node.anchor) anchors.set(node.anchor, node)
    })
  }

  get root(): unknown {
    return this.#document.contents
  }

  /** The mapping, and those that it merges in. */
  mapsOf(written: unknown): YAMLMap[] {
    const node = isAlias(written) ? this.#sources.get(written) : written
    if (isSeq(node)) return node.items.flatMap((item) => this.mapsOf(item))
    return isMap(node) ? [node, ...node.items.filter(isMerge).flatMap(({ value }) => this.mapsOf(value))] : []
  }

  pairsOf(node: unknown): Pair[] {
    return this.mapsOf(node).flatMap(({ items }) => items.filter((pair) => !isMerge(pair)))
  }

  remove(map: YAMLMap, key: string): void {
    const pair = map.items.find((one) => nameOf(one) === key)
    if (!pair || this.#removed.has(pair)) return
    this.#removed.add(pair)
    this.#unshare(pair.value)
    const [start, end] = [startOf(pair.key), endOf(pair.value)]
    const [before, after] = [this.#text.slice(0, start), this.#text.slice(end)]
    const length = (pattern: RegExp, text: string) => pattern.exec(text)?.[0].length ?? 0
    const isAlone = map.items.length === 1
    if (map.flow && isAlone && !this.#text.slice(startOf(map), endOf(map)).includes('#')) {
      this.#splices.push([startOf(map), endOf(map), '{}'])
    } else if (map.flow) {
      const comma = length(/^\s*,(?:\s*(?=[^\s#]))?/, after)
      this.#splices.push([comma > 0 ? start : start - length(/,\s*$/, before.slice(-200)), end + comma, ''])
    } else if (isAlone) this.#splices.push([start, end, '{}'])
    else if (/^[ \t]*#/.test(after)) this.#splices.push([start, end + length(/^[ \t]*/, after), ''])
    else this.#splices.push([start - this.#column(start), end + length(/^.*\n?/, after), ''])
  }

  add(node: unknown, addition: Addition): void {
    if (isAlias(node)) return void this.#replaced.set(node, merged(this.#valueOf(node), addition))
    this.#unshare(node)
    if (isMap(node) && addition instanceof Map) this.#addToMap(node, addition)
    else if (isSeq(node) && Array.isArray(addition)) this.#addToList(node, addition)
    else this.#splices.push([startOf(node), endOf(node), this.#inline(merged(this.#valueOf(node), addition))])
  }

  result(): SourceFile {
    const aliases = [...this.#replaced].map(
      ([node, value]): Splice => [startOf(node), endOf(node), this.#inline(value)],
    )
    const splices = [...aliases, ...this.#splices].sort(([a], [b]) => a - b)
    if (splices.length === 0) return this.#file
    let text = this.#original.startsWith('\ufeff') ? '\ufeff' : ''
    let at = 0
    for (const [start, end, inserted] of splices) {
      // An alias inside something that is removed.
      if (start < at && end <= at && start !== end) continue
      text += this.#text.slice(at, Math.max(at, start)) + inserted
      at = Math.max(at, end)
    }
    const newline = /\r\n?|\n/.exec(this.#original)?.[0] ?? '\n'
    return { name: this.#file.name, bytes: Buffer.from((text + this.#text.slice(at)).replaceAll('\n', newline)) }
  }

  #addToMap(map: YAMLMap, additions: Map<string, Addition>): void {
    const own = new Map(map.items.filter((pair) => !isMerge(pair)).map((pair) => [nameOf(pair), pair]))
    const inherited = new Map(map.items.some(isMerge) ? Object.entries(this.#valueOf(map) as object) : [])
    const fresh: [string, unknown][] = []
    for (const [key, addition] of additions) {
      const pair = own.get(key)
      if (!pair) fresh.push([key, merged(inherited.get(key), addition)])
      else if (!isEmpty(pair.value)) this.add(pair.value, addition)
      else {
        this.#unshare(pair.value)
        const end = endOf(pair.key)
        const colon = /^\s*:(?: +&\S+)?/.exec(this.#text.slice(end))?.[0].length ?? 0
        this.#splices.push([end, end + colon, `: ${this.#inline(merged(undefined, addition))}`])
      }
    }
    const first = map.items[0]?.key
    if (map.flow)
      this.#appendFlow(
        map,
        first,
        fresh.map(([key, value]) => this.#pair(key, value)),
      )
    else
      this.#appendLines(
        map,
        first,
        fresh.flatMap(([key, value]) => this.#lines(key, value, map === this.root)),
      )
  }

  #addToList(list: YAMLSeq, items: readonly string[]): void {
    const texts = items.map((item) => this.#inline(item))
    if (list.flow) this.#appendFlow(list, list.items[0], texts)
    else
      this.#appendLines(
        list,
        list,
        texts.map((text) => `- ${text}`),
      )
  }

  #appendFlow(node: YAMLMap | YAMLSeq, first: unknown, items: readonly string[]): void {
    if (items.length === 0) return
    const start = startOf(node) + 1
    if (!first) {
      const padding = isMap(node) && this.#text[start] === '}' ? ' ' : ''
      return void this.#splices.push([start, start, padding + items.join(', ') + padding])
    }
    const hasOwnLine = this.#text.slice(start, startOf(first)).includes('\n')
    const gap = hasOwnLine ? `\n${' '.repeat(this.#column(startOf(first)))}` : ' '
    const last = lastOffset(node.items.at(-1))
    // The last item may be a key with no value, and its comment stays on its line.
    const [, colon = '', comment = ''] = /^( *:)?( +#.*)?/.exec(this.#text.slice(last, endOf(node))) ?? []
    const kept = `${colon && `${colon} `},${hasOwnLine ? comment : ''}`
    const end = last + colon.length + (hasOwnLine ? comment.length : 0)
    this.#splices.push([last, end, kept + gap + items.join(`,${gap}`)])
  }

  #appendLines(node: YAMLMap | YAMLSeq, first: unknown, lines: readonly string[]): void {
    if (lines.length === 0) return
    const lineStart = startOf(first) - this.#column(startOf(first))
    const margin = /^ */.exec(this.#text.slice(lineStart))?.[0]
    // A block scalar's end lies after its line break.
    const found = this.#text.indexOf('\n', lastOffset(node) - 1)
    const end = found === -1 ? this.#text.length : found
    this.#splices.push([end, end, lines.map((line) => `\n${line && margin + line}`).join('')])
  }

  /** A new section has an entry on each line, and anything deeper is in brackets. */
  #lines(key: string, value: unknown, isSection: boolean): string[] {
    if (!isSection || !isObject(value)) return [this.#pair(key, value)]
    return ['', `${scalar(key)}:`, ...Object.entries(value).map(([name, one]) => `  ${this.#pair(name, one)}`)]
  }

  #pair(key: string, value: unknown): string {
    return `${this.#inline(key)}: ${this.#inline(value)}`
  }

  #inline(value: unknown): string {
    if (Array.isArray(value)) return `[${value.map((item) => this.#inline(item)).join(', ')}]`
    if (isObject(value)) {
      const pairs = Object.entries(value).map(([key, one]) => this.#pair(key, one))
      return pairs.length > 0 ? `{ ${pairs.join(', ')} }` : '{}'
    }
    return typeof value === 'string' && !this.#isJson ? scalar(value) : escaped(JSON.stringify(value))
  }

  /** `node` is about to change, so its aliases get the value that it has now. */
  #unshare(node: unknown): void {
    if (!isNode(node) || !node.anchor) return
    for (const [alias, source] of this.#sources) {
      if (source === node && !this.#replaced.has(alias)) this.#replaced.set(alias, this.#valueOf(node))
    }
  }

  #valueOf(node: unknown): unknown {
    return isNode(node) ? node.toJS(this.#document, { maxAliasCount: -1 }) : undefined
  }

  #column(offset: number): number {
    return offset - this.#text.slice(0, offset).lastIndexOf('\n') - 1
  }
}
