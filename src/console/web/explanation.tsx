import { useMemo } from 'preact/hooks'
import type { Explanation } from '../../analysis/explain.js'
import { newBreaches } from '../../analysis/new-breaches.js'
import type { Policy } from '../../policy/model.js'
import { At, Badge, Notice } from './parts.js'

const MARKS = { passed: '✓', observed: '!', failed: '✗', 'not reached': '·' }

interface Props {
  readonly policy: Policy
  readonly now: number
  readonly explanation: Explanation
}

function Breaches({ policy, now, explanation: { changes, proposed } }: Props) {
  // This searches the whole policy, so it waits for the changes to differ, and not for each key or tick.
  const expired = policy.rules.filter(({ until }) => until <= now).length
  const breaches = useMemo(() => newBreaches(policy, proposed, now), [policy, expired, changes.join('\n')])
  return breaches.map(({ rule, message, why }) => (
    <Notice key={rule} tone="bad">
      {message} {why && <q>{why}</q>}
    </Notice>
  ))
}

export const Explained = ({
  policy,
  now,
  explanation,
  explanation: { checks, observed, cause, rules, people, changes },
}: Props) => (
  <>
    {observed && (
      <Notice tone="warn">
        It passes only because of <code>unsafeObserve</code>: {observed.join('; ')}.
      </Notice>
    )}
    {checks.some(({ result }) => result === 'failed') && <p class="cause">{cause}</p>}
    {rules.length > 0 && <h3>Decided by</h3>}
    {rules.map(({ id, at, why }) => (
      <p key={id} class="rule">
        <code>{id}</code> <At place={at} />
        {why && <q>{why}</q>}
      </p>
    ))}
    {changes.length > 0 && (
      <>
        <h3>The smallest change that would allow it</h3>
        <ol class="changes">
          {changes.map((change) => (
            <li key={change}>{change}</li>
          ))}
        </ol>
        <Breaches policy={policy} now={now} explanation={explanation} />
      </>
    )}
    {people.length > 0 && (
      <>
        <h3>Is the chain's person in these sets?</h3>
        <ul class="memberships" aria-label="Sets of people">
          {people.map(({ set, holds, why, rules }) => (
            <li key={set}>
              <code>{set}</code> <Badge tone={holds === 'unknown' ? 'warn' : 'plain'}>{holds}</Badge> because {why}{' '}
              <small>{rules.join(', ')}</small>
            </li>
          ))}
        </ul>
      </>
    )}
    <h3>Checks, in order</h3>
    <ol class="checks">
      {checks.map(({ check, result }) => (
        <li key={check} data-result={result}>
          <span role="img" aria-label={result}>
            {MARKS[result]}
          </span>
          {check}
        </li>
      ))}
    </ol>
  </>
)
