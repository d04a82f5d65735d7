import { useRef, useState } from 'preact/hooks'
import type { AuditRecord } from '../../../audit/audit-record.js'
import type { Policy } from '../../../policy/model.js'
import { Badge, Empty, Outcome, PartialView, usePage } from '../parts.js'
import type { Question } from '../what-if/question.js'
import { callerIn, outcomeIn, targetIn } from './chain.js'
import { DecisionPanel } from './decision-panel.js'

const KINDS = { All: undefined, Allowed: 'allow', Refused: 'deny' }

const textOf = (record: AuditRecord) =>
  [
    ...record.chain,
    callerIn(record),
    targetIn(record),
    outcomeIn(record),
    record.person?.sub,
    ...(record.people ?? []),
    record.rule,
    record.observed && `observed ${record.observed}`,
    record.operation,
    record.id,
    record.task,
    record.chainId,
    record.traceId,
  ]
    .join(' ')
    .toLowerCase()

function Person({ sub, sets = [] }: { sub: string; sets?: readonly string[] | undefined }) {
  const text = `for ${sub}${sets.length > 0 ? ` (${sets.join(', ')})` : ''}`
  return (
    <p class="people one-line" title={text}>
      {text}
    </p>
  )
}

function moveFocus(event: KeyboardEvent) {
  const row = (event.currentTarget as HTMLElement).closest('tr')
  const next =
    event.key === 'ArrowDown'
      ? row?.nextElementSibling
      : event.key === 'ArrowUp'
        ? row?.previousElementSibling
        : undefined
  if (!next) return
  event.preventDefault()
  next.querySelector('button')?.focus()
}

export function DecisionFeed({
  policy,
  records,
  capacity,
  onAsk,
}: {
  policy: Policy
  records: readonly AuditRecord[]
  capacity: number
  onAsk: (question: Question) => void
}) {
  const [query, setQuery] = useState('')
  const [kind, setKind] = useState<string>()
  const [paused, setPaused] = useState<readonly AuditRecord[]>()
  const [chosen, setChosen] = useState<AuditRecord>()
  const words = query.toLowerCase().split(/\s+/).filter(Boolean)
  const all = paused ?? records
  const matching = all
    .filter((record) => (!kind || record.decision === kind) && words.every((word) => textOf(record).includes(word)))
    .reverse()
  const [page, more] = usePage(matching, 100)
  // The list is one stop for Tab, and the arrow keys move within it.
  const tabStop = page.find(({ id }) => id === chosen?.id) ?? page[0]
  const list = useRef<HTMLDivElement>(null)
  const close = () => {
    list.current?.querySelector<HTMLElement>('[aria-current=true] button')?.focus()
    setChosen(undefined)
  }
  // A paused feed still explains a chain that the buffer has since dropped.
  const known = paused ? [...new Map([...paused, ...records].map((record) => [record.id, record])).values()] : records
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: Escape is heard from the controls inside
    <div class="feed" onKeyDown={({ key }) => key === 'Escape' && close()}>
      <div class="card">
        <div class="toolbar">
          <input
            type="search"
            aria-label="Filter decisions"
            placeholder="Agent, person, set, reason, rule or id"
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
          <span class="hint" title={`The gateway keeps the last ${capacity}`}>
            {matching.length} of {all.length}
          </span>
          <button type="button" onClick={() => setPaused(paused ? undefined : records)}>
            {paused ? 'Resume' : 'Pause'}
          </button>
        </div>
        <PartialView
          reasons={[
            `Only this replica's last ${capacity} decisions are kept.`,
            words.length > 0 && `Filtered by “${query.trim()}”.`,
            kind && `Only ${kind === 'allow' ? 'allowed' : 'refused'} calls.`,
            matching.length < all.length && `${matching.length} of ${all.length} match.`,
            paused && 'The feed is paused.',
          ]}
        />
        {matching.length === 0 ? (
          <Empty title={all.length === 0 ? 'No decisions yet' : 'Nothing matches'}>
            {all.length === 0
              ? 'Each call through this replica appears here within a second.'
              : `Only the last ${capacity} are kept here. The audit log has the rest.`}
          </Empty>
        ) : (
          <div class="rows" ref={list}>
            <table>
              <thead>
                <tr>
                  <th>Time (UTC)</th>
                  <th>Outcome</th>
                  <th>Caller</th>
                  <th>Target</th>
                  <th class="wide">Operation</th>
                  <th class="wide">Rule</th>
                </tr>
              </thead>
              <tbody>
                {page.map((record) => (
                  <tr key={record.id} aria-current={record.id === chosen?.id}>
                    <td>
                      <button
                        type="button"
                        aria-label={`${callerIn(record)} to ${targetIn(record)}: ${outcomeIn(record)}`}
                        onClick={() => setChosen(record)}
                        onKeyDown={moveFocus}
                        tabIndex={record === tabStop ? 0 : -1}
                      >
                        {record.time.slice(11, 19)}
                      </button>
                    </td>
                    <td>
                      <Outcome outcome={outcomeIn(record)} />
                      {record.observed && (
                        <>
                          {' '}
                          <Badge tone="warn">observed</Badge>
                        </>
                      )}
                    </td>
                    <td>
                      <code>{callerIn(record)}</code>
                      {record.person && <Person {...record.person} sets={record.people} />}
                    </td>
                    <td>
                      <code>{targetIn(record)}</code> {chosen && !record.skill && <small>{record.operation}</small>}
                    </td>
                    <td class="wide">{record.operation}</td>
                    <td class="wide">{record.rule}</td>
                  </tr>
                ))}
              </tbody>
            </table>
            {more}
          </div>
        )}
      </div>
      {chosen && (
        <DecisionPanel
          policy={policy}
          record={known.find(({ id }) => id === chosen.id) ?? chosen}
          records={known}
          onChoose={setChosen}
          onAsk={onAsk}
          onClose={close}
        />
      )}
    </div>
  )
}
