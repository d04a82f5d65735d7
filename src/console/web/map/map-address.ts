import { useMemo } from 'preact/hooks'
import type { Party, Policy } from '../../../policy/model.js'
import { go, linkWith, listParam, useAddress } from '../address.js'
import type { Zoom } from './canvas.js'

/** The lists of a chosen agent. */
export const LISTS = { outbound: 'Can reach', inbound: 'Can be reached by', atBest: 'Permitted, but in no chain' }
const SHORT_LISTS = Object.fromEntries(Object.values(LISTS).map((title) => [listParam(title), undefined]))

const SCALES = { min: 0.01, max: 3 }

function zoomIn(text: string | null): Zoom {
  const scale = Number(text)
  return text === 'fit' ? text : scale > 0 ? Math.min(SCALES.max, Math.max(SCALES.min, scale)) : 'readable'
}

function setZoom(zoom: 'fit' | number): void {
  const text = zoom === 'fit' ? zoom : String(zoomIn(zoom.toPrecision(3)))
  go(linkWith('map', { zoom: text }), 'replace')
}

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
      ...SHORT_LISTS,
      // The drawing of a small map stays as it is when only the choice changes.
      ...((large || query || next.query || next.collapsed) && { zoom: undefined }),
      agent: next.chosen?.name,
      search: next.query,
      [key]: policy.tenants.filter((tenant) => folded.has(tenant) !== large),
    })
    go(link, next.query === undefined ? 'push' : 'edit')
  }
  const zoom = zoomIn(params.get('zoom'))
  return { name, chosen, query, collapsed, zoom, inView: view === 'map' || view === '', show, setZoom }
}
