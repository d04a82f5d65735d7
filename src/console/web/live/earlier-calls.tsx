import { earlierCalls } from '../../../analysis/earlier-calls.js'
import type { AuditRecord } from '../../../audit/audit-record.js'
import { callerIn, targetIn } from './chain.js'

interface Props {
  readonly record: AuditRecord
  readonly records: readonly AuditRecord[]
  readonly onChoose: (record: AuditRecord) => void
}

/** The calls that set this one's marks, or last added to its totals. They may be of other chains. */
export function EarlierCalls({ record, records, onChoose }: Props) {
  const calls = earlierCalls(record)
  if (calls.length === 0) return null
  return (
    <>
      <h3>Marks and totals</h3>
      <section class="tree" aria-label="Marks and totals">
        <ul>
          {calls.map(({ decision, did }) => {
            const earlier = records.find(({ id }) => id === decision)
            return (
              <li key={did}>
                {earlier ? (
                  <button type="button" onClick={() => onChoose(earlier)}>
                    <span>
                      <code>{targetIn(earlier)}</code> {did}
                    </span>
                    <small>
                      Called by {callerIn(earlier)} · {earlier.time}
                    </small>
                  </button>
                ) : (
                  <p>
                    Decision <code>{decision}</code> {did}. <small>Look for it in the audit log.</small>
                  </p>
                )}
              </li>
            )
          })}
        </ul>
      </section>
    </>
  )
}
