// What the form says that the chain has already done.
import { unique } from '../../../core/collections.js'
import { isNegative, toDecimal } from '../../../core/decimal.js'
import { numberOf } from '../../../core/json.js'
import { type History, skillsAt, totalName } from '../../../policy/history.js'
import type { Policy } from '../../../policy/model.js'
import type { InputType } from '../../../policy/schema.js'

export type Texts = ReadonlyMap<string, string>

export interface TypedHistory extends Pick<History, 'marks' | 'vetoedBy' | 'approval'> {
  /** In minutes. */
  readonly recentMarks?: Texts
  readonly spent?: Texts
  readonly first?: Texts
  readonly subject?: string | undefined
}

const MINUTE = 60_000

export const textsOf = <Value>(values: Readonly<Record<string, Value>> = {}, text: (value: Value) => string = String) =>
  new Map(Object.entries(values).map(([name, value]) => [name, text(value)]))

/** Nested inputs go by their dotted paths. */
export const inputTexts = (inputs: object = {}, prefix = ''): Texts =>
  new Map(
    Object.entries(inputs).flatMap(([name, value]): [string, string][] =>
      typeof value === 'object' && value !== null
        ? [...inputTexts(value, `${prefix}${name}.`)]
        : [[prefix + name, String(value)]],
    ),
  )

export const typedHistory = (history: History & Pick<TypedHistory, 'subject'>): TypedHistory => ({
  marks: history.marks,
  recentMarks: textsOf(history.recentMarks, (ago) => String(ago / MINUTE)),
  spent: textsOf(history.spent),
  first: inputTexts(history.first),
  subject: history.subject,
  vetoedBy: history.vetoedBy,
  approval: history.approval,
})

export function typedInputs(declared: readonly (readonly [string, InputType])[], texts: Texts | undefined) {
  const values = declared.flatMap(([name, type]) => {
    const text = texts?.get(name)
    if (!text) return []
    return [[name, type === 'string' ? text : type === 'boolean' ? text === 'true' : numberOf(text)] as const]
  })
  return Object.fromEntries(values)
}

/** What can change the decision on this path's last call. The form asks for nothing else. */
export function whatMatters(policy: Policy, path: readonly string[]) {
  const skills = skillsAt(policy, path.at(-1))
  const rules = unique(skills.flatMap(({ requirements }) => requirements))
  const patterns = new Set(skills.flatMap((skill) => skill.patterns))
  const marked = [...policy.rules, ...rules].filter(({ to }) => to.some((pattern) => patterns.has(pattern)))
  const totals = unique(skills.flatMap((skill) => skill.totals))
  const sources = [...rules.flatMap(({ equal }) => equal.map(([, source]) => source)), ...totals.map(({ max }) => max)]
  const firsts = sources.flatMap((source) => (typeof source === 'string' ? [] : source.first))
  const declared = new Map(skillsAt(policy, path[1]).flatMap(({ inputs }) => inputs))
  return {
    marks: unique(marked.flatMap(({ after }) => after)),
    totals: totals.map(totalName),
    first: [...declared].filter(([name]) => firsts.includes(name)),
    subject: sources.includes('person.sub'),
    engines: unique(rules.flatMap(({ ask }) => ask)),
    approval: rules.some(({ approvers }) => approvers.length > 0),
  }
}

export function historyOf(policy: Policy, path: readonly string[], typed: TypedHistory = {}) {
  const asked = whatMatters(policy, path)
  const amounts = (names: readonly string[], texts: Texts | undefined) =>
    names.flatMap((name) => {
      const amount = toDecimal(texts?.get(name) ?? '')
      return amount === undefined || isNegative(amount) ? [] : [[name, amount] as const]
    })
  const first = typedInputs(asked.first, typed.first)
  const ages = amounts(asked.marks, typed.recentMarks).map(([mark, ago]) => [mark, Number(ago) * MINUTE] as const)
  return {
    marks: typed.marks,
    recentMarks: Object.fromEntries(ages),
    spent: Object.fromEntries(amounts(asked.totals, typed.spent)),
    first: Object.keys(first).length > 0 ? first : undefined,
    subject: (asked.subject && typed.subject) || undefined,
    vetoedBy: typed.vetoedBy,
    approval: typed.approval,
  }
}
