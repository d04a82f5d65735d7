import { type ComponentChildren, createContext } from 'preact'
import { useContext } from 'preact/hooks'
import { formatNeed } from '../../analysis/needs.js'
import { type Path, stepsOf } from '../../analysis/path.js'
import { formatPlace } from '../../core/problem.js'
import type { Rule } from '../../policy/model.js'
import { setNames } from '../../policy/people.js'
import { listParam, useParam } from './address.js'

export type Tone = 'good' | 'bad' | 'warn' | 'cross' | 'plain'
type Parent<Props = unknown> = Props & { children?: ComponentChildren }

export const Badge = ({ tone = 'plain', children }: Parent<{ tone?: Tone }>) => (
  <span class={`badge ${tone}`}>{children}</span>
)

export const Outcome = ({ outcome }: { outcome: string }) => (
  <Badge tone={outcome === 'allow' ? 'good' : 'bad'}>{outcome}</Badge>
)

export const Empty = ({ title, children }: Parent<{ title: string }>) => (
  <div class="empty">
    <strong>{title}</strong>
    {children && <p>{children}</p>}
  </div>
)

export const Notice = ({ tone, children }: Parent<{ tone: Tone }>) => (
  <p class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'note'}>
    {children}
  </p>
)

export const Heading = ({ title, children }: Parent<{ title: string }>) => (
  <div class="heading">
    <h1>{title}</h1>
    <p>{children}</p>
  </div>
)

const CardTitle = createContext('')

export const Card = ({ title, note, id, children }: Parent<{ title: string; note?: string; id?: string }>) => (
  <section class="card" id={id} aria-label={title}>
    <header>
      <h2>{title}</h2>
      {note && <p>{note}</p>}
    </header>
    <CardTitle.Provider value={title}>{children}</CardTitle.Provider>
  </section>
)

export const Tile = ({
  label,
  tone = 'plain',
  note,
  children,
}: Parent<{ label: string; tone?: Tone; note?: string }>) => (
  <div class={`tile ${tone}`}>
    <span>{label}</span>
    <strong>{children}</strong>
    <small>{note}</small>
  </div>
)

interface TableProps {
  readonly head: readonly string[]
  readonly rows: readonly ComponentChildren[][]
  readonly empty: string
  readonly pageSize?: number
  /** Needed for a card's second table. */
  readonly name?: string
}

export function Table({ head, rows, empty, pageSize = 500, name }: TableProps) {
  const [page, more] = usePage(rows, pageSize, name)
  if (rows.length === 0) return <p class="none">{empty}</p>
  return (
    <div class="scroll-x">
      <table>
        <thead>
          <tr>
            {head.map((title) => (
              <th key={title}>{title}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {page.map((cells, row) => (
            <tr key={row}>
              {cells.map((cell, column) => (
                <td key={head[column]} data-title={head[column]}>
                  {cell}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {more}
    </div>
  )
}

/** Leaves out a term that has no value. */
export const Terms = ({ terms }: { terms: Record<string, string | number | null | undefined> }) => (
  <dl class="terms">
    {Object.entries(terms)
      .filter(([, value]) => (value ?? '') !== '')
      .map(([term, value]) => (
        <div key={term}>
          <dt>{term}</dt>
          <dd>{value}</dd>
        </div>
      ))}
  </dl>
)

export const Steps = ({ names }: { names: readonly string[] }) => (
  <span class="steps">
    {names.map((name, at) => (
      <span key={at}>
        {at > 0 && <i> → </i>}
        {name}
      </span>
    ))}
  </span>
)

export const AskedBy = ({ people }: { people: string }) =>
  people === '' ? null : <p class="people">asked by {people}</p>

export const PathSteps = ({ path }: { path: Path }) => (
  <>
    <Steps names={stepsOf(path).map(({ name, restart }) => (restart ? `(restart) ${name}` : name))} />
    <AskedBy people={formatNeed(path.people)} />
  </>
)

/** Nothing for a rule that holds whoever asked. */
export const ForPeople = ({ sets }: { sets: Rule['people'] }) =>
  sets.length > 0 ? <span class="people">for people in {setNames(sets)}</span> : null

/** A file and line, spelt as in the suggested changes and in what the commands print. */
export const At = ({ place }: { place: string }) => <small class="place">{place}</small>

/** A rule with its reason. */
export const RuleAndWhy = ({ rule, children }: Parent<{ rule: Pick<Rule, 'id' | 'place' | 'why'> }>) => (
  <p class="rule">
    <RuleName rule={rule} /> {children}
    {rule.why && <q>{rule.why}</q>}
  </p>
)

export const RuleName = ({ rule }: { rule: Pick<Rule, 'id' | 'place'> }) => (
  <span class="rule">
    <code>{rule.id}</code> <At place={formatPlace(rule.place)} />
  </span>
)

/** Says on paper what the hidden controls say on the screen: that this is not everything. */
export const PartialView = ({ reasons }: { reasons: readonly (string | false | undefined)[] }) =>
  reasons.some(Boolean) ? (
    <p class="notice warn print-only">
      <strong>Partial view.</strong> {reasons.filter(Boolean).join(' ')}
    </p>
  ) : null

/** What the address says of a list. It is named by the card that it is in, and by `name` within that. */
export const useListParam = (name = '') => useParam(listParam(useContext(CardTitle), name), 'replace')

/** The start of a long list, and a line that says so, on paper too. */
export function usePage<T>(items: readonly T[], size: number, name?: string) {
  const [shown, show] = useListParam(name)
  const limit = shown === 'all' ? items.length : Math.max(size, Number.parseInt(shown, 10) || 0)
  const more = items.length > limit && (
    <p class="more">
      <strong>
        Only the first {formatCount(limit)} of {formatCount(items.length)} are shown.
      </strong>
      {items.length > limit + size * 4 && (
        <button type="button" onClick={() => show(String(limit + size * 4))}>
          Show more
        </button>
      )}
      <button type="button" onClick={() => show('all')}>
        Show all
      </button>
    </p>
  )
  return [items.slice(0, limit), more] as const
}

export const formatCount = (count: number) => count.toLocaleString('en')

export const formatTime = (time: number) => `${new Date(time).toISOString().slice(0, 16).replace('T', ' ')} UTC`
