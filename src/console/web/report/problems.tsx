import { formatPlace, type Problem } from '../../../core/problem.js'
import { plural } from '../../../core/text.js'
import { Card, Notice, Table } from '../parts.js'

export const Finding = ({ problem: { message, fix } }: { problem: Problem }) => (
  <div>
    <p>{message}</p>
    {fix && <small>{fix}</small>}
  </div>
)

export const Problems = ({ problems }: { problems: readonly Problem[] }) =>
  problems.length > 0 ? (
    <Card title="Problems">
      <Notice tone="bad">
        <strong>This policy fails its checks</strong>, with {plural(problems.length, 'problem')}.
      </Notice>
      <Table
        head={['Problem', 'At']}
        empty=""
        pageSize={20}
        rows={problems.map((problem) => [
          <Finding key="problem" problem={problem} />,
          <small key="at">{formatPlace(problem)}</small>,
        ])}
      />
    </Card>
  ) : null
