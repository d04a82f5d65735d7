// Cuts a file that cannot be parsed into pieces that can.
import { YamlFile } from '../core/files/yaml-file.js'

export interface Piece {
  readonly file: YamlFile
  readonly linesBefore: number
}

export const parseText = (name: string, text: string) => new YamlFile({ name, bytes: Buffer.from(text) })

/** Each entry of a section as a file of its own, so that neither a mistake nor a repeated key hides another. */
export function* sectionEntries({ name, text }: YamlFile, section: 'deny' | 'groups' | 'people'): Generator<Piece> {
  const entries: { lines: string[]; linesBefore: number }[] = []
  const heading = new RegExp(`^["']?${section}["']? *:`)
  let inSection = false
  let indent: number | undefined
  for (const [at, line] of text.split('\n').entries()) {
    const depth = line.search(/\S/)
    const isBlank = depth === -1 || line[depth] === '#'
    if (depth === 0 && !isBlank && line[0] !== '}') {
      inSection = heading.test(line)
      // Whatever is inside braces stays together.
      indent = /:\s*\{/.test(line) ? -1 : undefined
      if (inSection) entries.push({ lines: [line], linesBefore: at })
    } else if (inSection && !isBlank && depth <= (indent ?? depth) && !/^[\]}]/.test(line.trim())) {
      indent = depth
      entries.push({ lines: [`${section}:`, line], linesBefore: at - 1 })
    } else if (inSection) entries.at(-1)?.lines.push(line)
  }
  for (const { lines, linesBefore } of entries) yield { file: parseText(name, lines.join('\n')), linesBefore }
}

/** A rule's piece with only these keys. Every line keeps its number. */
export function withOnly(keys: readonly string[], { name, text }: YamlFile): YamlFile {
  const lines = text.split('\n')
  if (/:\s*\{/.test(lines.slice(0, 2).join('\n'))) {
    const next = `, *(?:${[...keys, 'until', 'why'].join('|')}) *:`
    const field = new RegExp(String.raw`([{,]\s*)(why|until) *:.*?(?=${next}|\}[ },]*$|,?$)`, 'gm')
    return parseText(
      name,
      text.replace(field, (all, before, key) => (keys.includes(key) ? all : `${before}${key}: null`)),
    )
  }
  let indent: number | undefined
  let isKept = true
  const kept = lines.map((line, at) => {
    const [, space, key] = (at > 1 && /^( *)["']?(\w+)["']? *:/.exec(line)) || []
    if (space !== undefined && key !== undefined && space.length <= (indent ?? space.length)) {
      indent = space.length
      isKept = keys.includes(key)
      if (!isKept && key === 'until') return `${space}until:`
    }
    return isKept ? line : ''
  })
  return parseText(name, kept.join('\n'))
}
