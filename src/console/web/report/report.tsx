import { useState } from 'preact/hooks'
import { formatPlace } from '../../../core/problem.js'
import { plural } from '../../../core/text.js'
import type { Policy, Rule } from '../../../policy/model.js'
import type { ReportData } from '../../api.js'
import { AccessMap } from '../map/access-map.js'
import { Badge, Card, formatTime, Heading, PathSteps, RuleName, Table, Tile } from '../parts.js'
import { Guarded, Shell } from '../shell.js'
import { firstQuestion } from '../what-if/question.js'
import { WhatIf } from '../what-if/what-if.js'
import { Changes, ChangeTiles } from './changes.js'
import { Tests } from './tests.js'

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

function Questions({ policy, now }: { policy: Policy; now: number }) {
  const [question, setQuestion] = useState(() => firstQuestion(policy))
  return <WhatIf policy={policy} now={now} question={question} onChange={setQuestion} />
}

export function Report({ data: { policy, generatedAt, source, findings, comparison } }: { data: ReportData }) {
  const { nevers, tests, lints } = findings
  const crossings = policy.rules.filter(
    ({ kind, crossTenant, for: others }) => kind === 'allow' && (crossTenant || others.length > 0),
  )
  const unexplained = crossings.filter(({ why }) => !why).length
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
          <Tile
            label="Cross-tenant grants"
            tone={unexplained > 0 ? 'warn' : 'plain'}
            note={`${unexplained} without a reason`}
          >
            {crossings.length}
          </Tile>
          {score('Never rules proved', nevers.filter(({ breach }) => !breach).length, nevers.length)}
          {score('Tests passed', tests.filter(({ passed }) => passed).length, tests.length)}
          {comparison && <ChangeTiles diff={comparison.diff} />}
        </div>
        <div id="map">
          <Guarded>
            <AccessMap policy={policy} now={generatedAt} />
          </Guarded>
        </div>
        {comparison && <Changes {...comparison} />}
        <Card
          id="crossings"
          title="Cross-tenant grants"
          note="Rules that cross a boundary, or carry another tenant's work"
        >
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
                  <p>
                    <small>
                      The grants alone would allow this. The gateway still refuses the call, so the map leaves it out.
                    </small>
                  </p>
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
        <Tests tests={tests} />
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
            <Questions policy={policy} now={generatedAt} />
          </Guarded>
        </section>
      </div>
    </Shell>
  )
}
