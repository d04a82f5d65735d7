import { z } from 'zod'
import { NOT_A_MAPPING } from './schema-issues.js'

/** An object with no keys but these. The known keys travel in the error, for the suggestion. */
export const closed = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.strictObject(shape, {
    error(issue) {
      const keys = Object.keys(shape)
      if (issue.code === 'unrecognized_keys') return keys.join(' ')
      return issue.code === 'invalid_type' ? NOT_A_MAPPING + keys.join(', ') : undefined
    },
  })

const asList = <T>(value: T | T[] | null | undefined): T[] =>
  Array.isArray(value) ? value : value === null || value === undefined ? [] : [value]

/** A list, one item alone, or nothing. */
export const list = <Item extends z.ZodType>(item: Item) =>
  z
    .union([z.array(item), item])
    .nullish()
    .transform((value) => asList(value as z.output<Item> | z.output<Item>[]))

export const nonEmptyList = <Item extends z.ZodType>(item: Item) =>
  z
    .union([z.array(item).min(1, 'needs at least one entry'), item])
    .transform((value) => asList(value as z.output<Item> | z.output<Item>[]))

/** A mapping that may be left empty. */
export const section = <Value extends z.ZodType>(key: z.ZodString, value: Value) =>
  z
    .record(key, value)
    .nullish()
    .transform((entries): Record<string, z.output<Value>> => entries ?? {})

/** An object whose keys all have defaults, so that it may be left empty. */
export const orEmpty = <Schema extends z.ZodObject>(schema: Schema) =>
  schema.nullish().transform((value): z.output<Schema> => value ?? schema.parse({}))

export const text = z.string().min(1, 'must not be empty')

const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }
const DURATION = /^(?:\d+(?:\.\d+)? ?(?:ms|s|m|h|d) ?)+$/
const DURATION_HINT = 'expected a duration with its unit, such as 30s, 15m, 1h30m or 7d'

/** In milliseconds. */
export const duration = z
  .string({ error: DURATION_HINT })
  .regex(DURATION, DURATION_HINT)
  .transform((written) =>
    [...written.matchAll(/([\d.]+) ?([a-z]+)/g)].reduce(
      (sum, [, amount, unit = '']) => sum + Math.round(Number(amount) * (UNITS[unit] ?? 0)),
      0,
    ),
  )

export const positiveDuration = duration.refine((milliseconds) => milliseconds > 0, 'must be longer than zero')

// The message never quotes the value, which may be the secret itself.
export const digests = nonEmptyList(
  z
    .string()
    .regex(
      /^sha256:[0-9a-f]{64}$/,
      'expected sha256:HEX from `hopward secret`, or a [list] of those; never the secret itself',
    ),
).describe('One hash or, during a rotation, several.')

// RFC 6749 scope-token, less the comma, which here always means a list without its brackets.
export const scope = z
  .string()
  .regex(/^[!#-+\--[\]-~]+$/, 'a scope has no spaces, commas or quotes; write several as [a, b]')
