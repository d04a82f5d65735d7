import type { Access } from '../../analysis/access.js'
import { type ChangedAccess, gainsAccess, type PolicyDiff } from '../../analysis/diff.js'
import { formatPath } from '../../analysis/path.js'
import { accessJson, momentText, peopleText } from './access.js'
import { markdownCode, type Rows, table } from './formats.js'

/** Keeps the comment within what a pull request takes. */
const MAX_MARKDOWN_ROWS = 50
const NO_CHANGE = 'No change in access.'

interface Section {
  readonly title: string
  readonly header: readonly string[]
  readonly rows: Rows
}

function sections({ gained, lost, changed, settings }: PolicyDiff): Section[] {
  const dated = [gained, lost, changed].some((rows) => rows.some(({ from }) => from))
  const hasPeople = [gained, lost, changed].some((rows) => rows.some(({ path }) => path.people.issuer !== undefined))
  const header = [
    'first caller',
    'target',
    'crossing',
    ...(dated ? ['starting'] : []),
    'shortest path',
    ...(hasPeople ? ['people'] : []),
  ]
  const row = ({ caller, target, crossing, from, path }: Access) => [
    caller,
    target,
    crossing ? 'yes' : 'no',
    ...(dated ? [from ? momentText(from) : 'now'] : []),
    formatPath(path),
    ...(hasPeople ? [peopleText(path.people)] : []),
  ]
  const change = (access: ChangedAccess) => [access.what.join(', ') + (access.widens ? ' (wider)' : ''), ...row(access)]
  return [
    { title: 'Access gained', header, rows: gained.map(row) },
    { title: 'Access lost', header, rows: lost.map(row) },
    { title: 'Access changed', header: ['change', ...header], rows: changed.map(change) },
    {
      title: 'Settings changed',
      header: ['of', 'what', 'before', 'after', 'wider'],
      rows: settings.map(({ subject, what, before, after, widens }) => [
        subject,
        what,
        before,
        after,
        widens ? 'yes' : 'no',
      ]),
    },
  ].filter(({ rows }) => rows.length > 0)
}

export const diffText = (diff: PolicyDiff) =>
  sections(diff)
    .map(({ title, header, rows }) => `${title} (${rows.length})\n\n${table(header, rows)}`)
    .join('\n\n') || NO_CHANGE

export function diffMarkdown(diff: PolicyDiff): string {
  const line = (cells: readonly string[]) => `| ${cells.join(' | ')} |`
  const cell = (text: string) => (text === 'yes' ? '**yes**' : text === 'no' ? text : markdownCode(text))
  const parts = sections(diff).map(({ title, header, rows }) => {
    const shown = rows.slice(0, MAX_MARKDOWN_ROWS).map((row) => line(row.map(cell)))
    const more =
      rows.length > shown.length ? ['', `And ${rows.length - shown.length} more: run \`hopward diff\` for all.`] : []
    return [`### ${title} (${rows.length})`, '', line(header), line(header.map(() => '---')), ...shown, ...more].join(
      '\n',
    )
  })
  return parts.join('\n\n') || NO_CHANGE
}

export const diffJson = (diff: PolicyDiff) => ({
  gains: gainsAccess(diff),
  gained: diff.gained.map(accessJson),
  lost: diff.lost.map(accessJson),
  changed: diff.changed.map((access) => ({ ...accessJson(access), what: access.what, widens: access.widens })),
  settings: diff.settings,
  rules: { added: diff.rules.added.map(({ id }) => id), removed: diff.rules.removed.map(({ id }) => id) },
})
