import { LineCounter } from 'yaml'
import type { z } from 'zod'
import type { Place, Problem } from '../problem.js'
import { decodeUtf8, errorMessage } from '../text.js'
import { FullYaml } from './full-yaml.js'
import { type PlainYaml, readPlainYaml } from './plain-yaml.js'
import { complaints, type Path } from './schema-issues.js'

export interface SourceFile {
  readonly name: string
  readonly bytes: Uint8Array
  /** Why the file cannot count, whatever it says. `bytes` is empty when it could not be opened. */
  readonly fault?: { readonly message: string; readonly fix: string } | undefined
}

// Source lines go into logs, so whatever follows a key that may hold a secret is left out.
const SECRET = /((?:api-?key|password|secret|authorization|headers)"?\s*:\s*|hopward_|\w:\/\/(?=[^/\s]*@))\S.*/i

/** A YAML or JSON file that knows the line of each of its values, and collects what is wrong with them. */
export class YamlFile {
  readonly name: string
  readonly problems: Problem[] = []
  /** Undefined when the file could not be parsed; null when it is empty. */
  readonly data: unknown
  readonly text: string
  readonly #lines = new LineCounter()
  readonly #plain: PlainYaml | undefined
  #full: FullYaml | undefined

  constructor({ name, bytes }: SourceFile) {
    const text = decodeUtf8(bytes)
    this.name = name
    this.text = text?.replace(/\r\n?/g, '\n') ?? ''
    this.#lines.addNewLine(0)
    for (let end = this.text.indexOf('\n'); end !== -1; end = this.text.indexOf('\n', end + 1)) {
      this.#lines.addNewLine(end + 1)
    }
    if (text === undefined || text.includes('\0')) {
      this.#problem(0, 'the file is not UTF-8 text', 'save it as UTF-8')
      return
    }
    this.#plain = readPlainYaml(this.text)
    this.data = this.#plain ? this.#plain.data : this.#readFully()
  }

  /** The place of the value at `path`, or of the nearest thing around it that is written. */
  place(path: Path): Place {
    const known = this.#plain?.offsets.get(this.valueAt(path.slice(0, -1)))?.get(String(path.at(-1)))
    if (known !== undefined || path.length === 0) return this.#placeAt(known ?? 0)
    this.#full ??= new FullYaml(this.text)
    return this.#placeAt(this.#full.offsetOf(path))
  }

  /** What stands at `path`, before any schema has read it. */
  valueAt(path: Path): unknown {
    return path.reduce<unknown>((value, part) => Object(value)[part], this.data)
  }

  /** How the scalar at `path` is spelt. Undefined behind an alias. */
  spellingAt(path: Path): string | undefined {
    this.#full ??= new FullYaml(this.text)
    return this.#full.sourceOf(path)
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

  #readFully(): unknown {
    try {
      this.#full = new FullYaml(this.text)
      const lineAt = (offset: number) => this.#placeAt(offset).line
      return this.#full.read(/\.json$/i.test(this.name), lineAt, (...problem) => this.#problem(...problem))
    } catch (error) {
      // Nesting without end overflows the stack.
      return this.#problem(0, errorMessage(error))
    }
  }

  #problem(offset: number, message: string, fix?: string): void {
    this.problems.push({ ...this.#placeAt(offset), message, fix })
  }

  #placeAt(offset: number): Place {
    const { line, col } = this.#lines.linePos(offset)
    const start = offset - Math.min(col - 1, 160)
    const end = (this.#lines.lineStarts[line] ?? Number.POSITIVE_INFINITY) - 1
    const source = this.text.slice(start, Math.min(end, start + 240))
    return { file: this.name, line, column: col, source: source.replace(SECRET, '$1…') }
  }
}
