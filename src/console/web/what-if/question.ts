import { splitName } from '../../../core/names.js'
import { quote, suggest } from '../../../core/text.js'
import type { Ending } from '../../../policy/facts.js'
import { skillsNeeded } from '../../../policy/lookup.js'
import type { Policy } from '../../../policy/model.js'

/** The form, as typed. */
export interface Question {
  readonly path: readonly string[]
  readonly scopes: string
  readonly inputs: ReadonlyMap<string, string>
  readonly webhook: string
  readonly ended: Ending | undefined
}

/** The policy's first test, so that the form opens on a real call. */
export function firstQuestion({ tests: [test] }: Policy): Question {
  return {
    path: test?.path ?? ['', ''],
    scopes: test?.scopes.join(' ') ?? '',
    inputs: new Map(Object.entries(test?.inputs ?? {}).map(([name, value]) => [name, String(value)])),
    webhook: test?.webhook ?? '',
    ended: test?.ended,
  }
}

/** Why a step names nothing in the policy. */
export function mistakeIn({ parties }: Policy, step: string): string | undefined {
  const { agent, skill } = splitName(step)
  const party = parties.get(agent)
  if (!party) return `The policy has no ${quote(agent)}: ${suggest(agent, parties.keys()) ?? 'it is empty'}`
  if (skill === undefined || party.skills.has(skill)) return undefined
  return `${agent} has no ${quote(skill)}: ${suggest(skill, party.skills.keys()) ?? 'it has no skills'}`
}

export function skillsAt({ parties }: Policy, step = '') {
  const { agent, skill } = splitName(step)
  const party = parties.get(agent)
  return party ? skillsNeeded(party, skill) : []
}

export function callOf(policy: Policy, { path, scopes, inputs, webhook, ended }: Question) {
  const declared = skillsAt(policy, path.at(-1)).flatMap((skill) => skill.inputs)
  const values = declared.flatMap(([name, type]) => {
    const text = inputs.get(name)
    return text ? [[name, type === 'string' ? text : type === 'boolean' ? text === 'true' : Number(text)] as const] : []
  })
  return {
    path,
    scopes: scopes.split(/[\s,]+/).filter(Boolean),
    inputs: Object.fromEntries(values),
    webhook: webhook || undefined,
    ended,
  }
}
