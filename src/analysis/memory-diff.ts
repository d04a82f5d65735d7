// Changes to totals and to `deny` rules with `after`. The search sets both aside, so no route would show them.
import { unique } from '../core/collections.js'
import { exceeds } from '../core/decimal.js'
import type { Policy, Rule, Total } from '../policy/model.js'
import { describeBan } from './guards.js'
import { changedRules, coversAll, isKeptBy, startsAsNarrowly } from './rule-changes.js'
import { NONE, type Setting, showList } from './settings-diff.js'

export const diffMemory = (before: Policy, after: Policy, now: number): Setting[] => [
  ...diffDenials(before, after, now),
  ...diffTotals(before, after),
]

function diffDenials(before: Policy, after: Policy, now: number): Setting[] {
  const { added, removed } = changedRules(before, after)
  const marked = [...removed, ...added].filter((rule) => rule.kind === 'deny' && rule.after.length > 0)
  const denials = after.rules.filter(({ kind }) => kind === 'deny')
  const show = (rule: Rule | undefined) =>
    rule ? `from ${showList(rule.from)} to ${showList(rule.to)}: ${describeBan(rule)}` : NONE
  return unique(marked.map(({ id }) => id)).map((id) => {
    const [was, is] = [removed, added].map((rules) => rules.find((rule) => rule.id === id))
    const widens = was !== undefined && now < was.until && !isKeptBy(denials, was)
    return { subject: id, what: 'rule', before: show(was), after: show(is), widens }
  })
}

/** Totals go by their keys in the store: under another key, what was spent is forgotten. */
function diffTotals(before: Policy, after: Policy): Setting[] {
  const show = (total: Total | undefined) => (total ? `at ${showList(total.to)}, ${total.text}` : NONE)
  const paired = new Set<Total | undefined>()
  const changed = before.totals.flatMap((was): Setting[] => {
    const same = after.totals.find(({ key }) => key === was.key)
    const is = same ?? after.totals.find(({ id }) => id === was.id)
    paired.add(is)
    if (same && show(was) === show(same)) return []
    const what = is && !same ? 'total, which starts again from 0' : 'total'
    return [{ subject: was.id, what, before: show(was), after: show(is), widens: !same || !limitsAsMuch(same, was) }]
  })
  const added = after.totals.filter((total) => !paired.has(total))
  return [
    ...changed,
    ...added.map((is) => ({ subject: is.id, what: 'total', before: NONE, after: show(is), widens: false })),
  ]
}

function limitsAsMuch(is: Total, was: Total): boolean {
  const isAsLow =
    typeof is.max === 'string'
      ? typeof was.max === 'string' && !exceeds(is.max, was.max)
      : typeof was.max !== 'string' && is.max.first === was.max.first
  // A period of another length begins at another moment, with nothing spent.
  return isAsLow && is.every === was.every && coversAll(is.to, was.to) && startsAsNarrowly(is, was)
}
