import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { z } from 'zod'
import { text } from '../core/files/fields.js'
import { parseSpiffeId, TRUST_DOMAIN } from '../core/spiffe-id.js'

// A value from the environment is text, so numbers and flags are accepted in that form too.
export const whole = (min: number, max: number) =>
  z
    .union([z.string().regex(/^\d+$/, 'expected a whole number').transform(Number), z.int()])
    .pipe(z.int().min(min).max(max))

export const flag = z.union([z.stringbool({ truthy: ['true'], falsy: ['false'] }), z.boolean()]).default(false)

export const url = text.refine((written) => {
  const parsed = URL.canParse(written) ? new URL(written) : undefined
  return /^https?:\/\//i.test(written) && parsed && !parsed.username && !parsed.password && !parsed.hash
}, 'expected an http:// or https:// URL, with no password or fragment')

export const origin = url
  .refine((written) => !/^\w+:\/\/[^/?]*(?:\/.|\?)/.test(written), 'expected an origin, with no path')
  .transform((written) => new URL(written).origin)

export const trustDomain = z.string().regex(TRUST_DOMAIN, 'a trust domain is a lower-case name, without spiffe://')

export const spiffeId = text.refine((id) => parseSpiffeId(id) !== undefined, 'expected spiffe://trust-domain/path')

/** A path that the gateway writes to. */
export const outputPath = (folder: string) => text.transform((written) => resolve(folder, written))

export const inputPath = (folder: string) =>
  outputPath(folder).refine(existsSync, { error: ({ input }) => `there is nothing at ${input}` })
