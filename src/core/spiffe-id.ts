export interface SpiffeId {
  readonly id: string
  readonly trustDomain: string
}

export const TRUST_DOMAIN = /^[a-z0-9._-]{1,255}$/
const MAX_LENGTH = 2048
const SHAPE = /^spiffe:\/\/([a-z0-9._-]{1,255})(?:\/[A-Za-z0-9._-]+)+$/
const DOT_SEGMENT = /\/\.\.?(?:\/|$)/

/** Reads a workload's ID from the raw text, because `new URL()` would repair a bad one. */
export function parseSpiffeId(text: string): SpiffeId | undefined {
  const trustDomain = text.length <= MAX_LENGTH ? SHAPE.exec(text)?.[1] : undefined
  return trustDomain && !DOT_SEGMENT.test(text) ? { id: text, trustDomain } : undefined
}
