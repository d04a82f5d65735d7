import { useMemo } from 'preact/hooks'
import type { Party, Policy } from '../../../policy/model.js'
import { go, linkWith, useAddress } from '../address.js'

export interface Change {
  readonly chosen?: Party | undefined
  readonly query?: string
  readonly collapsed?: readonly string[]
}

/** What the map shows. The address lists the tenants that are not as they start: collapsed if `large`, else open. */
export function useMapAddress(policy: Policy, large: boolean) {
  const { view, params } = useAddress()
  const name = params.get('agent') ?? ''
  const chosen = policy.parties.get(name)
  const query = chosen ? '' : (params.get('search') ?? '')
  const key = large ? 'open' : 'closed'
  const listed = params.getAll(key)
  // The chosen agent's tenant is open, and stays so once the choice is dropped.
  const collapsed = useMemo(
    () => new Set(policy.tenants.filter((tenant) => tenant !== chosen?.tenant && listed.includes(tenant) !== large)),
    [policy, listed.join(), (large || listed.length > 0) && chosen?.tenant],
  )
  /** Drops the choice and the search unless they are given. */
  const show = (next: Change) => {
    const folded = new Set(next.collapsed ?? collapsed)
    const link = linkWith('map', {
      agent: next.chosen?.name,
      search: next.query,
      [key]: policy.tenants.filter((tenant) => folded.has(tenant) !== large),
    })
    go(link, query && next.query !== undefined ? 'replace' : 'push')
  }
  return { name, chosen, query, collapsed, inView: view === 'map' || view === '', show }
}
