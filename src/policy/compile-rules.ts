import { compareText, entry, unique } from '../core/collections.js'
import { splitName } from '../core/names.js'
import { quote, suggest } from '../core/text.js'
import type { FindSets } from './compile-people.js'
import { digestText, hasType } from './inputs.js'
import type { Merged, Written } from './merge.js'
import type { Party, Requirement, Rule, RuleIndex, Skill } from './model.js'
import { type Names, someSkillOf } from './patterns.js'
import { setNames } from './people.js'
import type { Condition, Entry } from './schema.js'

type RuleEntry = Partial<Entry<'allow'> & Entry<'never'>> & { from: string[] }

/** Sorted by name, so that the order of files and rules never shows in a decision. */
export function compileRules(merged: Merged, names: Names, findSets: FindSets): Rule[] {
  const kinds = ['allow', 'deny', 'never'] as const
  const rules = kinds.flatMap((kind) =>
    [...(merged[kind] as Map<string, Written<RuleEntry>>)].map(([name, { value, file, path }]): Rule => {
      const targets = kind === 'never' ? 'reaches' : 'to'
      for (const [at, tenant] of (value.for ?? []).entries()) {
        const mistake = names.tenantMistake(tenant)
        if (mistake) file.report([...path, 'for', at], ...mistake)
      }
      return {
        kind,
        id: `${kind}.${name}`,
        place: file.place(path),
        from: names.resolve('caller', { value: value.from, file, path: [...path, 'from'] }),
        to: names.resolve('target', { value: value[targets] ?? [], file, path: [...path, targets] }),
        crossTenant: value.crossTenant ?? false,
        for: value.for ?? [],
        people: findSets({ value: value.people, file, path: [...path, 'people'] }),
        until: value.until ?? Number.POSITIVE_INFINITY,
        untilWritten: value.until === undefined ? undefined : String(file.valueAt([...path, 'until'])).trim(),
        why: value.why?.trim() || undefined,
      }
    }),
  )
  return rules.sort((a, b) => compareText(a.id, b.id))
}

export function indexRules(rules: readonly Rule[], kind: Rule['kind']): RuleIndex {
  const byCaller = new Map<string, number[]>()
  for (const [at, rule] of rules.entries()) {
    if (rule.kind === kind) for (const from of rule.from) entry(byCaller, from, () => []).push(at)
  }
  // Callers with the same rules share their targets, or a rule between two groups would cost their product.
  const shared = new Map<string, Map<string, Rule[]>>()
  const targetsOf = (own: number[]) => entry(shared, own.join(), () => byTarget(own.flatMap((at) => rules[at] ?? [])))
  return new Map([...byCaller].map(([from, own]) => [from, targetsOf(own)]))
}

function byTarget(rules: readonly Rule[]): Map<string, Rule[]> {
  const index = new Map<string, Rule[]>()
  for (const rule of rules) {
    const agents = rule.to.map(splitName).filter(({ skill }) => skill !== undefined)
    for (const key of unique([...rule.to, ...agents.map(({ agent }) => someSkillOf(agent))])) {
      entry(index, key, () => []).push(rule)
    }
  }
  return index
}

/** Hangs each `require` rule on the skills that it covers, refusing one that could never match. */
export function compileRequirements(
  merged: Merged,
  names: Names,
  findSets: FindSets,
  parties: ReadonlyMap<string, Party>,
): Requirement[] {
  if (merged.require.size === 0) return []
  const byPattern = new Map<string, Skill[]>()
  for (const party of parties.values()) {
    for (const skill of party.skills.values()) {
      for (const pattern of skill.patterns) entry(byPattern, pattern, () => []).push(skill)
    }
  }

  const sorted = [...merged.require].sort(([a], [b]) => compareText(a, b))
  return sorted.map(([name, { value, file, path }]) => {
    const patterns = names.resolve('target', { value: value.to, file, path: [...path, 'to'] })
    const { when = {}, scopes = [] } = value
    const people = findSets({ value: value.people, file, path: [...path, 'people'] })
    const demands = [scopes.toSorted().join(' '), people.length > 0 && `a person in ${setNames(people)}`]
    const textFor = (conditions: typeof when) =>
      `${describeConditions(conditions) || 'every call'} needs ${demands.filter(Boolean).join(' and ')}`
    const requirement: Requirement = {
      id: `require.${name}`,
      place: file.place(path),
      to: patterns,
      scopes,
      people,
      text: textFor(when),
      why: value.why?.trim() || undefined,
      when: Object.entries(when).map(([input, condition]) => [input, withDigests(condition)]),
    }
    const skills = unique(patterns.flatMap((pattern) => byPattern.get(pattern) ?? []))
    const listed = skills.filter(({ unlisted }) => !unlisted)
    // An unlisted tool declares no inputs, so no condition can excuse a call to it.
    for (const skill of skills)
      skill.requirements.push(skill.unlisted ? { ...requirement, when: [], text: textFor({}) } : requirement)
    for (const [input, condition] of Object.entries(when)) {
      const mistake = listed.map((skill) => conditionMistake(skill, input, condition)).find(Boolean)
      if (mistake) file.report([...path, 'when', input], ...mistake)
    }
    return requirement
  })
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

function conditionMistake(skill: Skill, input: string, condition: Condition): [string, string?] | undefined {
  const declared = new Map(skill.inputs)
  const type = declared.get(input)
  if (!type) {
    return [`${skill.name} has no input ${quote(input)}`, suggest(input, declared.keys()) ?? 'declare it in `inputs`']
  }
  const { above, below, oneOf = [], notOneOf = [] } = condition
  if ((above !== undefined || below !== undefined) && type !== 'number' && type !== 'integer') {
    return [`${input} is a ${type}, so it cannot be above or below a number`]
  }
  if (above !== undefined && below !== undefined && above >= below) {
    return [`no number is above ${above} and below ${below}`, 'write one rule for each end']
  }
  const stray = [...oneOf, ...notOneOf].find((value) => !hasType(value, type))
  return stray === undefined ? undefined : [`${input} is of type ${type}, so it is never ${JSON.stringify(stray)}`]
}
