import { pipeline, type Readable } from 'node:stream'
import split from 'split2'

/** Far more than any record takes. */
const MAX_LINE = 16 * 1024 * 1024

/** Not by `readline`, which on Node 24 also breaks at U+2028 and U+2029, and JSON may hold those unescaped. */
export const linesOf = (input: Readable): AsyncIterable<string> =>
  pipeline(input, split({ maxLength: MAX_LINE }), () => {})
