// What the demo prints about the deployment, the tour and each decision.

import type { AuditRecord } from '../../audit/audit-record.js'
import type { Log } from '../../core/log.js'
import { printable } from '../../core/text.js'
import { AGENTS, OAUTH_CLIENTS, PORTAL, UNCHANGED_AGENT } from './agents.js'
import type { Deployment } from './deployment.js'
import type { Step } from './steps.js'
import { paint, wrap } from './terminal.js'
import { TOOL_SERVERS } from './tool-servers.js'
import type { CallResult } from './tour.js'

const INDENT = '   '
const ROUTE_WIDTH = 59

export function introduction({ gatewayUrl, adminUrl, tokens, files }: Deployment): string {
  const rows = {
    Gateway: `${gatewayUrl} ${paint('dim', '(mutual TLS)')}`,
    Tokens: `${tokens.tokenUrl} ${paint('dim', '(OAuth2 client credentials)')}`,
    Metrics: `${adminUrl}/metrics`,
    Callers: [...Object.keys(OAUTH_CLIENTS), PORTAL].join(', '),
    Agents: wrap([...Object.keys(AGENTS), UNCHANGED_AGENT].join(', '), INDENT + ' '.repeat(9)).trimStart(),
    Tools: `${Object.keys(TOOL_SERVERS).join(', ')} ${paint('dim', '(MCP)')}`,
    Policy: files.policies,
    Config: files.config,
    Audit: files.audit,
  }
  return [
    `\n${paint('bold', 'Hopward demo')}\n`,
    ...Object.entries(rows).map(([label, value]) => `${INDENT}${paint('dim', label.padEnd(9))}${value}`),
    '\nEvery call below is real, and every ✓ and ✗ is a line of the audit log.',
  ].join('\n')
}

export function stepReport(number: number, step: Step, results: CallResult[]): string {
  const heading = paint('bold', `${number}. ${step.title}`)
  return [`\n${heading}`, `${wrap(step.story, INDENT)}\n`, ...results.flatMap(callLines)].join('\n')
}

export function verdict(total: number, unexpected: number[]): string {
  return unexpected.length === 0
    ? paint('green', `\nAll ${total} steps went as expected.`)
    : paint('yellow', `\n${unexpected.length} of ${total} steps did not go as expected: ${unexpected.join(', ')}.`)
}

/** Who called what, then the rule that allowed it, or the reason for refusing and what lay behind that. */
export function decisionReport(record: AuditRecord): string {
  const { caller, target, skill, operation, chain, person, reason, rule, detail } = record
  const branch = chain.length > 1 ? `${'  '.repeat(chain.length - 2)}└ ` : ''
  const isWork = operation?.startsWith('Send') || operation === 'tools/call'
  const what = isWork ? skill && `/${skill}` : operation && ` (${operation})`
  const who = `${caller ?? 'someone'}${person && chain.length <= 1 ? ` for ${person.sub}` : ''}`
  const did =
    operation === 'DecideApproval' ? `${person?.sub} approves` : `${branch}${who} → ${target ?? 'nothing'}${what ?? ''}`
  const route = oneLine(did).padEnd(ROUTE_WIDTH)
  if (!reason) return `${INDENT}${paint('green', '✓')} ${route}  ${paint('green', oneLine(rule ?? 'allow'))}`

  const refusal = `${INDENT}${paint('red', '✗')} ${route}  ${paint('red', reason)}`
  const why = oneLine([rule, detail].filter(Boolean).join(': '))
  return why ? `${refusal}\n${paint('dim', wrap(why, `${INDENT}  ${' '.repeat(branch.length)}`))}` : refusal
}

/** The gateway's own log, such as a policy reload or why one failed, as plain text. */
export const printGatewayLog: Log = (level, message, fields = {}) => {
  // The introduction gives the addresses, and the console's traffic makes a checkpoint every 10 s.
  if (['listening', 'stopping', 'policy in force', 'audit checkpoint'].includes(message)) return
  const { what, error, inForce, ...details } = fields
  const lines = Object.entries(details).map(
    ([name, value]) => `${name}: ${typeof value === 'string' ? value : JSON.stringify(value)}`,
  )
  const heading = `${what ? `${what} ` : ''}${message}${inForce ? `, so ${inForce} stays in force` : ''}`
  const text = printable([heading, ...(error ? [error] : []), ...lines].join('\n'))
  console.log(paint(level === 'info' ? 'bold' : 'yellow', `${INDENT}• ${text.replaceAll('\n', `\n${INDENT}  `)}`))
}

/** A caller chooses some of this text, and must not be able to add a line of its own. */
const oneLine = (text: string): string => printable(text).replaceAll('\n', ' ')

function callLines({ call, decisions, outcome, answer, command, asExpected }: CallResult): string[] {
  const lines = [...(call.caption ? [INDENT + call.caption] : []), ...decisions.map(decisionReport)]
  if (command)
    lines.push(`${INDENT}$ ${paint('bold', command.line)}`, `${INDENT}  ${paint('dim', oneLine(command.output))}`)
  if (answer !== undefined) lines.push(`${INDENT}  ${paint('dim', `“${printable(answer)}”`)}`)
  if (!asExpected) {
    const wanted = (call.expect.join(', ') || 'success') + (call.answer ? ` and “${call.answer}”` : '')
    lines.push(paint('yellow', `${INDENT}! Expected ${wanted}; the caller got ${printable(outcome)}.`))
  }
  return lines
}
