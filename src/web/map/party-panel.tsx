import { type Access, rulesBehind } from '../../analysis/access.js'
import { formatPlace } from '../../core/problem.js'
import type { Party } from '../../policy/model.js'
import { Badge, PathSteps, RuleName, usePage } from '../parts.js'
import type { Atlas } from './atlas.js'
import { roleOf } from './drawing.js'

interface ListProps {
  readonly atlas: Atlas
  readonly title: string
  readonly list: readonly Access[]
  readonly by: 'caller' | 'target'
  readonly empty: string
}

function AccessList({ atlas, title, list, by, empty }: ListProps) {
  const [page, more] = usePage(list, 20)
  return (
    <section aria-label={title}>
      <h3>
        {title} <Badge>{list.length}</Badge>
      </h3>
      {list.length === 0 && <p class="none">{empty}</p>}
      <ul class="access">
        {page.map((access) => (
          <li key={`${access.caller} ${access.target}`}>
            <div>
              <strong>{access[by]}</strong>
              {access.crossing && <Badge tone="cross">crossing</Badge>}
            </div>
            <PathSteps path={access.path} />
            {access.path.stop.name !== access.target && by === 'caller' && <small>for {access.target}</small>}
            {rulesBehind(atlas.policy, access.path, atlas.now).map((rule) => (
              <RuleName key={rule.id} rule={rule} />
            ))}
          </li>
        ))}
      </ul>
      {more}
    </section>
  )
}

interface Props {
  readonly atlas: Atlas
  readonly party: Party
  readonly outbound: readonly Access[]
  readonly inbound: readonly Access[]
  readonly onClose: () => void
}

export const PartyPanel = ({ atlas, party, outbound, inbound, onClose }: Props) => (
  <aside class="panel" aria-label="Chosen agent">
    <header>
      <div>
        <h2>
          <code>{party.name}</code>
        </h2>
        <p>
          {roleOf(party)} · {formatPlace(party.place)}
        </p>
      </div>
      <button type="button" class="quiet" aria-label="Close" onClick={onClose}>
        ✕
      </button>
    </header>
    <div class="columns">
      <AccessList atlas={atlas} title="Can reach" list={outbound} by="target" empty="It can call nothing." />
      <AccessList atlas={atlas} title="Can be reached by" list={inbound} by="caller" empty="Nobody can call it." />
    </div>
  </aside>
)
