import type { Config } from '../../config/schema.js'
import type { Log } from '../../core/log.js'
import { suggest } from '../../core/text.js'
import type { Policy } from '../../policy/model.js'

/** It stops no start, since one policy may serve many gateways. Rules for the others' targets are passed over. */
export function reportMissingEngines({ engines, upstreams }: Config, policy: Policy, log: Log): void {
  const skills = Object.keys(upstreams).flatMap((name) => [...(policy.parties.get(name)?.skills.values() ?? [])])
  for (const { id, ask } of new Set(skills.flatMap(({ requirements }) => requirements))) {
    for (const engine of ask) {
      if (Object.hasOwn(engines, engine)) continue
      const hint = suggest(engine, Object.keys(engines))
      log('error', 'a rule asks an engine that is not configured, so its calls are refused', { rule: id, engine, hint })
    }
  }
}
