import type { ReportData } from '../../console/api.js'
import { formatPlace } from '../../core/problem.js'
import { plural } from '../../core/text.js'
import type { Rule } from '../../policy/model.js'
import { AccessMap } from '../map/access-map.js'
import { Badge, Card, formatTime, Heading, PathSteps, RuleName, Steps, Table, Tile } from '../parts.js'
import { Guarded, Shell } from '../shell.js'
import { WhatIf } from '../what-if/what-if.js'
import { Changes } from './changes.js'

const names = (patterns: readonly string[]) => (
  <ul class="names">
    {patterns.map((name) => (
      <li key={name}>{name}</li>
    ))}
  </ul>
)
const ruleCells = (rule: Rule) => [<RuleName key="rule" rule={rule} />, names(rule.from), names(rule.to)]

const expiry = ({ until }: Rule, now: number) =>
  !Number.isFinite(until) ? 'No end' : until <= now ? <Badge>Expired</Badge> : formatTime(until)

export function Report({ data: { policy, generatedAt, source, findings, comparison } }: { data: ReportData }) {
  const { nevers, tests, lints } = findings
  const crossings = policy.rules.filter(({ kind, crossTenant }) => kind === 'allow' && crossTenant)
  const denials = policy.rules.filter(({ kind }) => kind === 'deny')
  const servers = [...policy.parties.values()].filter(({ kind }) => kind === 'server').length
  const score = (label: string, good: number, all: number) => (
    <Tile
      label={label}
      tone={good < all ? 'bad' : all > 0 ? 'good' : 'plain'}
      note={good < all ? `${all - good} failing` : ''}
    >
      {good} of {all}
    </Tile>
  )
  const links = {
    map: 'Access map',
    ...(comparison && { changes: 'Changes' }),
    crossings: 'Crossings',
    never: 'Never',
    tests: 'Tests',
    'what-if': 'What if',
  }
  return (
    <Shell
      links={links}
      aside={
        <button type="button" onClick={() => print()}>
          Print
        </button>
      }
    >
      <Heading title="Access report">
        Policy <code>{policy.hash}</code> from <code>{source}</code>, as of {formatTime(generatedAt)}
      </Heading>
      <div class="stack report">
        <div class="tiles">
          <Tile label="Agents" note={`${plural(policy.tenants.length, 'tenant')}, ${plural(servers, 'MCP server')}`}>
            {policy.parties.size - servers}
          </Tile>
          <Tile label="Cross-tenant grants" note={`${crossings.filter(({ why }) => !why).length} without a reason`}>
            {crossings.length}
          </Tile>
          {score('Never rules proved', nevers.filter(({ breach }) => !breach).length, nevers.length)}
          {score('Tests passed', tests.filter(({ passed }) => passed).length, tests.length)}
          {comparison && (
            <Tile
              label="Access gained"
              tone={comparison.diff.gained.length > 0 ? 'warn' : 'plain'}
              note={`${comparison.diff.lost.length} lost`}
            >
              {comparison.diff.gained.length}
            </Tile>
          )}
        </div>
        <div id="map">
          <Guarded>
            <AccessMap policy={policy} now={generatedAt} />
          </Guarded>
        </div>
        {comparison && <Changes {...comparison} />}
        <Card id="crossings" title="Cross-tenant grants">
          <Table
            head={['Rule', 'From', 'To', 'Also for', 'Reason', 'Until']}
            empty="No rule crosses a tenant's boundary."
            rows={crossings.map((rule) => [
              ...ruleCells(rule),
              rule.for.join(', ') || '–',
              rule.why ?? <Badge tone="warn">None given</Badge>,
              expiry(rule, generatedAt),
            ])}
          />
        </Card>
        <Card id="never" title="Never rules" note="Proved over all chains, by the grants alone">
          <Table
            head={['Rule', 'From', 'Must not reach', 'Result']}
            empty="The policy has no never rules."
            rows={nevers.map(({ rule, breach }) => [
              ...ruleCells(rule),
              breach ? (
                <div>
                  <Badge tone="bad">Broken</Badge> <PathSteps path={breach} />
                </div>
              ) : (
                <Badge tone="good">Proved</Badge>
              ),
            ])}
          />
        </Card>
        {denials.length > 0 && (
          <Card title="Deny rules">
            <Table
              head={['Rule', 'From', 'To', 'Reason', 'Until']}
              empty=""
              rows={denials.map((rule) => [...ruleCells(rule), rule.why ?? '–', expiry(rule, generatedAt)])}
            />
          </Card>
        )}
        <Card id="tests" title="Tests">
          <Table
            head={['Result', 'Path', 'Expected', 'Got', 'At']}
            empty="The policy has no tests."
            rows={tests.map(({ test, outcome, passed }) => [
              <Badge key="result" tone={passed ? 'good' : 'bad'}>
                {passed ? 'Passed' : 'Failed'}
              </Badge>,
              <div key="path">
                {test.name && <p>{test.name}</p>}
                <Steps names={test.path} />
              </div>,
              test.expect,
              outcome,
              <small key="at">{formatPlace(test.place)}</small>,
            ])}
          />
        </Card>
        <Card title="Lints">
          <Table
            head={['Lint', 'Finding', 'At']}
            empty="There are no lints."
            rows={lints.map((lint) => [lint.lint, lint.message, formatPlace(lint)])}
          />
        </Card>
        <section id="what-if" class="stack screen-only" aria-label="What if">
          <h2>What if</h2>
          <Guarded>
            <WhatIf policy={policy} now={generatedAt} />
          </Guarded>
        </section>
      </div>
    </Shell>
  )
}
