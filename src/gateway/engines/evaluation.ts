// What an engine is told of a call: an AuthZEN 1.0 access evaluation, which docs/engines.md describes.
import type { Authorizable } from '../../chain/authorize.js'
import type { Person } from '../../chain/person.js'
import type { JsonObject } from '../../core/json.js'
import { tenantOf } from '../../core/names.js'
import { callersOf, type Facts, hopOf } from '../../policy/facts.js'
import { skillsNeeded } from '../../policy/lookup.js'
import type { Party } from '../../policy/model.js'

interface Asked {
  readonly facts: Facts
  readonly person: Person | undefined
  readonly call: Pick<Authorizable, 'task'>
}

export function evaluationOf({ facts, person, call }: Asked, target: Party, inputs: JsonObject | undefined) {
  const { caller, scopes, chain, skill } = facts
  // Where the agent chooses, the skill that the caller names proves nothing.
  const pinned = target.bySkill ? skill : undefined
  const skills = pinned === undefined ? skillsNeeded(target, skill).map(({ id }) => id) : [pinned]
  return {
    subject: { type: 'agent', id: caller, properties: { tenant: tenantOf(caller), scopes } },
    action: { name: pinned ?? '*', properties: { skills, inputs } },
    resource: {
      type: target.kind === 'agent' ? 'agent' : 'mcp_server',
      id: target.name,
      properties: { tenant: tenantOf(target.name) },
    },
    context: {
      time: new Date(facts.now).toISOString(),
      chain: callersOf(facts),
      hop: chain.ticket === 'invalid' ? undefined : hopOf(chain, target),
      followUp: call.task !== undefined,
      person: person && { issuer: person.id.iss, subject: person.id.sub, sets: person.setNames },
    },
  }
}
