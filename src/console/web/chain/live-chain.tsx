import { chainIdOf, recordsOfChain } from '../../../analysis/chain-tree.js'
import { chainView, revokeCommand } from '../../../analysis/chain-view.js'
import { isChainId } from '../../../core/chain-id.js'
import type { Decisions } from '../../api.js'
import { linkTo, useParam } from '../address.js'
import { Empty, formatCount, Notice } from '../parts.js'
import { ChainDetails, Revoke } from './chain-details.js'

/** `#chain?id=ID`, from what this replica remembers. */
export function LiveChain({ records, capacity }: Pick<Decisions, 'records' | 'capacity'>) {
  const [typed, setTyped] = useParam('id', 'replace')
  const wanted = typed.trim().toLowerCase()
  // A caller is told its decision's id, and not its chain's.
  const decided = records.find((record) => record.id === wanted)
  const id = (decided && chainIdOf(decided, records)) ?? wanted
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
      {id !== '' && (
        <Notice tone="plain">
          This may be only part of the chain. A replica remembers just its own latest {formatCount(capacity)} decisions,
          and none from before it started. For the whole chain, give every gateway's logs to{' '}
          <code>hopward audit chain {isChainId(id) ? id : 'ID'} FILES…</code>
        </Notice>
      )}
      {view ? (
        <ChainDetails view={view} linkOf={(decision) => linkTo('decisions', { id: decision })} />
      ) : id === '' ? (
        <Empty title="No chain is chosen">Paste an id above, or follow the link in a decision.</Empty>
      ) : (
        <div class="stack chain">
          <Empty title="This replica remembers no call of that chain" />
          {isChainId(id) && <Revoke command={revokeCommand(id)} />}
        </div>
      )}
    </>
  )
}
