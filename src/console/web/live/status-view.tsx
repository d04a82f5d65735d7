import { plural } from '../../../core/text.js'
import type { Party, Policy } from '../../../policy/model.js'
import type { Status, UpstreamStatus } from '../../api.js'
import { Badge, Card, formatTime, Notice, Table, Tile, type Tone } from '../parts.js'

const HOUR = 3_600_000

function span(time: number) {
  if (time >= 48 * HOUR) return plural(Math.floor(time / 24 / HOUR), 'day')
  if (time >= HOUR) return plural(Math.floor(time / HOUR), 'hour')
  return time >= 60_000 ? plural(Math.floor(time / 60_000), 'minute') : 'Under a minute'
}

const health = (error: string | undefined) =>
  error === undefined ? (
    <Badge tone="good">OK</Badge>
  ) : (
    <>
      <Badge tone="bad">Failing</Badge>
      <pre>{error}</pre>
    </>
  )

function validity({ from, to }: Status['certificates'][number], now: number) {
  if (now >= to) return <Badge tone="bad">Expired</Badge>
  if (now < from) return <Badge tone="bad">Not yet valid</Badge>
  // By share of its life, since some live for an hour and others for years.
  return <Badge tone={to - now < (to - from) / 5 ? 'warn' : 'good'}>{span(to - now)} left</Badge>
}

const Unlisted = ({ skills, party }: { skills: readonly string[]; party: Party | undefined }) => (
  <>
    <p>
      <Badge tone={party?.bySkill ? 'warn' : 'bad'}>Not in the policy</Badge> {skills.join(', ')}
    </p>
    <small>
      {party?.bySkill
        ? 'Sends that name no skill are refused until the policy lists these.'
        : 'This agent is free-text, so all new work for it is refused until the policy lists these.'}
    </small>
  </>
)

const STATES: Record<UpstreamStatus['state'], readonly [Tone, string]> = {
  unknown: ['plain', 'No answer yet'],
  ok: ['good', 'OK'],
  failed: ['warn', 'Last call failed'],
  card_only: ['plain', 'Serves its card'],
  no_card: ['bad', 'Failing'],
  calls_only: ['warn', 'Answers calls'],
  callers_left: ['warn', 'Callers gave up'],
}

function UpstreamState({
  state,
  error,
  lastFailure,
  unanswered,
}: Pick<UpstreamStatus, 'state' | 'error' | 'lastFailure' | 'unanswered'>) {
  const [tone, label] = STATES[state]
  return (
    <>
      <Badge tone={tone}>{label}</Badge>
      {error && <pre>Its card could not be read: {error}</pre>}
      {unanswered && (
        <p>
          <small>{plural(unanswered, 'caller')} left before an answer, and it has given none since.</small>
        </p>
      )}
      {lastFailure && (
        <p>
          <small>
            Last error, {formatTime(lastFailure.at)}: {lastFailure.detail}
          </small>
        </p>
      )}
    </>
  )
}

const upstreamRow = ({ name, title, kind, origin, unlisted, unoffered, ...rest }: UpstreamStatus, policy: Policy) => [
  <div key="name">
    <code>{name}</code> {title !== name && <small>{title}</small>}
  </div>,
  kind === undefined ? (
    <Badge key="kind" tone="warn">
      Not in the policy
    </Badge>
  ) : kind === 'server' ? (
    'MCP server'
  ) : (
    'Agent'
  ),
  <code key="origin">{origin}</code>,
  <UpstreamState key="state" {...rest} />,
  <div key="drift">
    {unlisted.length > 0 && <Unlisted skills={unlisted} party={policy.parties.get(name)} />}
    {unoffered.length > 0 && (
      <p>
        <Badge tone="warn">Not on its card</Badge> {unoffered.join(', ')}
      </p>
    )}
    {unlisted.length + unoffered.length === 0 && <small>None seen</small>}
  </div>,
]

export const reloadFailed = ({ reloads }: Status, files: 'policy' | 'configuration') =>
  reloads.some(({ what, error }) => what === files && error)

function FallbackCard({ fallback }: { fallback: NonNullable<Status['policy']['fallback']> }) {
  const row = (
    state: 'Added' | 'Skipped',
    { id, file, line }: (typeof fallback)['added' | 'skipped'][number],
    text = '',
  ) => [
    id ? <code key="rule">{id}</code> : 'Part of a file',
    <Badge key="state" tone={state === 'Added' ? 'good' : 'bad'}>
      {state}
    </Badge>,
    <code key="place">{`${file}:${line}`}</code>,
    text,
  ]
  return (
    <Card
      title="Deny rules in the files that do not load"
      note={`On top of the last good policy, ${fallback.lastGood}`}
    >
      <Table
        head={['Rule', 'State', 'Place', 'Note']}
        rows={[
          ...fallback.added.map((one) => row('Added', one, one.note)),
          ...fallback.skipped.map((one) => row('Skipped', one, one.why)),
        ]}
        empty="They hold no deny rule that the last good policy lacks."
      />
    </Card>
  )
}

/** To follow "the last good policy is still in force". */
export function addedDenies({ policy: { fallback } }: Status): string {
  return fallback?.added.length ? `, with ${plural(fallback.added.length, 'deny rule')} added` : ''
}

interface Props {
  readonly status: Status
  readonly inForce: Policy
  readonly now: number
  readonly offline: boolean
}

export function StatusView({ status, inForce, now, offline }: Props) {
  const { policy, store, audit } = status
  const failed = status.reloads.some(({ error }) => error)
  const outdated = reloadFailed(status, 'policy')
  const shadow = policy.shadowHash ? `Shadow ${policy.shadowHash}` : 'No shadow policy'
  const state = (error: string | undefined) => (offline ? 'Unknown' : error ? 'Failing' : 'Working')
  const reloads = (
    <Card title="Reloads" note="After a failure, the last good version stays in force">
      <Table
        head={['Files', 'Last reload']}
        rows={status.reloads.map(({ what, error }) => [what, health(error)])}
        empty="Nothing is watched."
      />
    </Card>
  )
  return (
    <div class={offline ? 'stack offline' : 'stack'}>
      {status.restartNeeded.length > 0 && (
        <Notice tone="warn">
          These keys of the configuration were edited, and need a restart:{' '}
          <code>{status.restartNeeded.join(', ')}</code>
        </Notice>
      )}
      <div class="tiles">
        <Tile
          label="Policy in force"
          tone={outdated ? 'warn' : 'plain'}
          note={outdated ? `Last reload failed${addedDenies(status)}. ${shadow}` : shadow}
        >
          <code>{policy.hash}</code>
        </Tile>
        <Tile
          label="Store"
          tone={store.error ? 'bad' : 'good'}
          note={store.error ?? (store.kind === 'shared' ? 'Shared between replicas' : 'Embedded')}
        >
          {state(store.error)}
        </Tile>
        <Tile label="Audit log" tone={audit.error ? 'bad' : 'good'} note={audit.error ?? 'One line for each decision'}>
          {state(audit.error)}
        </Tile>
        <Tile label="Open streams">{offline ? 'Unknown' : status.openStreams}</Tile>
        <Tile label="Running for" note={status.publicUrl}>
          {offline ? 'Unknown' : span(now - status.startedAt)}
        </Tile>
      </div>
      {failed && reloads}
      {policy.fallback && <FallbackCard fallback={policy.fallback} />}
      <Card title="Upstreams">
        <Table
          head={['Name', 'Kind', 'Address', 'State', 'Card drift']}
          rows={status.upstreams.map((upstream) => upstreamRow(upstream, inForce))}
          empty="No upstream is configured."
        />
      </Card>
      <div class="pair">
        <Card title="Certificates">
          <Table
            head={['Certificate', 'Expires', 'State']}
            rows={status.certificates.map((one) => [one.what, formatTime(one.to), validity(one, now)])}
            empty="This gateway holds no certificates."
          />
        </Card>
        <Card title="Issuers">
          <Table
            head={['Name', 'Issuer', 'State']}
            rows={status.issuers.map(({ name, issuer, error }) => [name, issuer, health(error)])}
            empty="No token issuer is configured."
          />
        </Card>
      </div>
      {!failed && reloads}
    </div>
  )
}
