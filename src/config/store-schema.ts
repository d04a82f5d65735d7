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
    cluster: flag.describe('`url` is a node of a Cluster.'),
    sentinel: closed({
      name: text.describe('The name under which the Sentinels watch the primary.'),
      username: text.optional(),
      password: text.optional(),
    })
      .optional()
      .describe('`url` is a Sentinel. The username and password here are for the Sentinels.'),
    nodes: z
      .array(
        text.refine((node) => /^[^/@?#]+:\d+$/.test(node) && URL.canParse(`redis://${node}`), 'expected host:port'),
      )
      .optional()
      .describe('More Sentinels or Cluster nodes, for when the one in `url` is down.'),
    username: text.optional(),
    password: text.optional(),
    ca: path.optional(),
    cert: path.optional(),
    key: path.optional(),
    prefix: z
      .string()
      .regex(/^[\w:.-]*$/, 'expected letters, digits and : . - _')
      .default('hopward:'),
    retention: positiveDuration
      .optional()
      .describe('How long owners are kept after their last use. Default: for ever.'),
    unsafePlaintext: flag,
  })
