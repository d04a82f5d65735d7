import { Option } from 'commander'
import { stringify } from 'csv-stringify/sync'
import { oneLine, printable } from '../../core/text.js'

export type Rows = readonly (readonly string[])[]

export interface FormatOptions<Format extends string> {
  format: Format | 'json'
}

/** `--format`, whose first choice is the default, and `--json` as a short form. */
export function formatOptions(...choices: string[]): [Option, Option] {
  return [
    new Option('--format <format>', 'how to print').choices([...choices, 'json']).default(choices[0]),
    new Option('--json', 'the same as --format json').implies({ format: 'json' }),
  ]
}

export const print = (text: string) => console.log(printable(text))

// Escapes are valid JSON, so `printable` keeps the value and still disarms it.
export const printJson = (value: unknown) => print(JSON.stringify(value, null, 2))

export function table(header: readonly string[], rows: Rows): string {
  const all = [header.map((name) => name.toUpperCase()), ...rows].map((row) =>
    row.map((cell) => printable(oneLine(cell))),
  )
  const widths = header.map((_, column) => all.reduce((width, row) => Math.max(width, row[column]?.length ?? 0), 0))
  return all
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n')
}

/** A cell that a spreadsheet would run as a formula gets a leading apostrophe. */
export const csv = (header: readonly string[], rows: Rows) =>
  stringify([header, ...rows], { escape_formulas: true }).trimEnd()

const entity = (prefix: string) => (character: string) => `${prefix}#${character.codePointAt(0)};`

/** Stays text in Markdown: no markup, mention, link or table break survives. */
export const markdownCode = (text: string) =>
  `<code>${printable(oneLine(text)).replace(/[^\p{L}\p{N} /,→⇢…-]/gu, entity('&'))}</code>`

export const mermaidText = (text: string) => `"${printable(oneLine(text)).replace(/[^\p{L}\p{N} /.-]/gu, entity(''))}"`
