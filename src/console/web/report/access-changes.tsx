import type { Rule } from '../../../policy/model.js'
import type { ChangeGroup, ChangeRow } from '../../api.js'
import {
  AskedBy,
  Badge,
  Card,
  formatCount,
  Notice,
  PartialView,
  RuleAndWhy,
  Steps,
  Table,
  useListParam,
  usePage,
} from '../parts.js'

/** A longer list is shown in groups, which start closed. */
const SHORT_LIST = 50

interface Context {
  readonly edits: ReadonlyMap<Rule, string>
  readonly dateOf: (time: number) => string
}

export const countOf = (groups: readonly ChangeGroup[]) => groups.reduce((sum, { count }) => sum + count, 0)

export const marked = (what: readonly string[], widens: boolean) => (
  <span>
    {what.join(', ')} {widens && <Badge tone="warn">wider</Badge>}
  </span>
)

const later = ({ from }: ChangeGroup, { dateOf }: Context) =>
  from !== undefined && <Badge tone="warn">after {dateOf(from)}</Badge>

const Behind = ({ row: { rules, refused }, edits }: { row: ChangeRow } & Pick<Context, 'edits'>) => (
  <div>
    {rules.map((rule) => (
      <RuleAndWhy key={rule.id} rule={rule}>
        {edits.has(rule) && <Badge>{edits.get(rule)}</Badge>}
      </RuleAndWhy>
    ))}
    {refused && (
      <small>
        Call {refused.call} {refused.under === 'old' ? 'was' : 'is now'} {refused.reason}
        {refused.rule && ` (${refused.rule.id})`}
      </small>
    )}
  </div>
)

type RowsProps = Context & { readonly name: string; readonly groups: readonly ChangeGroup[]; readonly empty?: string }

function Rows({ name, groups, empty = '', ...context }: RowsProps) {
  const hasTerms = groups.some(({ what }) => what.length > 0)
  return (
    <Table
      head={['First caller', 'Target', 'Shortest path', 'Rule', ...(hasTerms ? ['Change'] : [])]}
      name={`${name}.rows`}
      empty={empty}
      pageSize={SHORT_LIST}
      rows={groups.flatMap((group) =>
        group.rows.map((row) => [
          <code key="caller">{row.caller}</code>,
          <div key="target">
            <code>{row.target}</code> {row.crossing && <Badge tone="cross">crossing</Badge>} {later(group, context)}
          </div>,
          <div key="path">
            <Steps names={row.steps} />
            <AskedBy people={row.people} />
          </div>,
          <Behind key="rule" row={row} edits={context.edits} />,
          ...(hasTerms ? [marked(group.what, group.widens)] : []),
        ]),
      )}
    />
  )
}

function Group({ name, group, ...context }: Context & { name: string; group: ChangeGroup }) {
  const [state, setState] = useListParam(name)
  const open = state === 'open'
  const { callers, targets, crossing, what, widens, count, rows } = group
  return (
    <li class="group">
      <p>
        <button type="button" aria-expanded={open} onClick={() => setState(open ? undefined : 'open')}>
          <span aria-hidden="true">{open ? '▾' : '▸'}</span> {callers} → {targets}
        </button>
        {crossing && <Badge tone="cross">crossing</Badge>}
        {later(group, context)}
        {marked(what, widens)}
        <span class="count">
          {formatCount(count)} {count === 1 ? 'row' : 'rows'}
          {!open && <span class="print-only">not listed</span>}
        </span>
      </p>
      {open && <Rows name={name} groups={[group]} {...context} />}
      {open && rows.length < count && (
        <p class="none">
          {formatCount(count - rows.length)} more of these are not in this file. <code>hopward diff</code> lists them.
        </p>
      )}
    </li>
  )
}

type Props = Context & { readonly title: string; readonly groups: readonly ChangeGroup[]; readonly empty: string }

export function AccessChanges({ title, groups, empty, ...context }: Props) {
  const [page, more] = usePage(groups, 20, title)
  const [count, kept] = [countOf(groups), groups.reduce((sum, { rows }) => sum + rows.length, 0)]
  if (count <= SHORT_LIST) {
    return (
      <Card title={title}>
        <Rows name="all" groups={groups} empty={empty} {...context} />
      </Card>
    )
  }
  return (
    <Card title={title} note={`${formatCount(count)} rows, grouped by the tenants of the first caller and the target`}>
      {kept < count && (
        <Notice tone="warn">
          This file holds {formatCount(kept)} of the {formatCount(count)} rows, some from every group. The counts are
          whole, and <code>hopward diff</code> lists every row.
        </Notice>
      )}
      <PartialView reasons={['Rows are listed only for the groups that were open.']} />
      <ul>
        {page.map((group, at) => (
          <Group key={at} name={String(at + 1)} group={group} {...context} />
        ))}
      </ul>
      {more}
    </Card>
  )
}
