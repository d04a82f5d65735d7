import { useEffect, useMemo, useRef } from 'preact/hooks'
import type { AuditRecord } from '../../../audit/audit-record.js'
import { useParam } from '../address.js'
import { Empty, formatTime, PartialView, usePage } from '../parts.js'
import { DecisionPanel, MissingDecision } from './decision-panel.js'
import { DecisionTable } from './decision-table.js'
import { claimedNames, findDecision, matcher } from './search.js'
import type { Snapshot } from './use-gateway.js'
import type { Pause } from './use-pause.js'

const KINDS = { All: undefined, Allowed: 'allow', Refused: 'deny' }

/** The record stays open after the buffer has dropped it. */
function useChosen(id: string, records: readonly AuditRecord[]) {
  const last = useRef<AuditRecord | undefined>(undefined)
  last.current = findDecision(id, records) ?? last.current
  return findDecision(id, last.current ? [last.current] : [])
}

interface Props {
  readonly snapshot: Snapshot
  readonly pause: Pause
}

export function DecisionFeed({ snapshot: { policy, records, status, feed }, pause }: Props) {
  const [query, setQuery] = useParam('q', 'edit')
  const [only, setKind] = useParam('only')
  const [chosenId, setChosenId] = useParam('id')
  const kind = Object.values(KINDS).find((value) => value === only)
  const claimed = useMemo(() => claimedNames(policy), [policy])
  const matches = matcher(query, claimed)
  const all = pause.records ?? records
  const matching = all.filter((record) => (!kind || record.decision === kind) && matches(record)).reverse()
  const [page, more] = usePage(matching, 100)
  // Rows that are replaced or removed under the pointer get no word of its leaving.
  useEffect(() => pause.release, [query, kind])

  // A paused feed still explains a chain that the buffer has since dropped.
  const known = pause.records ? [...new Map([...all, ...records].map((one) => [one.id, one])).values()] : records
  const chosen = useChosen(chosenId, known)
  const choose = ({ id }: AuditRecord) => setChosenId(id)
  const list = useRef<HTMLDivElement>(null)
  const close = () => {
    list.current?.querySelector<HTMLElement>('[aria-current=true] button')?.focus()
    setChosenId(undefined)
  }
  const kept = `This replica started at ${formatTime(status.startedAt)}, and keeps its last ${feed.capacity} decisions in memory. Earlier ones are in the audit log.`
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: Escape is heard from the controls inside
    <div class="feed" onKeyDown={({ key }) => key === 'Escape' && close()}>
      <div class="card">
        <div class="toolbar">
          <input
            type="search"
            aria-label="Filter decisions"
            placeholder="Agent, person, status, reason or id"
            value={query}
            onInput={({ currentTarget }) => setQuery(currentTarget.value)}
          />
          <div class="joined">
            {Object.entries(KINDS).map(([label, value]) => (
              <button key={label} type="button" aria-pressed={kind === value} onClick={() => setKind(value)}>
                {label}
              </button>
            ))}
          </div>
          <span class="hint">
            {matching.length} of {all.length}
            {known.length > all.length && `, ${known.length - all.length} new`}
          </span>
          <button type="button" onClick={pause.toggle}>
            {pause.isPressed ? 'Resume' : 'Pause'}
          </button>
        </div>
        <PartialView
          reasons={[
            `Only this replica's last ${feed.capacity} decisions are kept.`,
            query.trim() !== '' && `Filtered by “${query.trim()}”.`,
            kind && `Only ${kind === 'allow' ? 'allowed' : 'refused'} calls.`,
            matching.length < all.length && `${matching.length} of ${all.length} match.`,
            pause.records && 'The feed is paused.',
          ]}
        />
        {matching.length === 0 ? (
          <Empty title={all.length === 0 ? 'No decisions since the gateway started' : 'Nothing matches'}>{kept}</Empty>
        ) : (
          <div class="rows" ref={list} onPointerMove={pause.hold} onPointerLeave={pause.release}>
            <DecisionTable records={page} chosen={chosen?.id ?? ''} claimed={claimed} onChoose={choose} />
            {more || <p class="none">{kept}</p>}
          </div>
        )}
      </div>
      {chosen && <DecisionPanel policy={policy} record={chosen} records={known} onChoose={choose} onClose={close} />}
      {chosenId && !chosen && <MissingDecision id={chosenId} why={kept} onClose={close} />}
    </div>
  )
}
