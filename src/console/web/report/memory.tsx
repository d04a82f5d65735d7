// What chains remember. A policy that uses none of it gets no cards.
import { settersOfMarks } from '../../../analysis/guards.js'
import type { Policy } from '../../../policy/model.js'
import { Card, RuleName, Table } from '../parts.js'
import { names } from './rules.js'

export function Marks({ policy }: { policy: Policy }) {
  const setters = [...settersOfMarks(policy)]
  const rules = [...policy.rules, ...policy.requirements]
  return setters.length === 0 ? null : (
    <Card title="Marks" note="A call marks its whole chain, and a rule with after holds from then on">
      <Table
        head={['Mark', 'Set by', 'Named by']}
        empty=""
        rows={setters.map(([mark, skills]) => [
          <code key="mark">{mark}</code>,
          names(skills.map(({ name }) => name)),
          names(rules.filter(({ after }) => after.includes(mark)).map(({ id }) => id)),
        ])}
      />
    </Card>
  )
}

export const Totals = ({ policy: { totals } }: { policy: Policy }) =>
  totals.length === 0 ? null : (
    <Card title="Totals" note="What allowed calls may add up to">
      <Table
        head={['Rule', 'To', 'Limit', 'Reason']}
        empty=""
        rows={totals.map((total) => [
          <RuleName key="rule" rule={total} />,
          names(total.to),
          <code key="text">{total.text}</code>,
          total.why ?? '–',
        ])}
      />
    </Card>
  )
