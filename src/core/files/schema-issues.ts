import type { z } from 'zod'
import { quote, suggest } from '../text.js'

export type Path = readonly PropertyKey[]

export interface Complaint {
  readonly path: Path
  readonly message: string
  readonly fix?: string
}

const KINDS: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a mapping',
  record: 'a mapping',
}
/** Followed by the mapping's keys. */
export const NOT_A_MAPPING = 'Invalid input: expected a mapping of '
const SEPARATOR_FIX = 'write the number without separators, as in 10000 or 10000.5'

/** Turns what zod found into words for the person who wrote the file. */
export function complaints(issue: z.core.$ZodIssue, base: Path): Complaint[] {
  const path = [...base, ...issue.path]
  const field = String(path.findLast((part) => typeof part === 'string') ?? 'the file')
  switch (issue.code) {
    case 'unrecognized_keys':
      return issue.keys.map((key) =>
        // Inside braces, YAML reads `10,000` as the number 10 followed by the key `000`.
        /^[\d.]+$/.test(key)
          ? { path: [...path, key], message: `a comma splits the number before ${quote(key)}`, fix: SEPARATOR_FIX }
          : { path: [...path, key], message: `unknown key ${quote(key)}`, fix: suggest(key, issue.message.split(' ')) },
      )
    case 'invalid_key':
      return issue.issues.map((inner) => ({ path, message: `${quote(field)}: ${inner.message}` }))
    case 'invalid_union': {
      const wrongKind = ([first]: z.core.$ZodIssue[]) => first?.code === 'invalid_type' && first.path.length === 0
      const branch = issue.errors.find((issues) => !wrongKind(issues)) ?? issue.errors.at(-1) ?? []
      return branch.length > 0
        ? branch.flatMap((inner) => complaints(inner, path))
        : [{ path, message: `${field}: ${issue.message}` }]
    }
    case 'invalid_value': {
      if (issue.input === undefined) return [{ path, message: `${field} is missing` }]
      const written = String(issue.input)
      return [
        { path, message: `${field} cannot be ${quote(written)}`, fix: suggest(written, issue.values.map(String)) },
      ]
    }
    case 'invalid_type':
      if (issue.input === undefined) return [{ path, message: `${field} is missing` }]
      if (!issue.message.startsWith('Invalid input')) break
      return [
        {
          path,
          message: `${field} must be ${KINDS[issue.expected] ?? issue.expected}, not ${describe(issue.input)}`,
          fix: keysFix(issue.message) ?? typeFix(issue.expected, issue.input),
        },
      ]
    case 'custom':
      return [{ path, message: `${field}: ${issue.message}`, fix: issue.params?.fix }]
  }
  return [{ path, message: `${field}: ${issue.message}` }]
}

function describe(value: unknown): string {
  if (value === null) return 'empty'
  if (typeof value === 'string') return `the text ${quote(value)}`
  return KINDS[Array.isArray(value) ? 'array' : typeof value] ?? typeof value
}

function keysFix(message: string): string | undefined {
  if (!message.startsWith(NOT_A_MAPPING)) return undefined
  const keys = message.slice(NOT_A_MAPPING.length)
  return keys.includes(',') ? `its keys are ${keys}` : `write it as { ${keys}: … }`
}

function typeFix(expected: string, found: unknown): string | undefined {
  if (expected === 'string' && (typeof found === 'number' || typeof found === 'boolean')) return 'put it in quotes'
  if (typeof found !== 'string') return undefined
  if (expected === 'boolean') return 'write true or false, without quotes'
  if (expected !== 'number' && expected !== 'int') return undefined
  return /^-?\d+(?:\.\d+)?$/.test(found) ? 'remove the quotes' : SEPARATOR_FIX
}
