import type { Party, Rule } from '../../../policy/model.js'

export interface Block {
  readonly label: 'Blocked' | 'Partly blocked'
  readonly rules: readonly Rule[]
}

/** How the deny rules bear on a party. A `*` on one side only is everyone else, and marks nobody. */
export function blockOf(party: Party, denials: readonly Rule[]): Block | undefined {
  const names = (side: readonly string[], patterns: readonly string[]) =>
    patterns.some((pattern) => pattern !== '*' && side.includes(pattern))
  const calls = ({ from }: Rule) => party.kind === 'agent' && names(from, party.patterns)
  const isTotal = (rule: Rule) =>
    rule.people.length === 0 &&
    ((rule.to.includes('*') && (calls(rule) || rule.from.includes('*'))) ||
      (rule.from.includes('*') && names(rule.to, party.patterns)))
  const targets = [party, ...party.skills.values()].flatMap(({ patterns }) => patterns)
  const rules = denials.filter((rule) => isTotal(rule) || calls(rule) || names(rule.to, targets))
  return rules.length > 0 ? { label: rules.some(isTotal) ? 'Blocked' : 'Partly blocked', rules } : undefined
}
