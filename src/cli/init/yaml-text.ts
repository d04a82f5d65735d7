// The drafts are written line by line, for their comments. Outsiders' text enters them only through here.
import { escaped, scalar } from '../../core/files/yaml-scalar.js'
import { quote } from '../../core/text.js'

export { escaped, scalar }

export const comment = (text: string) => `# ${escaped(text).replace(/\s+/g, ' ')}`

/** Ends a line with its owner's description. The quotes keep it from being read as an editor's directive. */
export const described = (line: string, description: string | undefined) =>
  description ? `${line} ${comment(quote(description.replace(/\s+/g, ' ').trim()))}` : line

export const indent = (lines: readonly string[]) => lines.map((line) => `  ${line}`)

/** A key and what stands under it, or nothing when there is nothing. */
export const block = (key: string, lines: readonly string[]) => (lines.length > 0 ? [`${key}:`, ...indent(lines)] : [])

export const modeline = (schema: string) => `# yaml-language-server: $schema=${schema}`
