import { formatAfter } from '../../../analysis/after.js'
import { markingCalls } from '../../../analysis/never.js'
import type { Policy, Rule } from '../../../policy/model.js'
import type { ReportData } from '../../api.js'
import { Badge, Card, ForPeople, formatTime, PathSteps, RuleName, Table } from '../parts.js'

export const crossesTenants = ({ kind, crossTenant, for: others }: Rule) =>
  kind === 'allow' && (crossTenant || others.length > 0)

export const names = (patterns: readonly string[]) => (
  <ul class="names">
    {patterns.map((name) => (
      <li key={name}>{name}</li>
    ))}
  </ul>
)

export const ruleCells = (rule: Rule) => [
  <RuleName key="rule" rule={rule} />,
  <div key="from">
    {names(rule.from)}
    <ForPeople sets={rule.people} />
  </div>,
  <div key="to">
    {names(rule.to)}
    {rule.after.length > 0 && <span class="people">{formatAfter(rule)}</span>}
  </div>,
]

export const expiry = ({ until, untilWritten }: Rule, now: number) =>
  Number.isFinite(until) ? (
    <span title={`Ends at ${formatTime(until)}`}>
      {untilWritten ?? formatTime(until)} {until <= now && <Badge>Expired</Badge>}
    </span>
  ) : (
    'No end'
  )

export const Crossings = ({ rules, now }: { rules: readonly Rule[]; now: number }) => (
  <Card id="crossings" title="Cross-tenant grants" note="Rules that cross a boundary, or carry another tenant's work">
    <Table
      head={['Rule', 'From', 'To', 'Also for', 'Reason', 'Until']}
      empty="No rule crosses a tenant's boundary."
      rows={rules.map((rule) => [
        ...ruleCells(rule),
        rule.for.join(', ') || '–',
        rule.why ?? <Badge tone="warn">None given</Badge>,
        expiry(rule, now),
      ])}
    />
  </Card>
)

const PROVED = 'Proved over all chains, by the grants alone'

export const Nevers = ({ nevers }: Pick<ReportData['findings'], 'nevers'>) => (
  <Card
    id="never"
    title="Never rules"
    note={
      nevers.some(({ rule }) => rule.after.length > 0)
        ? `${PROVED} or, after marks, with a deny that holds as soon`
        : PROVED
    }
  >
    <Table
      head={['Rule', 'From', 'Must not reach', 'Reason', 'Result']}
      empty="The policy has no never rules."
      rows={nevers
        .toSorted((a, b) => Number(!a.breach) - Number(!b.breach))
        .map(({ rule, breach }) => [
          ...ruleCells(rule),
          rule.why ?? '–',
          breach ? (
            <div>
              <Badge tone="bad">Broken</Badge>{' '}
              {markingCalls(breach).map(({ path, marks }) => (
                <div key={marks.join()}>
                  <PathSteps path={path} /> <small>marks {marks.join(' and ')}, and then</small>
                </div>
              ))}
              <PathSteps path={breach} />
              <p>
                <small>
                  {rule.after.length > 0
                    ? 'The grants would allow these calls. The gateway refuses the last in a chain that bears the marks.'
                    : 'The grants alone would allow this. The gateway still refuses the call, so the map leaves it out.'}
                </small>
              </p>
            </div>
          ) : (
            <Badge tone="good">Proved</Badge>
          ),
        ])}
    />
  </Card>
)

/** With `Crossings`, `Nevers` and `Totals`, every rule of the policy. */
export function OtherRules({ policy: { rules, requirements, entitlements }, now }: { policy: Policy; now: number }) {
  const table = (fits: (rule: Rule) => boolean, empty: string) => (
    <Table
      head={['Rule', 'From', 'To', 'Reason', 'Until']}
      empty={empty}
      rows={rules.filter(fits).map((rule) => [...ruleCells(rule), rule.why ?? '–', expiry(rule, now)])}
    />
  )
  return (
    <>
      <Card id="rules" title="Deny rules">
        {table(({ kind }) => kind === 'deny', 'The policy has no deny rules.')}
      </Card>
      <Card title="Require rules" note="What more a call needs when its inputs, or its chain's marks, match">
        <Table
          head={['Rule', 'To', 'Condition and demand', 'Reason']}
          empty="The policy has no require rules."
          rows={requirements.map((rule) => [
            <RuleName key="rule" rule={rule} />,
            names(rule.to),
            <code key="text">{rule.text}</code>,
            rule.why ?? '–',
          ])}
        />
      </Card>
      <Card title="Entitlements" note="Scopes and webhooks that callers hold at some targets">
        <Table
          head={['Rule', 'From', 'To', 'Scopes', 'Webhooks', 'Reason']}
          empty="The policy has no entitlements."
          rows={entitlements.map((rule) => [
            <RuleName key="rule" rule={rule} />,
            ...[rule.from, rule.to].map(names),
            ...[rule.scopes, rule.webhooks].map((held) => held.join(', ') || '–'),
            rule.why ?? '–',
          ])}
        />
      </Card>
      <Card title="Grants within a tenant">
        {table((rule) => rule.kind === 'allow' && !crossesTenants(rule), 'The policy has no such grants.')}
      </Card>
    </>
  )
}
