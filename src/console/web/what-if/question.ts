import { splitName } from '../../../core/names.js'
import { quote, suggest } from '../../../core/text.js'
import { mistakeInPeople, unknownSet } from '../../../policy/described-call.js'
import type { Ending } from '../../../policy/facts.js'
import { skillsAt } from '../../../policy/history.js'
import { entryFor } from '../../../policy/lookup.js'
import type { Policy } from '../../../policy/model.js'
import { historyOf, inputTexts, type TypedHistory, typedHistory, typedInputs } from './typed-history.js'

/** The form, as typed. */
export interface Question {
  readonly path: readonly string[]
  readonly scopes: string
  readonly people: string
  readonly inputs: ReadonlyMap<string, string>
  readonly webhook: string
  readonly ended: Ending | undefined
  readonly history?: TypedHistory | undefined
}

/** The policy's first test, so that the form opens on a real call. */
export function firstQuestion({ tests: [test] }: Policy): Question {
  return {
    path: test?.path ?? ['', ''],
    scopes: test?.scopes.join(' ') ?? '',
    people: test?.people?.map(({ name }) => name).join(' ') ?? '',
    inputs: inputTexts(test?.inputs),
    webhook: test?.webhook ?? '',
    ended: test?.ended,
    history: test && typedHistory(test),
  }
}

/** Why a step names nothing in the policy. */
export function mistakeIn({ parties }: Policy, step: string): string | undefined {
  const { agent, skill } = splitName(step)
  const party = parties.get(agent)
  if (!party) return `The policy has no ${quote(agent)}: ${suggest(agent, parties.keys()) ?? 'it is empty'}`
  if (skill === undefined || entryFor(party, skill)) return undefined
  return `${agent} has no ${quote(skill)}: ${suggest(skill, party.skills.keys()) ?? 'it has no skills'}`
}

export const wordsIn = (text: string) => text.split(/[\s,]+/).filter(Boolean)

/** Why no chain has the person that is typed. */
export function mistakeInPerson(policy: Policy, question: Question): string | undefined {
  const unknown = wordsIn(question.people).find((name) => !policy.people.sets.has(name))
  return unknown === undefined ? mistakeInPeople(policy, callOf(policy, question)) : unknownSet(policy, unknown)
}

export function callOf(policy: Policy, { path, scopes, people, inputs, webhook, ended, history }: Question) {
  const declared = skillsAt(policy, path.at(-1)).flatMap((skill) => skill.inputs)
  const sets = wordsIn(people).flatMap((name) => policy.people.sets.get(name) ?? [])
  return {
    path,
    scopes: wordsIn(scopes),
    people: sets.length > 0 ? sets : undefined,
    inputs: typedInputs(declared, inputs),
    webhook: webhook || undefined,
    ended,
    ...historyOf(policy, path, history),
  }
}
