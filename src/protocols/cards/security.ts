import { unique } from '../../core/collections.js'
import type { JsonObject } from '../../core/json.js'
import { connects, findRule } from '../../policy/lookup.js'
import type { Party, Policy, Skill } from '../../policy/model.js'
import type { Identity } from '../../policy/schema.js'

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

const httpScheme = (name: string, content: JsonObject): Scheme => ({
  name,
  scoped: false,
  describe: () => ({ field: 'httpAuthSecurityScheme', type: 'http', content }),
})
/** The client credentials flow would give a machine's token, which such a caller may not send. */
const personScheme = (issuer: string) =>
  httpScheme(`person-${issuer}`, { scheme: 'Bearer', description: 'The access token of a person who signed in.' })
const JWT_SVID = httpScheme('jwt-svid', { scheme: 'Bearer', bearerFormat: 'JWT-SVID' })
const BASIC = httpScheme('basic', { scheme: 'Basic' })

const API_KEY: Scheme = {
  name: 'api-key',
  scoped: false,
  describe: () => ({
    field: 'apiKeySecurityScheme',
    type: 'apiKey',
    content: { location: 'header', name: 'X-API-Key' },
    legacy: { in: 'header', name: 'X-API-Key' },
  }),
}

/** What this gateway can check. */
export interface Enforced {
  readonly certificates: boolean
  readonly jwtSvids: boolean
  /** Each issuer's token endpoint, where it is known. */
  readonly issuers: ReadonlyMap<string, string | undefined>
}

/** Each set of schemes with which this gateway can check the whole identity. */
function waysOf({ spiffe, oauth, apiKey, basic }: Identity, enforced: Enforced): Scheme[][] {
  if (oauth && !enforced.issuers.has(oauth.issuer)) return []
  const token =
    oauth &&
    (oauth.forPeople ? personScheme(oauth.issuer) : tokenScheme(oauth.issuer, enforced.issuers.get(oauth.issuer)))
  const others = [token, apiKey && API_KEY, basic && BASIC].filter((scheme) => scheme !== undefined)
  if (!spiffe) return others.length > 0 ? [others] : []
  // A JWT-SVID needs the Authorization header to itself.
  const proofs = [enforced.certificates && MTLS, enforced.jwtSvids && !oauth && !basic && JWT_SVID]
  return proofs.flatMap((proof) => (proof ? [[proof, ...others]] : []))
}

/** The distinct ways in which these callers sign in. */
export function waysIn(callers: readonly Party[], enforced: Enforced): Scheme[][] {
  const ways = callers.flatMap(({ identity }) => waysOf(identity, enforced))
  return [...new Map(ways.map((way) => [way.map(({ name }) => name).join(' '), way])).values()]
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
