import { unique } from '../core/collections.js'
import type { JsonObject } from '../core/json.js'
import { connects, findRule } from '../policy/lookup.js'
import type { Party, Policy, Skill } from '../policy/model.js'
import type { Identity } from '../policy/schema.js'

export interface Scheme {
  readonly name: string
  /** Whether a requirement lists scopes under it. */
  readonly scoped: boolean
  /** `field` is its 1.0 wrapper; `type` is its 0.3 tag, with `legacy` where the 0.3 content differs. */
  describe(scopes: Record<string, string>): { field: string; type: string; content: JsonObject; legacy?: JsonObject }
}

const MTLS: Scheme = {
  name: 'mtls',
  scoped: false,
  describe: () => ({
    field: 'mtlsSecurityScheme',
    type: 'mutualTLS',
    // Signature checks skip empty values, so without a description the scheme would go unsigned.
    content: { description: 'An X.509-SVID as the client certificate.' },
  }),
}

const tokenScheme = (issuer: string, tokenUrl: string | undefined): Scheme => ({
  name: `oauth-${issuer}`,
  scoped: true,
  describe: (scopes) =>
    tokenUrl
      ? {
          field: 'oauth2SecurityScheme',
          type: 'oauth2',
          content: { flows: { clientCredentials: { tokenUrl, scopes } } },
        }
      : { field: 'httpAuthSecurityScheme', type: 'http', content: { scheme: 'Bearer', bearerFormat: 'JWT' } },
})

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
    schemes.push(MTLS)
  }
  if (oauth) {
    if (!enforced.issuers.has(oauth.issuer)) return undefined
    schemes.push(tokenScheme(oauth.issuer, enforced.issuers.get(oauth.issuer)))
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
