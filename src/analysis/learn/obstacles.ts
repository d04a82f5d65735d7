// Lines that cannot be written, or that would give more than was observed through the rules that a policy already has.
import { entry } from '../../core/collections.js'
import { connects, findRule, holdsFor, otherTenants } from '../../policy/lookup.js'
import type { Party, Policy, Skill } from '../../policy/model.js'
import { PROMPT, RESOURCE } from '../../policy/resources.js'
import { skillId } from '../../policy/schema.js'
import { withoutBans } from '../graph.js'
import { Reach } from '../reach.js'
import { lacksOfWork, type SkillLack } from './additions.js'
import type { Observation } from './observations.js'

/** Gives why what an observation lacks is not to be added, if it is not. */
export function obstacleFinder(policy: Policy, observations: readonly Observation[], now: number) {
  const callers = new Map<string, Set<string>>()
  for (const { what, caller, target, skill } of observations.flatMap(lacksOfWork)) {
    if (what === 'entry') entry(callers, `${target}/${skill}`, () => new Set()).add(caller)
  }
  let grants: Reach | undefined

  function toOtherAgents({ skill }: SkillLack, server: Party): string | undefined {
    for (const agent of policy.parties.values()) {
      if (callers.get(`${server.name}/${skill}`)?.has(agent.name)) continue
      if (!agent.startsChains && ![...agent.skills.values()].some((one) => mayCallAll(one, server))) continue
      const rule = findRule(policy.allow, agent.patterns, server.patterns, (one) => connects(one, agent, server, now))
      if (rule) return `once it is listed, ${rule.id} would give it to ${agent.name}, which never called it`
    }
    return undefined
  }

  function toOtherTenants({ what, skill, serving }: SkillLack, caller: Party, target: Party): string | undefined {
    const patterns = [`${target.name}/${skill}`, ...target.patterns]
    if (!findRule(policy.allow, caller.patterns, patterns, (rule) => rule.for.length > 0)) return undefined
    const gains = (one: Skill) => (what === 'entry' ? mayCallAll(one, target) : serving?.includes(one.id))
    grants ??= new Reach(withoutBans(policy), now)
    for (const { node, callers } of grants.states) {
      if (node.party !== caller || !node.skills.some(gains)) continue
      const others = otherTenants(policy, callers, caller, target)
      const rule = findRule(policy.allow, caller.patterns, patterns, holdsFor(caller, target, others, now))
      if (rule && others[0]) return `${rule.id} would then let chains of ${others[0]} make this call too`
    }
    return undefined
  }

  function obstacle(lack: SkillLack): string | undefined {
    const [caller, target] = [policy.parties.get(lack.caller), policy.parties.get(lack.target)]
    if (!caller || !target || lack.what === 'allow') return undefined
    const toEntry = lack.what === 'entry' ? (unwritable(lack.skill) ?? toOtherAgents(lack, target)) : undefined
    return toEntry ?? toOtherTenants(lack, caller, target)
  }

  const known = new Map<string, { why: string | undefined }>()
  return (observation: Observation) =>
    lacksOfWork(observation)
      .map((lack) => entry(known, JSON.stringify(lack), () => ({ why: obstacle(lack) })).why)
      .find(Boolean)
}

const mayCallAll = ({ mayCall }: Skill, target: Party) => target.patterns.some((pattern) => mayCall.has(pattern))

/** A name with a `*` is among these, so no name from a log becomes a pattern. */
function unwritable(id: string): string | undefined {
  if (id.startsWith(RESOURCE)) return 'the log holds only a part of the URI: list the resource by hand'
  const name = id.startsWith(PROMPT) ? id.slice(PROMPT.length) : id
  return name !== '__proto__' && skillId.safeParse(name).success ? undefined : 'a policy cannot hold this name'
}
