import { unique } from '../core/collections.js'
import type { JsonObject } from '../core/json.js'
import { skillsNeeded } from '../policy/lookup.js'
import type { Party, Skill } from '../policy/model.js'
import type { Scheme } from './security.js'
import { describeSkill, type UpstreamCard } from './upstream-card.js'

/** Everything that goes on one card. */
export interface CardPlan {
  readonly upstream: UpstreamCard
  readonly target: Party
  readonly skills: readonly Skill[]
  readonly interfaces: readonly CardInterface[]
  /** Any one of these, and every scheme within it. */
  readonly ways: readonly (readonly Scheme[])[]
  readonly mayPush: boolean
}

export interface CardInterface {
  readonly url: string
  readonly protocolBinding: string
  readonly protocolVersion: string
}

// Signature checks skip empty values, so a scheme without a description would go unsigned.
const MTLS = { description: 'An X.509-SVID as the client certificate.' }
const BEARER = { scheme: 'Bearer', bearerFormat: 'JWT' }

export function buildCard({ upstream, target, skills, interfaces, ways, mayPush }: CardPlan): JsonObject {
  const scopesOf = (skill: Skill) => unique(skillsNeeded(target, skill.id).flatMap(({ scopes }) => scopes))
  const allScopes = Object.fromEntries(skills.flatMap(scopesOf).map((scope) => [scope, scope]))
  const requirements = (scopes: readonly string[]) =>
    ways.map((way) => ({
      schemes: Object.fromEntries(way.map(({ name, kind }) => [name, { list: kind === 'mtls' ? [] : scopes }])),
    }))
  const describe = (scheme: Scheme) => {
    if (scheme.kind === 'mtls') return { mtlsSecurityScheme: MTLS }
    if (scheme.kind === 'bearer') return { httpAuthSecurityScheme: BEARER }
    return { oauth2SecurityScheme: { flows: { clientCredentials: { tokenUrl: scheme.tokenUrl, scopes: allScopes } } } }
  }

  return {
    ...upstream.about,
    supportedInterfaces: interfaces,
    capabilities: {
      streaming: upstream.streaming,
      pushNotifications: upstream.pushNotifications && mayPush,
      extensions: upstream.extensions.length > 0 ? upstream.extensions : undefined,
      extendedAgentCard: true,
    },
    securitySchemes: Object.fromEntries(ways.flat().map((scheme) => [scheme.name, describe(scheme)])),
    securityRequirements: requirements([]),
    skills: skills.map((skill) => ({
      ...(upstream.skills.get(skill.id) ?? describeSkill(skill.id)),
      securityRequirements: requirements(scopesOf(skill)),
    })),
  }
}
