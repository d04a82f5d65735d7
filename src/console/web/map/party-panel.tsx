import { useEffect, useRef } from 'preact/hooks'
import { type Access, rulesBehind } from '../../../analysis/access.js'
import { guardsOf, marksAlong } from '../../../analysis/guards.js'
import { describePath } from '../../../analysis/path.js'
import { entry } from '../../../core/collections.js'
import { formatPlace } from '../../../core/problem.js'
import type { Party } from '../../../policy/model.js'
import { setNames } from '../../../policy/people.js'
import { At, Badge, Empty, Notice, PathSteps, RuleName, usePage } from '../parts.js'
import type { AccessGraph, Reached } from './access-graph.js'
import type { Block } from './blocks.js'
import { roleOf } from './drawing.js'
import { LISTS } from './map-address.js'
import type { Surroundings } from './surroundings.js'
import type { Sliced } from './use-sliced.js'

interface ListProps {
  readonly accessGraph: AccessGraph
  readonly title: string
  readonly list: readonly Reached[]
  readonly by: 'caller' | 'target'
  readonly empty: string
}

function Guards({ accessGraph: { policy, now }, access }: { accessGraph: AccessGraph; access: Access }) {
  const marks = marksAlong(access)
  return (
    <>
      {marks.length > 0 && <p class="people">marks the chain {marks.join(' and ')}</p>}
      {guardsOf(policy, access, now).map((guard) => (
        <p key={guard.id} class="guard">
          <Badge>{guard.everyPath ? 'guard' : 'guard on this path'}</Badge> <RuleName rule={guard} />{' '}
          <small>{guard.text}</small>
        </p>
      ))}
    </>
  )
}

function AccessList({ accessGraph, title, list, by, empty }: ListProps) {
  const groups = new Map<string, Map<string, Reached>>()
  for (const access of list) entry(groups, access[by], () => new Map()).set(describePath(access.path), access)
  const [page, more] = usePage([...groups], 20, title)
  return (
    <section aria-label={title}>
      <h3>
        {title} <Badge>{groups.size}</Badge>
      </h3>
      {list.length === 0 && <p class="none">{empty}</p>}
      <ul class="access">
        {page.map(([name, routes]) => (
          <li key={name}>
            <header>
              <strong>{name}</strong>
              {[...routes.values()].every(({ midChain }) => midChain) && <Badge>mid-chain</Badge>}
              {[...routes.values()].some(({ crossing }) => crossing) && <Badge tone="cross">crossing</Badge>}
            </header>
            {[...routes].map(([route, access]) => (
              <div key={route} class="route">
                <PathSteps path={access.path} />
                {rulesBehind(accessGraph.policy, access.path, accessGraph.now).map((rule) => (
                  <RuleName key={rule.id} rule={rule} />
                ))}
                <Guards accessGraph={accessGraph} access={access} />
              </div>
            ))}
          </li>
        ))}
      </ul>
      {more}
    </section>
  )
}

const AccessLists = ({ accessGraph, outbound, inbound }: Surroundings & { accessGraph: AccessGraph }) => (
  <div class="columns">
    <AccessList
      accessGraph={accessGraph}
      title={LISTS.outbound}
      list={outbound.real}
      by="target"
      empty="It can call nothing in any chain."
    />
    {inbound ? (
      <AccessList
        accessGraph={accessGraph}
        title={LISTS.inbound}
        list={inbound}
        by="caller"
        empty="Nobody can reach it."
      />
    ) : (
      <Empty title="Finding who can reach it…" />
    )}
    {outbound.atBest.length > 0 && (
      <AccessList accessGraph={accessGraph} title={LISTS.atBest} list={outbound.atBest} by="target" empty="" />
    )}
  </div>
)

const Denials = ({ block }: { block: Block | undefined }) => (
  <>
    {block?.rules.map((rule) => (
      <Notice key={rule.id} tone="warn">
        <RuleName rule={rule} /> refuses calls from {rule.from.join(', ')} to {rule.to.join(', ')}
        {rule.people.length > 0 && ` for people in ${setNames(rule.people)}`}. {rule.why && <q>{rule.why}</q>}
      </Notice>
    ))}
  </>
)

/** The keys that loosen what is enforced. */
function Loosenings({ party }: { party: Party }) {
  const outliving = [...party.skills.values()].filter(({ outlivesTask }) => outlivesTask).map(({ id }) => id)
  return (
    <>
      {party.observed && (
        <Notice tone="warn">
          <code>unsafeObserve</code>: any chain within {party.tenant} may call it without a rule
          {party.kind === 'server' && ', its unlisted tools included'}.
        </Notice>
      )}
      {outliving.length > 0 && (
        <Notice tone="plain">
          <code>outlivesTask</code>: {outliving.join(', ')} may go on calling after the task has finished.
        </Notice>
      )}
      {party.sharedSessions && (
        <Notice tone="plain">
          <code>sharedSessions</code>: a caller may use one session for several first callers and tenants.
        </Notice>
      )}
    </>
  )
}

interface Props {
  readonly accessGraph: AccessGraph
  readonly party: Party
  readonly search: Sliced<Surroundings>
  /** The map above has its final size, and the page may scroll to the panel. */
  readonly reveal: boolean
  readonly onClose: () => void
}

export function PartyPanel({ accessGraph, party, search, reveal, onClose }: Props) {
  const header = useRef<HTMLElement>(null)
  const revealed = useRef(false)
  // Once only, so that a reloaded policy does not move the page.
  useEffect(() => {
    if (!reveal || revealed.current) return
    revealed.current = true
    header.current?.scrollIntoView({ block: 'nearest' })
  }, [reveal])
  return (
    <aside class="panel" aria-label="Chosen agent" aria-busy={search.busy}>
      <header ref={header}>
        <div>
          <h2>
            <code>{party.name}</code>
          </h2>
          <p>
            {roleOf(party)} · <At place={formatPlace(party.place)} />
          </p>
        </div>
        <button type="button" class="quiet" aria-label="Close" onClick={onClose}>
          ✕
        </button>
      </header>
      <Denials block={accessGraph.blocks.get(party)} />
      <Loosenings party={party} />
      {search.error === undefined && search.value ? (
        <AccessLists accessGraph={accessGraph} {...search.value} />
      ) : search.error !== undefined ? (
        <Notice tone="bad">Its chains cannot be searched: {search.error}</Notice>
      ) : (
        <Empty title="Following its chains…" />
      )}
    </aside>
  )
}
