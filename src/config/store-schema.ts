import { z } from 'zod'
import { closed, positiveDuration, text } from '../core/files/fields.js'
import { flag, type inputPath } from './fields.js'

export const storeSchema = (path: ReturnType<typeof inputPath>) =>
  closed({
    url: text
      .refine(
        (written) => /^rediss?:\/\/[^?#]+$/.test(written) && URL.canParse(written),
        'expected redis://host:port or rediss://host:port',
      )
      .optional()
      .describe('Valkey or Redis, shared by replicas. Default: a file in dataDir.'),
    username: text.optional(),
    password: text.optional(),
    ca: path.optional(),
    cert: path.optional(),
    key: path.optional(),
    prefix: z
      .string()
      .regex(/^[\w:.-]*$/, 'expected letters, digits and : . - _')
      .default('hopward:'),
    retention: positiveDuration.optional().describe('How long owners are kept. Default: for ever.'),
    unsafePlaintext: flag,
  })
