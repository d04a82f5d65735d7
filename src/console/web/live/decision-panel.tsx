import type { ComponentChildren } from 'preact'
import { useLayoutEffect, useMemo, useRef } from 'preact/hooks'
import { chainIdOf } from '../../../analysis/chain-tree.js'
import { explainReading } from '../../../analysis/explain.js'
import { recordedFacts } from '../../../analysis/recorded-facts.js'
import { readTexts, SAME_OUTCOME, unknownTextNote } from '../../../analysis/recorded-texts.js'
import type { AuditRecord } from '../../../audit/audit-record.js'
import { REASONS } from '../../../core/refusal.js'
import type { Policy } from '../../../policy/model.js'
import { describeLack } from '../../../policy/observe.js'
import { go, linkTo } from '../address.js'
import { Explained } from '../explanation.js'
import { Notice, Outcome, Terms } from '../parts.js'
import { linkToQuestion } from '../what-if/question-address.js'
import { approverIn, type Branch, callerIn, chainOf, outcomeIn, rulingIn, targetIn } from './chain.js'
import { Verdict } from './decision-table.js'
import { EarlierCalls } from './earlier-calls.js'
import { recordedQuestion, stepsTo } from './recorded-question.js'

interface TreeProps {
  readonly branches: readonly Branch[]
  readonly chosen: string
  readonly onChoose: (record: AuditRecord) => void
}

function notesOn(record: AuditRecord): string {
  const approver = approverIn(record)
  const lead = approver ?? (record.decision === 'deny' && 'Stopped here')
  return [lead, record.operation, record.task && `task ${record.task}`].filter(Boolean).join(' · ')
}

function summaryOf(record: AuditRecord): string {
  const ruling = rulingIn(record)
  if (ruling) return `${callerIn(record)} ${ruling} the call`
  return record.detail ?? (record.reason ? REASONS[record.reason].message : `Allowed for ${callerIn(record)}`)
}

const Tree = ({ branches, chosen, onChoose }: TreeProps) => (
  <ul>
    {branches.map(({ record, children }) => (
      <li key={record.id}>
        <button type="button" aria-current={record.id === chosen} onClick={() => onChoose(record)}>
          <span>
            <code>{targetIn(record)}</code> <Verdict record={record} />
          </span>
          <small>{notesOn(record)}</small>
        </button>
        {children.length > 0 && <Tree branches={children} chosen={chosen} onChoose={onChoose} />}
      </li>
    ))}
  </ul>
)

/** What the gateway knew of the chain, the task and the card. */
function stateTerms(record: AuditRecord) {
  const { facts } = record
  const held = facts && 'serving' in facts.chain ? facts.chain : undefined
  const task = [
    facts?.foreignTask && "Missing or someone else's",
    facts?.sessionTaken && 'The session is in use for another origin',
    facts?.unrelatedTask && "Not part of this ticket's work",
    facts?.revokedTask && 'Its chain is revoked',
  ]
  return {
    'Earlier calls': held?.links && stepsTo(record).join(' → '),
    Ticket: facts?.chain.ticket === 'none' ? undefined : (held?.ended ?? facts?.chain.ticket),
    'Task or session': task.filter(Boolean).join('. '),
    'Unlisted skills': facts?.unlistedSkills?.join(', '),
  }
}

/** What the chain had done, what the call would add, and what others said of it. */
function memoryTerms({ facts, sets, totals = {}, decision }: AuditRecord) {
  const { first, engines = {}, approvals = [] } = facts ?? {}
  const added = Object.entries(totals).map(([id, { amount, max }]) => `${amount} to ${id}, of at most ${max}`)
  const isAllowed = decision === 'allow'
  return {
    'First call': first?.target && [first.target, first.skill].filter(Boolean).join('/'),
    Marks: facts?.marks?.join(', '),
    "The origin's marks": Object.keys(facts?.recentMarks ?? {}).join(', '),
    [isAllowed ? 'Sets' : 'Would set']: sets?.join(', '),
    [isAllowed ? 'Adds' : 'Would add']: added.join('; '),
    Engines: Object.entries(engines)
      .map(([engine, passes]) => `${engine} ${passes ? 'allowed' : 'refused'} it`)
      .join(', '),
    Approvals: approvals
      .map(({ decision, by }) => `${by.subject} ${decision === 'approve' ? 'approved' : 'rejected'} it`)
      .join(', '),
  }
}

interface PanelProps {
  readonly id: string
  readonly title: ComponentChildren
  readonly note: string
  readonly onClose: () => void
  readonly children: ComponentChildren
}

function Panel({ id, title, note, onClose, children }: PanelProps) {
  const panel = useRef<HTMLElement>(null)
  useLayoutEffect(() => void panel.current?.scrollTo(0, 0), [id])
  return (
    <aside ref={panel} class="card panel" aria-label="Chosen decision">
      <header>
        <div>
          <h2>{title}</h2>
          <p>{note}</p>
        </div>
        <button type="button" class="quiet" aria-label="Close" onClick={onClose}>
          ✕
        </button>
      </header>
      <div class="body">{children}</div>
    </aside>
  )
}

/** A link can outlast its decision, or lead to another replica. */
export const MissingDecision = ({ id, why, onClose }: { id: string; why: string; onClose: () => void }) => (
  <Panel id={id} title="This replica does not hold that decision" note={why} onClose={onClose}>
    <Terms terms={{ Id: id }} />
    <p>A link needs the whole id, or at least its first 8 characters.</p>
    <p>
      <code>hopward explain --decision ID --audit FILE</code> explains it from the log.
    </p>
  </Panel>
)

interface Props {
  readonly policy: Policy
  readonly record: AuditRecord
  readonly records: readonly AuditRecord[]
  readonly onChoose: (record: AuditRecord) => void
  readonly onClose: () => void
}

export function DecisionPanel({ policy, record, records, onChoose, onClose }: Props) {
  const { explanation, unknown, open } = useMemo(() => {
    const facts = recordedFacts(record)
    const reading = facts && readTexts(policy, record, facts)
    const unknown = reading?.unknown ?? []
    return {
      unknown,
      open: reading?.open ?? [],
      explanation: reading && unknown.length === 0 ? explainReading(policy, reading) : undefined,
    }
  }, [policy, record])
  const outcome = outcomeIn(record)
  const question = recordedQuestion(record)
  const chainId = chainIdOf(record, records)
  const { shadow } = record
  return (
    <Panel
      id={record.id}
      title={
        <>
          <Outcome outcome={outcome} /> <code>{targetIn(record)}</code>
        </>
      }
      note={summaryOf(record)}
      onClose={onClose}
    >
      {question && (
        <button type="button" onClick={() => go(linkToQuestion(question))}>
          Open in What if
        </button>
      )}
      <h3>Chain</h3>
      <p>
        {chainId ? (
          <a href={linkTo('chain', { id: chainId })}>Open the whole chain</a>
        ) : (
          <small>This record names no chain, so there is none to open.</small>
        )}
      </p>
      <section class="tree" aria-label="Chain">
        {chainOf(record, records).map((root, at, roots) => {
          const askers = (branch?: Branch) => branch && (branch.record.chain.join(' → ') || callerIn(branch.record))
          return (
            <div key={root.record.id}>
              {askers(root) !== askers(roots[at - 1]) && (
                <p>
                  <code>{askers(root)}</code> <small>asked</small>
                </p>
              )}
              <Tree branches={[root]} chosen={record.id} onChoose={onChoose} />
            </div>
          )
        })}
      </section>
      <EarlierCalls record={record} records={records} onChoose={onChoose} />
      {explanation && open.length > 0 && (
        <Notice tone="plain">
          {unknownTextNote(open)} {SAME_OUTCOME}
        </Notice>
      )}
      {unknown.length > 0 ? (
        <Notice tone="warn">
          Policy {record.policy} decided this, and the console cannot tell what the policy now in force gives.{' '}
          {unknownTextNote(unknown)} <code>hopward explain --keys</code> can tell.
        </Notice>
      ) : !explanation ? (
        <Notice tone="plain">The policy's checks did not decide this one.</Notice>
      ) : record.policy !== policy.hash ? (
        <Notice tone="warn">
          Policy {record.policy} decided this. The checks below are those of the policy now in force, which gives{' '}
          {explanation.outcome}.
        </Notice>
      ) : (
        explanation.outcome !== outcome && (
          <Notice tone="warn">
            The policy alone gives {explanation.outcome}. The call ended as {outcome} outside these checks.
          </Notice>
        )
      )}
      {explanation && <Explained policy={policy} now={Date.parse(record.time)} explanation={explanation} />}
      <h3>Record</h3>
      <Terms
        terms={{
          Id: record.id,
          Time: record.time,
          Status: record.status,
          Caller: record.caller,
          Certificate: record.spiffeId,
          'Unverified client': record.unverified?.client,
          'Unverified subject': record.unverified?.subject,
          Subject: record.subject,
          Client: record.client,
          Person: record.person?.sub,
          'Their issuer': record.person?.iss,
          'Their sets': record.person && (record.people?.join(', ') || 'None'),
          Peer: record.peer,
          Binding: record.binding,
          Rule: record.rule,
          Observed: record.lacks && `${record.observed}: ${record.lacks.map(describeLack).join('; ')}`,
          Scopes: record.facts?.scopes.join(' '),
          Hop: record.hop,
          ...stateTerms(record),
          ...memoryTerms(record),
          Task: record.task,
          'Parent task': record.parentTask,
          'Approval id': record.approval?.id,
          'Their reason': rulingIn(record) && record.approval?.decisions?.[0]?.why,
          'Chain id': record.chainId,
          Trace: record.traceId,
          Policy: record.policy,
          Shadow: shadow && (shadow.reason ?? shadow.decision),
        }}
      />
    </Panel>
  )
}
