import { compareText, entry, unique } from '../core/collections.js'
import { splitName } from '../core/names.js'
import type { ReadAfter } from './compile-marks.js'
import type { FindSets } from './compile-people.js'
import type { Merged, Written } from './merge.js'
import type { Rule, RuleIndex } from './model.js'
import { type Names, someSkillOf } from './patterns.js'
import type { Entry } from './schema.js'

type RuleEntry = Partial<Entry<'allow'> & Entry<'never'>> & { from: string[] }

/** Sorted by name, so that the order of files and rules never shows in a decision. */
export function compileRules(merged: Merged, names: Names, findSets: FindSets, readAfter: ReadAfter): Rule[] {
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
        ...readAfter({ value, file, path }),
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
