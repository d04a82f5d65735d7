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
}

/** The older forms also carry the 1.0 fields, since some 1.0 clients ask for a card without naming a version. */
export function buildCard(
  { upstream, target, skills, interfaces, ways, mayPush }: CardPlan,
  form: JsonForm,
): JsonObject {
  const scopesOf = (skill: Skill) => unique(skillsNeeded(target, skill.id).flatMap(({ scopes }) => scopes))
  const allScopes = Object.fromEntries(skills.flatMap(scopesOf).map((scope) => [scope, scope]))

  const requirements = (scopes: readonly string[]) => {
    const each = <T>(wrap: (list: readonly string[]) => T) =>
      ways.map((way) => Object.fromEntries(way.map(({ name, scoped }) => [name, wrap(scoped ? scopes : [])])))
    const securityRequirements = each((list) => ({ list })).map((schemes) => ({ schemes }))
    if (form === '1.0') return { securityRequirements }
    return { securityRequirements, security: form === '0.3' ? each((list) => list) : securityRequirements }
  }
  const describe = (scheme: Scheme) => {
    const { field, type, content, legacy } = scheme.describe(allScopes)
    return { [field]: content, ...(form === '0.3' && { type, ...(legacy ?? content) }) }
  }

  return {
    ...upstream.about,
    ...(form !== '1.0' && legacyEndpoints(interfaces)),
    supportedInterfaces: interfaces,
    capabilities: {
      streaming: upstream.streaming,
      pushNotifications: upstream.pushNotifications && mayPush,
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

function legacyEndpoints(interfaces: readonly CardInterface[]) {
  const legacy = interfaces.filter(({ protocolVersion }) => protocolVersion === '0.3')
  // Where the agent has no 0.3, an old client can still read that from the card.
  const listed = legacy.length > 0 ? legacy : interfaces.slice(0, 1)
  return {
    protocolVersion: legacy.length > 0 ? '0.3.0' : '1.0',
    url: listed[0]?.url,
    preferredTransport: listed[0]?.protocolBinding,
    additionalInterfaces: listed.map(({ url, protocolBinding }) => ({ url, transport: protocolBinding })),
    supportsAuthenticatedExtendedCard: true,
  }
}
