// The drafts are written line by line, for their comments. Outsiders' text enters them only through here.
import { printable, quote } from '../../core/text.js'

const PLAIN = /^(?!(?:true|false|null)$)[a-z][\w./:-]*(?<!:)$/i

/** For use inside double quotes: also escapes what YAML forbids and what some editors take for a line break. */
export const escaped = (text: string) =>
  printable(text).replace(/[\u2028\u2029\ufeff\ufffe\uffff]/g, (one) => `\\u${one.charCodeAt(0).toString(16)}`)

/** A key or value that reads back as exactly this text, in a block or in brackets. */
export const scalar = (text: string) => (PLAIN.test(text) ? text : escaped(JSON.stringify(text)))

export const comment = (text: string) => `# ${escaped(text).replace(/\s+/g, ' ')}`

/** Ends a line with its owner's description. The quotes keep it from being read as an editor's directive. */
export const described = (line: string, description: string | undefined) =>
  description ? `${line} ${comment(quote(description.replace(/\s+/g, ' ').trim()))}` : line

export const indent = (lines: readonly string[]) => lines.map((line) => `  ${line}`)

/** A key and what stands under it, or nothing when there is nothing. */
export const block = (key: string, lines: readonly string[]) => (lines.length > 0 ? [`${key}:`, ...indent(lines)] : [])

export const modeline = (schema: string) => `# yaml-language-server: $schema=${schema}`
