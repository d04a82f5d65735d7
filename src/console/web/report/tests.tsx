import { formatPlace } from '../../../core/problem.js'
import type { ReportData } from '../../api.js'
import { Badge, Card, Steps, Table, Terms } from '../parts.js'

const pairs = (inputs: object = {}) =>
  Object.entries(inputs)
    .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
    .join(', ')

export const Tests = ({ tests }: Pick<ReportData['findings'], 'tests'>) => (
  <Card id="tests" title="Tests">
    <Table
      head={['Result', 'Call', 'Expected', 'Got', 'At']}
      empty="The policy has no tests."
      rows={tests
        .toSorted((a, b) => Number(a.passed) - Number(b.passed))
        .map(({ test, outcome, passed }) => [
          <Badge key="result" tone={passed ? 'good' : 'bad'}>
            {passed ? 'Passed' : 'Failed'}
          </Badge>,
          <div key="call">
            {test.name && <p>{test.name}</p>}
            <Steps names={test.path} />
            <Terms
              terms={{
                Scopes: test.scopes.join(' '),
                Inputs: pairs(test.inputs),
                Webhook: test.webhook,
                Ended: test.ended,
              }}
            />
          </div>,
          test.expect,
          outcome,
          <small key="at">{formatPlace(test.place)}</small>,
        ])}
    />
  </Card>
)
