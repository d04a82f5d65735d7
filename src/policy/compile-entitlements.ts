import { compareText } from '../core/collections.js'
import type { Merged } from './merge.js'
import type { Entitlement } from './model.js'
import type { Names } from './patterns.js'

export function compileEntitlements(merged: Merged, names: Names): Entitlement[] {
  const entitlements = [...merged.entitlements].map(
    ([name, { value, file, path }]): Entitlement => ({
      id: `entitlements.${name}`,
      place: file.place(path),
      from: names.resolve('caller', { value: value.from, file, path: [...path, 'from'] }),
      to: names.resolve('target', { value: value.to, file, path: [...path, 'to'] }),
      scopes: value.scopes,
      webhooks: value.webhooks,
      why: value.why?.trim() || undefined,
    }),
  )
  return entitlements.sort((a, b) => compareText(a.id, b.id))
}
