import type { Explanation } from '../../analysis/explain.js'
import { At } from './parts.js'

const MARKS = { passed: '✓', failed: '✗', 'not reached': '·' }

export const Explained = ({ explanation: { checks, cause, rules, changes } }: { explanation: Explanation }) => (
  <>
    {rules.length > 0 && <h3>Decided by</h3>}
    {rules.map(({ id, at, why }) => (
      <p key={id} class="rule">
        <code>{id}</code> <At place={at} />
        {why && <q>{why}</q>}
      </p>
    ))}
    <h3>Checks, in order</h3>
    <ol class="checks">
      {checks.map(({ check, result }) => (
        <li key={check} data-result={result}>
          <span role="img" aria-label={result}>
            {MARKS[result]}
          </span>
          <div>
            {check}
            {result === 'failed' && <p>{cause}</p>}
          </div>
        </li>
      ))}
    </ol>
    {changes.length > 0 && (
      <>
        <h3>The smallest change that would allow it</h3>
        <ol class="changes">
          {changes.map((change) => (
            <li key={change}>{change}</li>
          ))}
        </ol>
      </>
    )}
  </>
)
