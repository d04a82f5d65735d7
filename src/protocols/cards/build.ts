import type { JsonForm } from '../../core/a2a.js'
import { unique } from '../../core/collections.js'
import type { JsonObject } from '../../core/json.js'
import { skillsNeeded } from '../../policy/lookup.js'
import type { Party, Skill } from '../../policy/model.js'
import type { CardInterface } from './interfaces.js'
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
  /** Whether requirements take the shape that the Go SDK reads. */
  readonly forGo: boolean
}

/** The older forms also carry the 1.0 fields, since some 1.0 clients ask for a card without naming a version. */
export function buildCard(
  { upstream, target, skills, interfaces, ways, mayPush, forGo }: CardPlan,
  wanted: JsonForm,
): JsonObject {
  const legacy = interfaces.filter(({ protocolVersion }) => protocolVersion === '0.3')
  const form = legacy.length > 0 ? wanted : '1.0'
  const scopesOf = (skill: Skill) => unique(skillsNeeded(target, skill.id).flatMap(({ scopes }) => scopes))
  const allScopes = Object.fromEntries(skills.flatMap(scopesOf).map((scope) => [scope, scope]))

  const requirements = (scopes: readonly string[]) => {
    const each = <T>(wrap: (list: readonly string[]) => T) =>
      ways.map((way) => Object.fromEntries(way.map(({ name, scoped }) => [name, wrap(scoped ? scopes : [])])))
    const standard = each((list) => ({ list })).map((schemes) => ({ schemes }))
    // Go wants an array where the specification has an object. The other SDKs take an array only if it is empty.
    const securityRequirements = forGo ? each(() => []).map((schemes) => ({ schemes })) : standard
    if (form === '1.0') return { securityRequirements }
    return { securityRequirements, security: form === '0.3' ? each((list) => list) : standard }
  }
  const describe = (scheme: Scheme) => {
    const { field, type, content, legacy: older = content } = scheme.describe(allScopes)
    return { [field]: content, ...(form === '0.3' && { type, ...older }) }
  }

  return {
    ...upstream.about,
    ...(form !== '1.0' && legacyEndpoints(legacy)),
    supportedInterfaces: interfaces,
    capabilities: {
      streaming: upstream.streaming,
      pushNotifications: upstream.pushNotifications && mayPush,
      stateTransitionHistory: (form === '0.3' && upstream.stateTransitionHistory) || undefined,
      extensions: upstream.extensions.length > 0 ? upstream.extensions : undefined,
      extendedAgentCard: true,
    },
    securitySchemes: Object.fromEntries(ways.flat().map((scheme) => [scheme.name, describe(scheme)])),
    ...requirements([]),
    skills: skills.map((skill) => ({
      ...(upstream.skills.get(skill.id) ?? describeSkill(skill.id)),
      ...requirements(scopesOf(skill)),
    })),
  }
}

function legacyEndpoints(listed: readonly CardInterface[]) {
  return {
    protocolVersion: '0.3.0',
    url: listed[0]?.url,
    preferredTransport: listed[0]?.protocolBinding,
    additionalInterfaces: listed.map(({ url, protocolBinding }) => ({ url, transport: protocolBinding })),
    supportsAuthenticatedExtendedCard: true,
  }
}
