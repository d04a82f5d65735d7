import { tenantOf } from '../core/names.js'
import type { Merged, Written } from './merge.js'
import type { Names } from './patterns.js'

/**
 * A file with `tenant: NAME` can be handed to that tenant's team: it defines only their agents, and its rules
 * open or guard only what is theirs.
 */
export function checkTenantFiles(merged: Merged, names: Names): void {
  const confine = ({ file, path }: Written<unknown>, what: string, ...sides: (readonly string[])[]) => {
    const tenant = merged.owners.get(file)
    const isOwn = (pattern: string) => pattern !== '*' && tenantOf(pattern) === tenant
    if (tenant === undefined || sides.some((side) => names.expand(side).every(isOwn))) return
    file.report(
      path,
      `this file is tenant ${tenant}'s, and it names ${what} outside that tenant`,
      "move it to that tenant's file, or to one without `tenant`",
    )
  }

  for (const [name, written] of [...merged.agents, ...merged.mcpServers]) confine(written, 'an agent or server', [name])
  for (const written of [...merged.allow.values(), ...merged.require.values()])
    confine(written, 'a target', written.value.to)
  for (const written of merged.deny.values())
    confine(written, 'a caller and a target', written.value.from, written.value.to)
  for (const written of merged.never.values())
    confine(written, 'a caller and a target', written.value.from, written.value.reaches)
  for (const written of merged.rateLimits.values()) confine(written, 'a caller', written.value.from)
  // Rules elsewhere may name a group, so its members are confined too.
  for (const written of merged.groups.values()) confine(written, 'a member', written.value)
}
