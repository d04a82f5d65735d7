import { useLayoutEffect, useMemo } from 'preact/hooks'
import { plural } from '../../../core/text.js'
import type { Party } from '../../../policy/model.js'
import type { Call } from './access-graph.js'
import type { Layout } from './layout.js'
import { tabOrder } from './tab-order.js'

const MIN_READABLE = 0.7

/** A scale. `fit` shows the whole map, and `readable` as much of it as leaves the names large enough to read. */
export type Zoom = number | 'fit' | 'readable'

export const callKey = (caller: string, target: string) => `${caller} ${target}`
const keyOf = ({ from, to }: Call) => callKey(from.name, to.name)

interface Props {
  readonly layout: Layout
  readonly zoom: Zoom
  readonly chosen: Party | undefined
  /** The parties and calls that have to do with the chosen one. */
  readonly related: ReadonlySet<string> | undefined
  /** Calls made, by `callKey`. Absent in a report. */
  readonly used: ReadonlyMap<string, number> | undefined
  readonly onChoose: (party: Party) => void
  readonly onToggle: (tenant: string) => void
}

const ARROWS: Record<string, readonly [number, number]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
}

/** Moves the focus to the nearest button in the direction of an arrow key. */
function moveFocus(from: SVGElement, [dx, dy]: readonly [number, number]) {
  const origin = from.getBoundingClientRect()
  const ahead = [...(from.ownerSVGElement?.querySelectorAll<SVGElement>('.box') ?? [])].flatMap((box) => {
    const { x, y } = box.getBoundingClientRect()
    const along = (x - origin.x) * dx + (y - origin.y) * dy
    const across = Math.abs((x - origin.x) * dy + (y - origin.y) * dx)
    return along > origin.height / 2 ? { box, cost: along + 2 * across } : []
  })
  ahead.sort((a, b) => a.cost - b.cost)[0]?.box.focus()
}

const button = (label: string, state: { 'aria-expanded': boolean } | { 'aria-pressed': boolean }, act: () => void) => ({
  ...state,
  role: 'button' as const,
  tabindex: 0,
  'aria-label': label,
  onClick: act,
  onKeyDown(event: KeyboardEvent) {
    const arrow = ARROWS[event.key]
    if (arrow) moveFocus(event.currentTarget as SVGElement, arrow)
    else if (event.key === 'Enter' || event.key === ' ') act()
    else return
    event.preventDefault()
  },
})

export function Canvas({ layout, zoom, chosen, related, used, onChoose, onToggle }: Props) {
  const { width, height, regions, boxes, links } = layout
  const scale = typeof zoom === 'number' ? zoom : 1.15
  const order = useMemo(() => tabOrder(layout), [layout])
  // A new layout may move the focused element within the page, which drops its focus.
  const focused = document.activeElement
  useLayoutEffect(() => {
    if (focused instanceof SVGElement) focused.focus({ preventScroll: true })
  }, [layout])
  // A tenant keeps its key when it opens or closes, and so keeps the focus.
  const tenants = regions.map(({ tenant, x, y }) => (
    <g
      key={tenant}
      class="tenant"
      transform={`translate(${x + 8} ${y + 8})`}
      {...button(`Tenant ${tenant}`, { 'aria-expanded': true }, () => onToggle(tenant))}
    >
      <rect width={tenant.length * 8 + 34} height={26} rx={6} />
      <text x={8} y={18}>
        ▾ {tenant}
      </text>
    </g>
  ))
  const nodes = boxes.map(({ id, party, label, note, blocked, ...frame }) => (
    <g
      key={id}
      class={`box ${party ? (party.startsChains ? 'starter' : party.kind) : 'folded'}`}
      transform={`translate(${frame.x} ${frame.y})`}
      data-blocked={blocked}
      aria-description={note}
      data-faded={party && related && !related.has(id)}
      {...(party
        ? button(id, { 'aria-pressed': party === chosen }, () => onChoose(party))
        : button(`Tenant ${id}`, { 'aria-expanded': false }, () => onToggle(id)))}
    >
      <rect width={frame.width} height={frame.height} rx={party?.kind === 'server' ? 3 : 10} />
      {party && <rect class="mark" x={11} y={12} width={9} height={9} rx={party.kind === 'server' ? 0 : 5} />}
      <text x={party ? 27 : 16} y={frame.height / 2 - 3}>
        {party ? label : `▸ ${label}`}
      </text>
      <text class="note" x={party ? 27 : 16} y={frame.height / 2 + 13}>
        {note}
      </text>
    </g>
  ))
  const buttons = new Map([...tenants, ...nodes].map((element) => [element.key, element]))
  return (
    // biome-ignore lint/a11y/useSemanticElements: a drawing has no fieldset
    <svg
      class={zoom === scale ? 'map' : 'map fitted'}
      role="group"
      aria-label="Agents and their permitted calls"
      style={
        zoom === 'readable'
          ? { minWidth: `${width * MIN_READABLE}px`, minHeight: `${height * MIN_READABLE}px` }
          : undefined
      }
      viewBox={`0 0 ${width} ${height}`}
      width={width * scale}
      height={height * scale}
    >
      <defs>
        {['inside', 'crossing'].map((kind) => (
          <marker
            key={kind}
            id={`arrow-${kind}`}
            class={kind}
            markerUnits="userSpaceOnUse"
            markerWidth={9}
            markerHeight={9}
            refX={8}
            refY={4.5}
            orient="auto"
          >
            <path d="M0 0 9 4.5 0 9z" />
          </marker>
        ))}
      </defs>
      {regions.map(({ tenant, ...frame }) => (
        <rect key={tenant} class="region" rx={14} {...frame} />
      ))}
      {links.map(({ from, to, crossing, calls, line }) => {
        const kind = crossing ? 'crossing' : 'inside'
        const made = used && calls.reduce((sum, call) => sum + (used.get(keyOf(call)) ?? 0), 0)
        const idle = calls.every((call) => call.idle)
        const title = `${from} → ${to}${idle ? ' (in no chain)' : ''}${made === undefined ? '' : `: ${plural(made, 'call')}`}`
        const forPeople = calls.length === 1 ? (calls[0]?.forPeople ?? []) : []
        return (
          <path
            key={callKey(from, to)}
            class={`link ${kind}`}
            d={line}
            marker-end={`url(#arrow-${kind})`}
            data-idle={idle}
            data-unused={made === 0}
            data-faded={related && !calls.some((call) => related.has(keyOf(call)))}
          >
            <title>{[title, ...forPeople].join('\n')}</title>
          </path>
        )
      })}
      {order.map((name) => buttons.get(name))}
    </svg>
  )
}
