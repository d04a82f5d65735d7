import type { ChainCall, ChainView } from '../../analysis/chain-view.js'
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
} from '../../analysis/chain-words.js'
import { oneLine } from '../../core/text.js'
import { type Rows, table } from './formats.js'

function verdictOf({ kind, decision, reason, status, outcomes }: ChainCall): string {
  if (kind === 'approver' && decision === 'allow') return ''
  if (decision === 'deny') return `  REFUSED ${reason}${status ? ` (${status})` : ''}`
  return outcomes ? `  allow, ${outcomes.map(describeOutcome).join('; ') || NO_OUTCOME}` : '  allow'
}

const treeLines = (calls: readonly ChainCall[], indent = ''): string[] =>
  calls.flatMap((call, at) => {
    const [branch, below] = at === calls.length - 1 ? ['└─ ', '   '] : ['├─ ', '│  ']
    const notes = [`${call.time} · decision ${call.id}`, notesOn(call).join(' · '), call.detail].filter(Boolean)
    return [
      `${indent}${branch}${titleOf(call)}${verdictOf(call)}`,
      ...notes.map((note) => `${indent}${below}${call.calls.length > 0 ? '│' : ' '}  ${note}`),
      ...treeLines(call.calls, indent + below),
    ]
  })

export function formatChain(view: ChainView): string {
  const terms = Object.entries({ Chain: view.id, ...termsOf(view) }).filter(([, value]) => value)
  const unlessEmpty = (header: string[], rows: Rows) => rows.length > 0 && table(header, rows)
  const blocks = [
    view.revokedAt && describeRevocation(view.revokedAt),
    terms.map(([term, value]) => oneLine(`${term.padEnd(14)}${value}`)).join('\n'),
    treeLines(view.calls).map(oneLine).join('\n'),
    unlessEmpty(
      ['mark', 'set by'],
      view.marks.map((mark) => [mark.mark, describeSetters(mark)]),
    ),
    unlessEmpty(
      ['total', 'added', 'reached', 'max'],
      view.totals.map(({ total, added, reached, max }) => [total, added, reached, max]),
    ),
    unlessEmpty(
      ['approval', 'for', 'state'],
      view.approvals.map((approval) => [approval.id, approval.call, describeApproval(approval)]),
    ),
    view.partial && `${PARTIAL} Give the logs of every gateway, and the rotated ones.`,
    view.revoke ? `${view.revokedAt ? REVOKED_ALREADY : 'To stop this chain'}: ${view.revoke}` : NO_REVOKE,
  ]
  return blocks.filter(Boolean).join('\n\n')
}
