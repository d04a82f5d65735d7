import { claimsOf } from '../../../analysis/memberships.js'
import { entry } from '../../../core/collections.js'
import { formatPlace } from '../../../core/problem.js'
import { plural } from '../../../core/text.js'
import type { PeopleSet, Policy } from '../../../policy/model.js'
import { At, Card, Table, usePage } from '../parts.js'
import { names } from './rules.js'

function Subjects({ name, subjects }: { name: string; subjects: ReadonlySet<string> }) {
  const [page, more] = usePage([...subjects], 20, name)
  return (
    <div>
      {plural(subjects.size, 'subject')}
      {names(page)}
      {more}
    </div>
  )
}

export function Sets({ policy: { people, rules, requirements } }: { policy: Policy }) {
  const uses = new Map<PeopleSet, string[]>()
  for (const rule of [...rules, ...requirements])
    for (const set of rule.people) entry(uses, set, () => []).push(rule.id)
  return (
    <Card id="people" title="Sets of people" note="A rule that names a set depends on who started the chain">
      <Table
        head={['Set', 'Issuer', 'Who is in it', 'Named by', 'Reason']}
        empty="The policy has no sets of people."
        rows={[...people.sets.values()].map((set) => [
          <span key="set" class="rule">
            <code>{set.name}</code> <At place={formatPlace(set.place)} />
          </span>,
          set.issuer,
          set.subjects ? <Subjects name={set.name} subjects={set.subjects} /> : <code>{claimsOf(set)}</code>,
          names(uses.get(set) ?? ['–']),
          set.why ?? '–',
        ])}
      />
    </Card>
  )
}
