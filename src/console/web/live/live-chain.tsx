import { chainIdOf, recordsOfChain } from '../../../analysis/chain-tree.js'
import { chainView, revokeCommand } from '../../../analysis/chain-view.js'
import type { AuditRecord } from '../../../audit/audit-record.js'
import { isChainId } from '../../../core/chain-id.js'
import type { Decisions } from '../../api.js'
import { linkTo, useParam } from '../address.js'
import { ChainDetails, Revoke } from '../chain/chain-details.js'
import { Empty, formatCount, Notice } from '../parts.js'
import { findDecision, idIn } from './search.js'

const linkToDecision = (id: string) => linkTo('decisions', { id })

function NoChain({ record: { id, decision, reason, facts } }: { record: AuditRecord }) {
  const title =
    decision === 'allow' || (facts && facts.chain.ticket !== 'none')
      ? 'That decision belongs to no chain'
      : `That call was refused as ${reason}, so it started no chain`
  return (
    <Empty title={title}>
      <a href={linkToDecision(id)}>Open the decision</a>
    </Empty>
  )
}

/** `#chain?id=ID`, from what this replica remembers. */
export function LiveChain({ records, capacity }: Pick<Decisions, 'records' | 'capacity'>) {
  const [typed, setTyped] = useParam('id', 'edit')
  // A caller is told its decision's id, and not its chain's.
  const decided = findDecision(typed, records)
  const id = (decided && chainIdOf(decided, records)) ?? idIn(typed)
  const own = recordsOfChain(id, records)
  const view = chainView(
    id,
    own,
    own.flatMap(({ outcome }) => outcome ?? []),
  )
  return (
    <>
      <div class="toolbar chain-finder">
        <input
          type="search"
          aria-label="Chain id"
          placeholder="The id of a chain, or of one of its decisions"
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
      </div>
      {id !== '' && (view || !decided) && (
        <Notice tone="plain">
          This may be only part of the chain. A replica remembers just its own latest {formatCount(capacity)} decisions,
          and none from before it started. For the whole chain, give every gateway's logs to{' '}
          <code>hopward audit chain {isChainId(id) ? id : 'ID'} FILES…</code>
        </Notice>
      )}
      {view ? (
        <ChainDetails view={view} linkOf={linkToDecision} />
      ) : decided ? (
        <NoChain record={decided} />
      ) : id === '' ? (
        <Empty title="No chain is chosen">Paste an id above, or follow the link in a decision.</Empty>
      ) : !isChainId(id) ? (
        <Empty title="This replica remembers no decision with that id">A chain is found only by its whole id.</Empty>
      ) : (
        <div class="stack chain">
          <Empty title="This replica remembers no call of that chain" />
          <Revoke command={revokeCommand(id)} />
        </div>
      )}
    </>
  )
}
