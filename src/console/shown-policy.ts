import type { Party, Policy } from '../policy/model.js'

/** The policy without the hashes of API keys and passwords, and without source lines, which may hold anything. */
export function withoutSecrets<T extends { readonly policy: Policy }>(data: T): T {
  // One clone of the whole, so that paths and rules in `data` still point into its policy.
  const copy = structuredClone(data)
  const hidden = new Set<unknown>()
  const hide = (value: unknown) => {
    if (typeof value !== 'object' || value === null || hidden.has(value)) return
    hidden.add(value)
    if ('identity' in value && 'kind' in value) hideDigests(value as Party)
    if ('source' in value && 'line' in value) value.source = ''
    if ('byCredential' in value) value.byCredential = new Map()
    for (const inner of value instanceof Map || value instanceof Set ? value.values() : Object.values(value))
      hide(inner)
  }
  hide(copy)
  return copy
}

function hideDigests({ identity }: Party): void {
  identity.apiKey?.fill('hidden')
  identity.basic?.password.fill('hidden')
}
