import type { Access } from '../../../analysis/access.js'
import type { PolicyDiff } from '../../../analysis/diff.js'
import { plural } from '../../../core/text.js'
import type { ReportData } from '../../api.js'
import { Badge, Card, PathSteps, Table, Tile } from '../parts.js'

const HEAD = ['First caller', 'Target', 'Shortest path']

const accessRow = ({ caller, target, crossing, path }: Access) => [
  <code key="caller">{caller}</code>,
  <div key="target">
    <code>{target}</code> {crossing && <Badge tone="cross">crossing</Badge>}
  </div>,
  <PathSteps key="path" path={path} />,
]

const marked = (what: string, widens: boolean) => (
  <div>
    {what} {widens && <Badge tone="warn">wider</Badge>}
  </div>
)

export function ChangeTiles({ diff: { gained, lost, changed, settings } }: { diff: PolicyDiff }) {
  const loosened = settings.filter(({ widens }) => widens).length
  // Every other change of terms follows from a setting, which is counted once.
  const routes = changed.filter(({ what }) => what.includes('new route')).length
  return (
    <>
      <Tile label="Access gained" tone={gained.length > 0 ? 'warn' : 'plain'} note={`${lost.length} lost`}>
        {gained.length}
      </Tile>
      <Tile
        label="Other widenings"
        tone={loosened + routes > 0 ? 'warn' : 'plain'}
        note={`${plural(loosened, 'setting')}, ${plural(routes, 'new route')}`}
      >
        {loosened + routes}
      </Tile>
    </>
  )
}

export const Changes = ({ source, hash, diff }: NonNullable<ReportData['comparison']>) => (
  <>
    <Card id="changes" title="Access gained" note={`Since ${source} (${hash})`}>
      <Table head={HEAD} rows={diff.gained.map(accessRow)} empty="Nobody gains access." />
    </Card>
    <Card title="Access lost">
      <Table head={HEAD} rows={diff.lost.map(accessRow)} empty="Nobody loses access." />
    </Card>
    <Card title="Access on other terms">
      <Table
        head={[...HEAD, 'Change']}
        rows={diff.changed.map((access) => [...accessRow(access), marked(access.what.join(', '), access.widens)])}
        empty="No route or term has changed."
      />
    </Card>
    <Card title="Changed settings">
      <Table
        head={['Subject', 'Setting', 'Before', 'After']}
        rows={diff.settings.map(({ subject, what, widens, before, after }) => [
          subject,
          marked(what, widens),
          before,
          after,
        ])}
        empty="No setting has changed."
      />
    </Card>
  </>
)
