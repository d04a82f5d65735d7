import { unique } from '../core/collections.js'
import { connects, findRule } from '../policy/lookup.js'
import type { Party, Policy, Skill } from '../policy/model.js'
import type { Identity } from '../policy/schema.js'

export type Scheme =
  | { readonly name: string; readonly kind: 'mtls' }
  | { readonly name: string; readonly kind: 'bearer' }
  | { readonly name: string; readonly kind: 'oauth'; readonly tokenUrl: string }

/** What this gateway can check. */
export interface Enforced {
  readonly certificates: boolean
  /** Each issuer's token endpoint, where it is known. */
  readonly issuers: ReadonlyMap<string, string | undefined>
}

/** Schemes that are presented together; undefined when this gateway cannot check one of them. */
function schemesOf({ spiffe, oauth }: Identity, enforced: Enforced): Scheme[] | undefined {
  const schemes: Scheme[] = []
  if (spiffe) {
    if (!enforced.certificates) return undefined
    schemes.push({ name: 'mtls', kind: 'mtls' })
  }
  if (oauth) {
    if (!enforced.issuers.has(oauth.issuer)) return undefined
    const name = `oauth-${oauth.issuer}`
    const tokenUrl = enforced.issuers.get(oauth.issuer)
    schemes.push(tokenUrl ? { name, kind: 'oauth', tokenUrl } : { name, kind: 'bearer' })
  }
  return schemes.length > 0 ? schemes : undefined
}

/** The distinct ways in which these callers sign in. */
export function waysIn(callers: readonly Party[], enforced: Enforced): Scheme[][] {
  const ways = new Map<string, Scheme[]>()
  for (const { identity } of callers) {
    const schemes = schemesOf(identity, enforced)
    if (schemes) ways.set(schemes.map(({ name }) => name).join(' '), schemes)
  }
  return [...ways.values()]
}

/** The agents whose schemes a public card shows: those with a grant for a public skill, or else for any. */
export function publicCallers(policy: Policy, target: Party, now: number): Party[] {
  const grantees = (skills: readonly Skill[]) => {
    const patterns = unique(skills.flatMap((skill) => skill.patterns))
    return [...policy.parties.values()].filter((caller) =>
      findRule(policy.allow, caller.patterns, patterns, (rule) => connects(rule, caller, target, now)),
    )
  }
  const skills = [...target.skills.values()]
  const open = grantees(skills.filter((skill) => skill.public))
  return open.length > 0 ? open : grantees(skills)
}
