import { useEffect } from 'preact/hooks'
import { formatPlace } from '../../../core/problem.js'
import { plural } from '../../../core/text.js'
import { observedParties } from '../../../policy/observe.js'
import type { ReportData } from '../../api.js'
import { viewNow } from '../address.js'
import { AccessMap } from '../map/access-map.js'
import { Card, formatTime, Heading, Table, Tile } from '../parts.js'
import { Guarded, Shell } from '../shell.js'
import { WhatIf } from '../what-if/what-if.js'
import { Changes, ChangeTiles } from './changes.js'
import { Marks, Totals } from './memory.js'
import { Sets } from './people.js'
import { Problems } from './problems.js'
import { Crossings, crossesTenants, Nevers, OtherRules } from './rules.js'
import { Tests } from './tests.js'

/** The browser finds no section by an address that holds state too. Typing and choosing raise no `popstate`. */
function useScrollToView() {
  useEffect(() => {
    const scroll = () => document.getElementById(viewNow())?.scrollIntoView()
    scroll()
    addEventListener('popstate', scroll)
    return () => removeEventListener('popstate', scroll)
  }, [])
}

export function Report({ data: { policy, generatedAt, source, findings, comparison } }: { data: ReportData }) {
  useScrollToView()
  const { nevers, tests, testProblems, problems, lints } = findings
  const crossings = policy.rules.filter(crossesTenants)
  const unexplained = crossings.filter(({ why }) => !why).length
  const servers = [...policy.parties.values()].filter(({ kind }) => kind === 'server').length
  const observed = observedParties(policy).length
  // Nothing at the top is green while the command fails, whatever the cause.
  const score = (label: string, good: number, all: number, unrun = false) => (
    <Tile
      label={label}
      tone={good < all || unrun ? 'bad' : all > 0 && problems.length === 0 ? 'good' : 'plain'}
      note={[good < all && `${all - good} failing`, unrun && 'Some could not run'].filter(Boolean).join('. ')}
    >
      {unrun ? good : `${good} of ${all}`}
    </Tile>
  )
  const links = {
    map: 'Access map',
    ...(comparison && { changes: 'Changes' }),
    crossings: 'Crossings',
    never: 'Never',
    rules: 'Rules',
    people: 'People',
    tests: 'Tests',
    'what-if': 'What if',
  }
  return (
    <Shell
      links={links}
      onePage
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
          {observed > 0 && (
            <Tile label="Observed targets" tone="warn" note="Open to their own tenant">
              {observed}
            </Tile>
          )}
          {score('Never rules proved', nevers.filter(({ breach }) => !breach).length, nevers.length)}
          {score('Tests passed', tests.filter(({ passed }) => passed).length, tests.length, testProblems.length > 0)}
          {comparison && <ChangeTiles changes={comparison.changes} />}
        </div>
        <Problems problems={problems} />
        <div id="map">
          <Guarded>
            <AccessMap policy={policy} now={generatedAt} />
          </Guarded>
        </div>
        {comparison && <Changes {...comparison} now={generatedAt} policy={policy} />}
        <Crossings rules={crossings} now={generatedAt} />
        <Nevers nevers={nevers} />
        <OtherRules policy={policy} now={generatedAt} />
        <Marks policy={policy} />
        <Totals policy={policy} />
        <Sets policy={policy} />
        <Tests tests={tests} testProblems={testProblems} />
        <Card title="Lints">
          <Table
            head={['Lint', 'Finding', 'At']}
            empty="There are no lints."
            pageSize={100}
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
