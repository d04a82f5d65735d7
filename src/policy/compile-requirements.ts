import { compareText, unique } from '../core/collections.js'
import { describeDuration } from '../core/text.js'
import { readStart } from './compile-first-call.js'
import type { ReadAfter } from './compile-marks.js'
import type { FindSets } from './compile-people.js'
import { digestText, hasType } from './inputs.js'
import { markNames } from './marks.js'
import type { Merged, Written } from './merge.js'
import type { Requirement, Skill } from './model.js'
import type { Names } from './patterns.js'
import { setNames } from './people.js'
import type { Condition, Entry, InputType } from './schema.js'
import { type FindSkills, inputMistake, isNumeric, type Mistake } from './skill-index.js'

interface Finders {
  readonly findSets: FindSets
  readonly findSkills: FindSkills
  readonly readAfter: ReadAfter
}

/** Hangs each `require` rule on the skills that it covers, refusing one that could never match. */
export function compileRequirements(merged: Merged, names: Names, finders: Finders): Requirement[] {
  const { findSets, findSkills, readAfter } = finders
  const sorted = [...merged.require].sort(([a], [b]) => compareText(a, b))
  return sorted.map(([name, written]) => {
    const { value, file, path } = written
    const to = names.resolve('target', { value: value.to, file, path: [...path, 'to'] })
    const skills = findSkills(to)
    const { when = {}, scopes = [] } = value
    const start = readStart(written, names, findSkills)
    const rule = {
      id: `require.${name}`,
      place: file.place(path),
      to,
      ...readAfter(written),
      scopes,
      people: findSets({ value: value.people, file, path: [...path, 'people'] }),
      equal: readEqual(written, skills, start.firstInput),
      startedAt: start.startedAt,
      approvers: findSets({ value: value.approval?.by, file, path: [...path, 'approval', 'by'] }),
      ask: unique(value.ask ?? []).sort(),
      why: value.why?.trim() || undefined,
    }
    const requirement: Requirement = {
      ...rule,
      text: describe(rule, when),
      when: Object.entries(when).map(([input, condition]) => [input, withDigests(condition)]),
    }
    // An unlisted tool declares no inputs, so no condition can excuse a call to it.
    for (const skill of skills)
      skill.requirements.push(skill.unlisted ? { ...rule, when: [], text: describe(rule, {}) } : requirement)
    for (const [input, condition] of Object.entries(when)) {
      const mistake = inputMistake(skills, input, (type) => conditionMistake(input, type, condition))
      if (mistake) file.report([...path, 'when', input], ...mistake)
    }
    return requirement
  })
}

function readEqual(
  { value: { equal = {} }, file, path }: Written<Entry<'require'>>,
  skills: readonly Skill[],
  firstInput: ReturnType<typeof readStart>['firstInput'],
): Requirement['equal'] {
  const sorted = Object.entries(equal).sort(([a], [b]) => compareText(a, b))
  return sorted.map(([input, source]) => {
    const types = new Set<InputType>()
    const mistake = inputMistake(skills, input, (type) => void types.add(type))
    const unlike = (other: InputType): Mistake | undefined => {
      const type = [...types].find((one) => one !== other && !(isNumeric(one) && isNumeric(other)))
      return type && [`${input} is of type ${type} and ${source} of type ${other}, so they are never equal`]
    }
    const wrong = mistake ?? (source === 'person.sub' ? unlike('string') : undefined)
    if (wrong) file.report([...path, 'equal', input], ...wrong)
    return [input, source === 'person.sub' ? source : firstInput(source, ['equal', input], unlike)]
  })
}

function describe(rule: Omit<Requirement, 'when' | 'text'>, when: Record<string, Condition>): string {
  const { after, within, scopes, people, equal, startedAt, approvers, ask } = rule
  const demands = [
    scopes.toSorted().join(' '),
    people.length > 0 && `a person in ${setNames(people)}`,
    startedAt.length > 0 && `a chain that started at ${startedAt.toSorted().join(' or ')}`,
    ...equal.map(([input, to]) => `${input} equal to ${typeof to === 'string' ? to : `first.${to.first}`}`),
    ...ask.map((engine) => `the consent of the engine ${engine}`),
    approvers.length > 0 && `approval by ${setNames(approvers)}`,
  ]
  const calls = [
    describeConditions(when) || 'every call',
    after.length > 0 && `after ${markNames(after)}`,
    within !== undefined && `within ${describeDuration(within)}`,
  ]
  return `${calls.filter(Boolean).join(' ')} needs ${demands.filter(Boolean).join(' and ')}`
}

const describeConditions = (when: Record<string, Condition>) =>
  Object.entries(when)
    .flatMap(([input, condition]) =>
      Object.entries(condition).map(
        ([test, value]) => `${input} ${test} ${JSON.stringify(Array.isArray(value) ? value.toSorted() : value)}`,
      ),
    )
    .sort()
    .join(' and ')

function withDigests(condition: Condition): Condition {
  const digests = (values: Condition['oneOf']) =>
    values?.map((one) => (typeof one === 'string' ? digestText(one) : one))
  return { ...condition, oneOf: digests(condition.oneOf), notOneOf: digests(condition.notOneOf) }
}

function conditionMistake(input: string, type: InputType, condition: Condition): Mistake | undefined {
  const { above, below, oneOf = [], notOneOf = [] } = condition
  if ((above !== undefined || below !== undefined) && !isNumeric(type)) {
    return [`${input} is a ${type}, so it cannot be above or below a number`]
  }
  if (above !== undefined && below !== undefined && above >= below) {
    return [`no number is above ${above} and below ${below}`, 'write one rule for each end']
  }
  const stray = [...oneOf, ...notOneOf].find((value) => !hasType(value, type))
  return stray === undefined ? undefined : [`${input} is of type ${type}, so it is never ${JSON.stringify(stray)}`]
}
