import { plural } from '../../../core/text.js'
import type { Policy, Rule } from '../../../policy/model.js'
import type { ReportChanges, ReportData } from '../../api.js'
import { Badge, Card, formatCount, formatTime, Table, Tile } from '../parts.js'
import { AccessChanges, countOf, marked } from './access-changes.js'
import { expiry, ruleCells } from './rules.js'

export function ChangeTiles({ changes: { gained, lost, changed, settings } }: { changes: ReportChanges }) {
  const loosened = settings.filter(({ widens }) => widens).length
  // Every other change of terms follows from a setting, which is counted once.
  const routes = countOf(changed.filter(({ what }) => what.includes('new route')))
  return (
    <>
      <Tile
        label="Access gained"
        tone={gained.length > 0 ? 'warn' : 'plain'}
        note={`${formatCount(countOf(lost))} lost`}
      >
        {formatCount(countOf(gained))}
      </Tile>
      <Tile
        label="Other widenings"
        tone={loosened > 0 || changed.some(({ widens }) => widens) ? 'warn' : 'plain'}
        note={`${plural(loosened, 'setting')}, ${plural(routes, 'new route')}`}
      >
        {formatCount(loosened + routes)}
      </Tile>
    </>
  )
}

type Props = NonNullable<ReportData['comparison']> & { readonly policy: Policy; readonly now: number }

/** The edits come first, and then what follows from them. */
export function Changes({ source, hash, changes, policy, now }: Props) {
  const { added, removed } = changes.rules
  const edits = new Map<Rule, string>([
    ...removed.map((rule) => [rule, 'removed'] as const),
    ...added.map((rule) => [rule, 'added'] as const),
  ])
  const dates = new Map([...removed, ...policy.rules].map(({ until, untilWritten }) => [until, untilWritten]))
  const dateOf = (time: number) => dates.get(time) ?? formatTime(time)
  const shared = { edits, dateOf }
  return (
    <>
      <Card id="changes" title="Changed settings" note={`Since ${source} (${hash})`}>
        <Table
          head={['Subject', 'Setting', 'Before', 'After']}
          pageSize={100}
          rows={changes.settings
            .toSorted((a, b) => Number(b.widens) - Number(a.widens))
            .map(({ subject, what, widens, before, after }) => [subject, marked([what], widens), before, after])}
          empty="No setting has changed."
        />
      </Card>
      <Card title="Changed rules" note="An edited rule is removed and added. A new name or reason alone is no change">
        <Table
          head={['Change', 'Rule', 'From', 'To', 'Tenants', 'Reason', 'Until']}
          pageSize={100}
          rows={[...edits]
            .sort(([a], [b]) => a.id.localeCompare(b.id, 'en'))
            .map(([rule, edit]) => [
              <Badge key="edit">{edit}</Badge>,
              ...ruleCells(rule),
              [rule.crossTenant && 'crossTenant', rule.for.length > 0 && `for ${rule.for.join(', ')}`]
                .filter(Boolean)
                .join('; ') || '–',
              rule.why ?? '–',
              expiry(rule, now),
            ])}
          empty="No allow, deny or never rule has changed."
        />
      </Card>
      <AccessChanges
        title="Access gained"
        groups={changes.gained}
        empty="No first caller reaches a new target. Routes and settings may still be wider."
        {...shared}
      />
      <AccessChanges title="Access lost" groups={changes.lost} empty="Nobody loses access." {...shared} />
      <AccessChanges
        title="Access on other terms"
        groups={changes.changed}
        empty="No route or term has changed."
        {...shared}
      />
    </>
  )
}
