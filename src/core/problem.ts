import { oneLine, printable } from './text.js'

export interface Place {
  readonly file: string
  readonly line: number
  readonly column: number
  /** The text of that line. */
  readonly source: string
}

/** Something wrong in a file that people edit. */
export interface Problem extends Place {
  readonly message: string
  readonly fix?: string
}

export const formatPlace = (place: Place) => `${place.file}:${place.line}`

export function formatProblem(problem: Problem, severity = 'error'): string {
  const lines = [`${formatPlace(problem)}:${problem.column}: ${severity}: ${problem.message}`]
  if (problem.source.trim()) lines.push(`    | ${problem.source.trim()}`)
  if (problem.fix) lines.push(`    fix: ${problem.fix}`)
  return printable(lines.map(oneLine).join('\n'))
}

export class ProblemsError extends Error {
  constructor(problems: readonly Problem[]) {
    super(problems.map((problem) => formatProblem(problem)).join('\n'))
  }
}
