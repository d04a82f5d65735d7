import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, type Pair, parseDocument, visit } from 'yaml'
import type { z } from 'zod'
import type { Place, Problem } from '../problem.js'
import { decodeUtf8, errorMessage, quote } from '../text.js'
import { complaints, type Path } from './schema-issues.js'
import { findPitfalls } from './yaml-pitfalls.js'

export interface SourceFile {
  readonly name: string
  readonly bytes: Uint8Array
}

// Source lines go into logs, so whatever follows a key that may hold a secret is left out.
const SECRET = /((?:api-?key|password|secret|authorization|headers)"?\s*:\s*|hopward_|\w:\/\/(?=[^/\s]*@))\S.*/i

/** A YAML or JSON file that knows the line of each of its values, and collects what is wrong with them. */
export class YamlFile {
  readonly problems: Problem[] = []
  /** Undefined when the file could not be parsed; null when it is empty. */
  readonly data: unknown
  readonly #name: string
  readonly #text: string
  readonly #lines = new LineCounter()
  readonly #document: Document
  readonly #pairs = new Map<unknown, Map<string, Pair>>()

  constructor({ name, bytes }: SourceFile) {
    const text = decodeUtf8(bytes)
    this.#name = name
    this.#text = text?.replace(/\r\n?/g, '\n') ?? ''
    this.#document = parseDocument(this.#text, {
      lineCounter: this.#lines,
      prettyErrors: false,
      stringKeys: true,
      uniqueKeys: false,
      merge: true,
    })
    if (text === undefined || text.includes('\0')) this.#problem(0, 'the file is not UTF-8 text', 'save it as UTF-8')
    else this.#checkSyntax()
    if (this.problems.length > 0) return
    this.#indexKeys()
    try {
      this.data = this.#document.toJS({ maxAliasCount: 10_000 })
    } catch (error) {
      this.#problem(0, errorMessage(error))
    }
  }

  /** The place of the value at `path`, or of the nearest thing around it that is written. */
  place(path: Path): Place {
    let node: unknown = this.#document.contents
    let offset = 0
    for (const part of path) {
      const pair = this.#pairs.get(node)?.get(String(part))
      const next = isSeq(node) ? node.items[Number(part)] : pair?.key
      if (!isNode(next)) break
      offset = next.range?.[0] ?? offset
      node = pair ? pair.value : next
    }
    return this.#placeAt(offset)
  }

  /** What stands at `path`, before any schema has read it. */
  valueAt(path: Path): unknown {
    return path.reduce<unknown>((value, part) => Object(value)[part], this.data)
  }

  report(path: Path, message: string, fix?: string): void {
    this.problems.push({ ...this.place(path), message, fix })
  }

  /** Checks `value`, which stands at `path`. Undefined means that problems were reported. */
  read<Schema extends z.ZodType>(schema: Schema, value: unknown, path: Path = []): z.output<Schema> | undefined {
    const result = schema.safeParse(value, { reportInput: true })
    for (const issue of result.error?.issues ?? []) {
      for (const complaint of complaints(issue, path)) this.report(complaint.path, complaint.message, complaint.fix)
    }
    return result.data
  }

  #checkSyntax(): void {
    const pitfalls = findPitfalls(this.#document, this.#text, /\.json$/i.test(this.#name))
    for (const { offset, message, fix } of pitfalls) this.#problem(offset, message, fix)
    // Later syntax errors are mostly echoes of the first.
    const [error] = [...this.#document.errors, ...this.#document.warnings]
    if (!error || pitfalls.length > 0) return
    if (error.code === 'MULTIPLE_DOCS') {
      this.#problem(error.pos[0], 'a second document starts here', 'remove this --- or move the rest to its own file')
    } else {
      const fix = error.code === 'TAB_AS_INDENT' ? 'indent with spaces' : undefined
      this.#problem(error.pos[0], error.message, /alias/i.test(error.message) ? 'put a leading * in quotes: "*"' : fix)
    }
  }

  #indexKeys(): void {
    visit(this.#document, (_, node) => {
      if (!isMap(node)) return
      const pairs = new Map<string, Pair>()
      this.#pairs.set(node, pairs)
      for (const pair of node.items) {
        if (!isScalar(pair.key)) continue
        const key = String(pair.key.value)
        const offset = pair.key.range?.[0] ?? 0
        const earlier = pairs.get(key)?.key
        if (isNode(earlier)) {
          const { line } = this.#placeAt(earlier.range?.[0] ?? 0)
          this.#problem(offset, `the key ${quote(key)} is repeated`, `merge it with the one on line ${line}`)
        }
        // Schema checks pass over this key, so a rule of that name would vanish.
        if (key === '__proto__') this.#problem(offset, '"__proto__" cannot be a name')
        pairs.set(key, pair)
      }
    })
  }

  #problem(offset: number, message: string, fix?: string): void {
    this.problems.push({ ...this.#placeAt(offset), message, fix })
  }

  #placeAt(offset: number): Place {
    const { line, col } = this.#lines.linePos(offset)
    const start = offset - Math.min(col - 1, 160)
    const source = this.#text.slice(start, start + 240).split('\n', 1)[0] ?? ''
    return { file: this.#name, line: Math.max(line, 1), column: col, source: source.replace(SECRET, '$1…') }
  }
}
