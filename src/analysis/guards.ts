// The rules that the search sets aside, since they turn on what a chain has done or on what others say of a call.
import { entry, unique } from '../core/collections.js'
import type { Place } from '../core/problem.js'
import type { Policy, Requirement, Rule, Skill } from '../policy/model.js'
import { setNames } from '../policy/people.js'
import type { Access } from './access.js'
import { formatAfter } from './after.js'
import { partsOf } from './path.js'
import { rulesMatching } from './people-terms.js'

export interface Guard {
  readonly id: string
  readonly place: Place
  readonly text: string
  /** It judges the last call by whichever path the caller gets there. Otherwise another path may avoid it. */
  readonly everyPath: boolean
}

/** Whether it does more than ask for scopes or a person by a call's own inputs. */
const isGuard = ({ after, equal, startedAt, approvers, ask }: Requirement) =>
  after.length + equal.length + startedAt.length + approvers.length + ask.length > 0

/** The guards of a skill that hold whoever calls it. */
const guardsAt = ({ requirements, totals }: Skill) => [...requirements.filter(isGuard), ...totals]

export const describeBan = (rule: Rule) =>
  `refuses ${formatAfter(rule) || 'always'}${rule.people.length > 0 ? `, for ${setNames(rule.people)}` : ''}${rule.untilWritten ? `, until ${rule.untilWritten}` : ''}`

const traits = new WeakMap<Policy, { bans: boolean; restarts: boolean }>()

const traitsOf = (policy: Policy) =>
  entry(traits, policy, () => ({
    bans: policy.rules.some(({ after }) => after.length > 0),
    restarts: [...policy.parties.values()].some(({ startsChains, skills }) => startsChains && skills.size > 0),
  }))

/** What may still refuse or hold a call of this path, first call first. */
export function guardsOf(policy: Policy, { caller, path, target }: Access, now: number): Guard[] {
  const { bans, restarts } = traitsOf(policy)
  const guards = new Map<string, Guard>()
  const add = ({ id, place, text }: Omit<Guard, 'everyPath'>, everyPath: boolean) => {
    if (everyPath || !guards.has(id)) guards.set(id, { id, place, text, everyPath })
  }
  // After a restart the gateway no longer knows who came before.
  const always = restarts ? ['*'] : (policy.parties.get(caller)?.patterns ?? [])
  const holds = ({ after, until }: Rule) => after.length > 0 && now < until
  let from: readonly string[] = []
  for (const part of partsOf(path)) {
    if (!part.before) continue
    from = unique([...(part.restart ? [] : from), ...part.before.node.party.patterns])
    for (const skill of part.node.skills) {
      const isNeeded = part === path && (skill.name === target || !part.node.party.bySkill)
      for (const guard of guardsAt(skill)) add(guard, isNeeded)
      for (const index of bans ? [policy.deny, policy.never] : []) {
        for (const ban of rulesMatching(index, from, skill.patterns, holds))
          add({ ...ban, text: describeBan(ban) }, isNeeded && ban.from.some((one) => always.includes(one)))
      }
    }
  }
  return [...guards.values()]
}

/** Those that the calls of a path set. */
export const marksAlong = ({ path }: Pick<Access, 'path'>) =>
  unique(partsOf(path).flatMap(({ before, node }) => (before ? node.skills.flatMap(({ marks }) => marks) : []))).sort()

/** For each mark, the skills that set it. */
export function settersOfMarks({ parties }: Policy): Map<string, Skill[]> {
  const setters = new Map<string, Skill[]>()
  for (const { skills } of parties.values())
    for (const skill of skills.values()) for (const mark of skill.marks) entry(setters, mark, () => []).push(skill)
  return setters
}
