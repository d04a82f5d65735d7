import { formatPlace } from '../../../core/problem.js'
import type { ReportData } from '../../api.js'
import { Badge, Card, RuleAndWhy, Steps, Table, Terms } from '../parts.js'
import { Finding } from './problems.js'

const pairs = (inputs: object = {}) =>
  Object.entries(inputs)
    .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
    .join(', ')

export const Tests = ({ tests, testProblems }: Pick<ReportData['findings'], 'tests' | 'testProblems'>) => (
  <Card id="tests" title="Tests">
    {testProblems.length > 0 && (
      <Table
        name="mistakes"
        head={['Result', 'Mistake', 'At']}
        empty=""
        rows={testProblems.map((problem) => [
          <Badge key="result" tone="bad">
            Not run
          </Badge>,
          <Finding key="mistake" problem={problem} />,
          <small key="at">{formatPlace(problem)}</small>,
        ])}
      />
    )}
    <Table
      head={['Result', 'Call', 'Expected', 'Got', 'Decided by', 'At']}
      empty={testProblems.length > 0 ? 'No test could run.' : 'The policy has no tests.'}
      rows={tests
        .toSorted((a, b) => Number(a.passed) - Number(b.passed))
        .map(({ test, outcome, passed, rules, cause }) => [
          <Badge key="result" tone={passed ? 'good' : 'bad'}>
            {passed ? 'Passed' : 'Failed'}
          </Badge>,
          <div key="call">
            {test.name && <p>{test.name}</p>}
            <Steps names={test.path} />
            <Terms
              terms={{
                Scopes: test.scopes.join(' '),
                People: test.people?.map(({ name }) => name).join(', '),
                Inputs: pairs(test.inputs),
                Webhook: test.webhook,
                Ended: test.ended,
              }}
            />
          </div>,
          test.expect,
          outcome,
          rules.length > 0 ? rules.map((rule) => <RuleAndWhy key={rule.id} rule={rule} />) : cause,
          <small key="at">{formatPlace(test.place)}</small>,
        ])}
    />
  </Card>
)
