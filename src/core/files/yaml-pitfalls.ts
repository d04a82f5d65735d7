// What YAML reads without complaint, but not as its writer meant. A misread condition would silently never match.
import { type Document, isPair, isScalar, isSeq, type Scalar, visit } from 'yaml'
import { quote } from '../text.js'

export interface Pitfall {
  readonly offset: number
  readonly message: string
  readonly fix: string
}

/** Looks like a space, or like nothing, where YAML would have trimmed or split at a real one. */
const ODD_SPACE = /(?<=^|:|^-)[^\P{Z} ]|(?:[^\P{Z} ]|[\u200b\u2060\ufeff])$|^[\u200b\u2060\ufeff]/u

/** The pitfalls in unquoted keys and values, in the order of the file. */
export function findPitfalls(document: Document, text: string, isJson: boolean): Pitfall[] {
  const pitfalls: Pitfall[] = []
  visit(document, {
    Scalar(role, node, ancestors) {
      const parent = ancestors.at(-1)
      const isProse = role === 'value' && isPair(parent) && isScalar(parent.key) && PROSE.has(parent.key.value)
      if (node.type !== 'PLAIN' || isProse) return
      const pitfall = pasted(node) ?? (isJson ? undefined : groupedNumber(node, isSeq(parent), text))
      if (pitfall) pitfalls.push(pitfall)
    },
  })
  return pitfalls
}

const PROSE = new Set<unknown>(['why', 'name'])

function pasted({ source = '', range }: Scalar): Pitfall | undefined {
  const offset = range?.[0] ?? 0
  if (source.startsWith('```')) {
    return { offset, message: 'this is a Markdown fence, not YAML', fix: 'remove the lines that start with ```' }
  }
  const space = ODD_SPACE.exec(source)
  if (space) {
    const code = space[0].charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')
    const message = `the invisible character U+${code} is not a space to YAML`
    return { offset: offset + space.index, message, fix: 'remove it, or type an ordinary space' }
  }
  if (!/^[“”„‘’]/.test(source)) return undefined
  return { offset, message: 'a curly quote would become part of the value', fix: 'use straight quotes' }
}

function groupedNumber({ value, source = '', range }: Scalar, inList: boolean, text: string): Pitfall | undefined {
  if (typeof value !== 'number' || !range) return undefined
  const [offset, end] = range
  if (/^-?[1-9]\d{0,2}\.000$/.test(source)) {
    return { offset, message: `${quote(source)} is ambiguous`, fix: `write ${value * 1000} or ${value}` }
  }
  const [rest] = /^,\d{3}(?!\d)/.exec(text.slice(end, end + 5)) ?? []
  if (!inList || !rest || !/^-?\d{1,3}$/.test(source)) return undefined
  const fix = 'write one number without separators, or put a space after the comma between two'
  return { offset, message: `a comma splits the number ${quote(source + rest)}`, fix }
}
