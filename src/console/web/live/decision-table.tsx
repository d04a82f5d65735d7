import type { AuditRecord } from '../../../audit/audit-record.js'
import { Badge, Outcome } from '../parts.js'
import { approverIn, callerIn, outcomeIn, rulingIn, targetIn } from './chain.js'

const Subline = ({ text }: { text: string }) => (
  <p class="people one-line" title={text}>
    {text}
  </p>
)

/** The outcome, and what qualifies an allow. */
export function Verdict({ record }: { record: AuditRecord }) {
  const ruling = rulingIn(record)
  return (
    <>
      <Outcome outcome={outcomeIn(record)} /> {record.observed && <Badge tone="warn">observed</Badge>}
      {ruling && <Badge tone={ruling === 'approved' ? 'plain' : 'warn'}>{ruling}</Badge>}
    </>
  )
}

function Caller({ record, claimed }: { record: AuditRecord; claimed: string | undefined }) {
  const { person, people = [] } = record
  const sets = people.length > 0 ? ` (${people.join(', ')})` : ''
  return (
    <>
      <code>{callerIn(record)}</code>
      {claimed && <Subline text={`claims to be ${claimed}`} />}
      {person && <Subline text={approverIn(record) ? `as approver${sets}` : `for ${person.sub}${sets}`} />}
    </>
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

interface Props {
  readonly records: readonly AuditRecord[]
  /** The chosen decision's id, or empty. */
  readonly chosen: string
  readonly claimed: (record: AuditRecord) => string[]
  readonly onChoose: (record: AuditRecord) => void
}

export function DecisionTable({ records, chosen, claimed, onChoose }: Props) {
  // The list is one stop for Tab, and the arrow keys move within it.
  const tabStop = records.find(({ id }) => id === chosen) ?? records[0]
  return (
    <table>
      <thead>
        <tr>
          <th>Time (UTC)</th>
          <th>Outcome</th>
          <th>Status</th>
          <th>Caller</th>
          <th>Target</th>
          <th class="wide">Operation</th>
          <th class="wide">Rule</th>
        </tr>
      </thead>
      <tbody>
        {records.map((record) => (
          <tr key={record.id} aria-current={record.id === chosen}>
            <td>
              <button
                type="button"
                aria-label={`${callerIn(record)} to ${targetIn(record)}: ${outcomeIn(record)}`}
                onClick={() => onChoose(record)}
                onKeyDown={moveFocus}
                tabIndex={record === tabStop ? 0 : -1}
              >
                {record.time.slice(11, 19)}
              </button>
            </td>
            <td>
              <Verdict record={record} />
            </td>
            <td>{record.status}</td>
            <td class="party">
              <Caller record={record} claimed={claimed(record)[0]} />
            </td>
            <td class="party target">
              <code>{targetIn(record)}</code> {chosen && !record.skill && <small>{record.operation}</small>}
            </td>
            <td class="wide">{record.operation}</td>
            <td class="wide">{record.rule}</td>
          </tr>
        ))}
      </tbody>
    </table>
  )
}
