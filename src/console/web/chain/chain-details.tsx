import { useRef, useState } from 'preact/hooks'
import type { ChainCall, ChainView } from '../../../analysis/chain-view.js'
import {
  describeApproval,
  describeOutcome,
  describeRevocation,
  describeSetters,
  NO_OUTCOME,
  NO_REVOKE,
  notesOn,
  PARTIAL,
  REVOKED_ALREADY,
  termsOf,
  titleOf,
} from '../../../analysis/chain-words.js'
import { Badge, Card, Notice, Outcome, Table, Terms, type Tone, usePage } from '../parts.js'

/** The address of a decision, where there is a page for one. */
type LinkOf = ((decision: string) => string) | undefined

function toneOf({ result, state = '' }: { result: string; state?: string | undefined }): Tone {
  if (['failed', 'tool_error', 'protocol_error'].includes(result) || ['failed', 'rejected'].includes(state))
    return 'bad'
  return ['message', 'tool_result'].includes(result) || state === 'completed' ? 'good' : 'warn'
}

function Calls({ calls, under, linkOf }: { calls: readonly ChainCall[]; under?: string; linkOf: LinkOf }) {
  const [page, more] = usePage(calls, 200, under)
  return (
    <>
      <ul>
        {page.map((call) => (
          <li key={call.id}>
            <div class="call">
              <p>
                <code>{titleOf(call)}</code>
                {(call.kind !== 'approver' || call.reason) && <Outcome outcome={call.reason ?? call.decision} />}
                {call.status && <small>{call.status}</small>}
                {call.outcomes?.map((outcome, at) => (
                  <Badge key={at} tone={toneOf(outcome)}>
                    {describeOutcome(outcome)}
                  </Badge>
                ))}
                {call.outcomes?.length === 0 && <Badge>{NO_OUTCOME}</Badge>}
                <time dateTime={call.time}>{call.time}</time>
              </p>
              {call.detail && <p>{call.detail}</p>}
              <small>
                {[...notesOn(call), 'decision '].join(' · ')}
                {linkOf ? <a href={linkOf(call.id)}>{call.id}</a> : call.id}
              </small>
            </div>
            {call.calls.length > 0 && <Calls calls={call.calls} under={call.id} linkOf={linkOf} />}
          </li>
        ))}
      </ul>
      {more}
    </>
  )
}

function Command({ text }: { text: string }) {
  const code = useRef<HTMLElement>(null)
  const [result, setResult] = useState('')
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text)
      setResult('Copied')
    } catch {
      // A page on plain HTTP has no clipboard.
      if (code.current) getSelection()?.selectAllChildren(code.current)
      setResult('Selected: copy it with your keyboard')
    }
  }
  return (
    <p class="command">
      <code ref={code}>{text}</code>
      <button type="button" onClick={copy}>
        Copy
      </button>
      <small role="status">{result}</small>
    </p>
  )
}

export const Revoke = ({ command, isRevoked }: { command: string | undefined; isRevoked?: boolean }) => (
  <Card title="Revoke">
    <div class="body">
      {command ? (
        <>
          <p>
            {isRevoked ? REVOKED_ALREADY : 'To stop this chain for good'}, run this in the folder of{' '}
            <code>gateway.yaml</code>.
          </p>
          <Command key={command} text={command} />
        </>
      ) : (
        NO_REVOKE
      )}
    </div>
  </Card>
)

export const ChainDetails = ({ view, linkOf }: { view: ChainView; linkOf?: LinkOf }) => (
  <div class="stack chain">
    {view.revokedAt && <Notice tone="bad">{describeRevocation(view.revokedAt)}</Notice>}
    {view.partial && <Notice tone="warn">{PARTIAL}</Notice>}
    <div class="pair">
      <Card title="Who asked">
        <div class="body">
          <Terms terms={{ Chain: view.id, ...termsOf(view) }} />
        </div>
      </Card>
      <Revoke command={view.revoke} isRevoked={view.revokedAt !== undefined} />
    </div>
    <Card title="Calls" note="Each is under the call that led to it.">
      <div class="body tree">
        <Calls calls={view.calls} linkOf={linkOf} />
      </div>
    </Card>
    <div class="pair">
      <Card title="Marks">
        <Table
          head={['Mark', 'Set by']}
          rows={view.marks.map((mark) => [mark.mark, describeSetters(mark)])}
          empty="These calls show no mark."
        />
      </Card>
      <Card title="Totals">
        <Table
          head={['Total', 'Added', 'Reached', 'Max']}
          rows={view.totals.map(({ total, added, reached, max }) => [total, added, reached, max])}
          empty="These calls added to no total."
        />
      </Card>
    </div>
    <Card title="Approvals">
      <Table
        head={['For', 'State', 'Approval']}
        rows={view.approvals.map((approval) => [approval.call, describeApproval(approval), approval.id])}
        empty="These calls asked for no approval."
      />
    </Card>
  </div>
)
