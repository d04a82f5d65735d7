import { useEffect, useMemo, useRef, useState } from 'preact/hooks'
import { errorMessage, plural, quote } from '../../../core/text.js'
import type { Policy } from '../../../policy/model.js'
import { Empty, Notice, PartialView } from '../parts.js'
import { AccessGraph } from './access-graph.js'
import { Canvas } from './canvas.js'
import { type Drawing, draw, SMALL_MAP } from './drawing.js'
import { type Layout, layOut } from './layout.js'
import { Legend } from './legend.js'
import { useMapAddress } from './map-address.js'
import { PartyPanel } from './party-panel.js'
import { surroundingsOf } from './surroundings.js'
import { useSliced } from './use-sliced.js'

const CHOSEN = '[aria-pressed=true]'

interface Props {
  readonly policy: Policy
  readonly now: number
  readonly used?: ReadonlyMap<string, number>
}

function useLayout(drawing: Drawing) {
  const [state, setState] = useState<{ of?: Drawing; layout?: Layout; error?: string }>({})
  useEffect(() => {
    let wanted = true
    layOut(drawing).then(
      (layout) => wanted && setState({ of: drawing, layout }),
      (error) => wanted && setState({ of: drawing, error: errorMessage(error) }),
    )
    return () => {
      wanted = false
    }
  }, [drawing])
  return state
}

function summary({ calls }: AccessGraph): string {
  const crossing = calls.filter(({ from, to }) => from.tenant !== to.tenant).length
  const idle = calls.filter((call) => call.idle).length
  const pairs = `${plural(calls.length, 'permitted caller–target pair')}, ${crossing} across tenants`
  return idle > 0 ? `${pairs}, ${idle} in no chain` : pairs
}

export function AccessMap({ policy, now, used }: Props) {
  // Time matters to the map only when a rule runs out.
  const expired = policy.rules.filter(({ until }) => until <= now).length
  const steps = useMemo(() => AccessGraph.of(policy, now), [policy, expired])
  const { value, error } = useSliced(steps, policy.parties.size <= SMALL_MAP)
  // A reloaded policy's map takes the place of the old one once it is ready.
  const last = useRef(value)
  last.current = error === undefined ? (value ?? last.current) : undefined
  if (last.current) return <MapOf accessGraph={last.current} used={used} />
  return (
    <div class="card canvas" aria-busy={error === undefined}>
      <Empty title={error === undefined ? 'Drawing the map…' : 'The map cannot be drawn'}>{error}</Empty>
    </div>
  )
}

function MapOf({ accessGraph, used }: { accessGraph: AccessGraph; used: Props['used'] }) {
  const { policy } = accessGraph
  const large = accessGraph.parties.length > SMALL_MAP
  const { name, chosen, query, collapsed, zoom, inView, show, setZoom } = useMapAddress(policy, large)
  const frame = useRef<HTMLDivElement>(null)

  const steps = useMemo(() => chosen && surroundingsOf(accessGraph, chosen), [accessGraph, chosen])
  const search = useSliced(steps, !large)
  const matches = useMemo(() => {
    const wanted = query.trim().toLowerCase()
    const fits = ({ name }: { name: string }) => name.toLowerCase().includes(wanted)
    return wanted
      ? accessGraph.parties.filter((party) => fits(party) || [...party.skills.values()].some(fits))
      : undefined
  }, [accessGraph, query])
  const around = large ? chosen : undefined
  const drawing = useMemo(
    () => draw(accessGraph, { collapsed, matches, around }),
    [accessGraph, collapsed, matches, around],
  )
  const { of, layout, error } = useLayout(drawing)
  useEffect(() => {
    const canvas = frame.current
    const box = canvas?.querySelector(`${CHOSEN}, :focus`)?.getBoundingClientRect()
    if (!canvas || !box) return
    const { x, y, width, height } = canvas.getBoundingClientRect()
    canvas.scrollBy(box.x - x - (width - box.width) / 2, box.y - y - (height - box.height) / 2)
  }, [layout, zoom])

  const close = () => {
    frame.current?.querySelector<SVGElement>(CHOSEN)?.focus()
    show({})
  }
  const fold = (tenants: readonly string[]) => show({ collapsed: tenants })
  const toggle = (tenant: string) =>
    fold(
      layout?.regions.some((region) => region.tenant === tenant)
        ? [...collapsed, tenant]
        : [...collapsed].filter((one) => one !== tenant),
    )
  const zoomBy = (factor: number) => {
    const scale = frame.current?.querySelector('svg')?.getScreenCTM()?.a ?? 1
    setZoom(Math.max(Math.min(0.1, scale), scale * factor))
  }
  const hint = around
    ? `Only the direct ${drawing.packed ? 'neighbours' : 'calls'} of ${around.name} are drawn.`
    : drawing.packed
      ? 'Too many calls to draw. Choose an agent to see its own.'
      : matches
        ? `${matches.length} of ${accessGraph.parties.length} match.`
        : summary(accessGraph)
  // Said above the map and in the panel's place, since only one of them may be on the screen.
  const unknown = name !== '' && !chosen && `This policy has no agent or server ${quote(name)}`
  const folded = drawing.boxes.filter(({ party }) => !party).length
  const omissions = [
    matches &&
      `The search for “${query.trim()}” leaves ${matches.length} of ${accessGraph.parties.length} agents and servers.`,
    around ? hint : chosen && `${chosen.name} is chosen, and what has nothing to do with it is faded.`,
    folded > 0 &&
      `Collapsed tenants (${folded} of ${policy.tenants.length}) hide their agents and the calls between those.`,
    drawing.packed && 'Only calls between tenants are drawn.',
    of !== drawing && 'The map was still being drawn.',
  ]

  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: Escape is heard from the controls inside
    <div class="card access-graph" onKeyDown={({ key }) => key === 'Escape' && close()}>
      <div class="toolbar">
        <form
          onSubmit={(event) => {
            event.preventDefault()
            const found = policy.parties.get(query.trim()) ?? matches?.[0]
            if (found) show({ chosen: found })
          }}
        >
          <input
            type="search"
            aria-label="Search the map"
            placeholder="Search agents, skills and tools"
            value={query}
            onInput={({ currentTarget }) => show({ query: currentTarget.value })}
          />
        </form>
        <span class="hint" role="status">
          {hint}
        </span>
        <button type="button" onClick={() => fold(collapsed.size > 0 ? [] : policy.tenants)}>
          {collapsed.size > 0 ? 'Expand' : 'Collapse'} {plural(policy.tenants.length, 'tenant')}
        </button>
        <div class="joined">
          <button type="button" aria-label="Zoom out" onClick={() => zoomBy(0.75)}>
            −
          </button>
          <button type="button" onClick={() => setZoom('fit')}>
            Fit
          </button>
          <button type="button" aria-label="Zoom in" onClick={() => zoomBy(1.33)}>
            +
          </button>
        </div>
      </div>
      {unknown && <Notice tone="warn">{unknown}.</Notice>}
      <PartialView reasons={omissions} />
      <div class="canvas" ref={frame} aria-busy={of !== drawing}>
        {error ? (
          <Empty title="The map cannot be drawn">{error}</Empty>
        ) : drawing.boxes.length === 0 ? (
          <Empty title={matches ? 'Nothing matches' : 'No agents yet'}>
            {matches
              ? 'Try part of the name of a tenant, agent, skill or tool.'
              : 'Agents appear here once the policy names them.'}
          </Empty>
        ) : layout ? (
          <Canvas
            layout={layout}
            zoom={zoom}
            chosen={chosen}
            related={search.value?.related}
            used={used}
            onToggle={toggle}
            onChoose={(party) => show(party === chosen ? {} : { chosen: party })}
          />
        ) : (
          <Empty title="Drawing the map…" />
        )}
      </div>
      <Legend live={used !== undefined} />
      {chosen ? (
        <PartyPanel
          key={name}
          accessGraph={accessGraph}
          party={chosen}
          search={search}
          reveal={inView && of === drawing}
          onClose={close}
        />
      ) : (
        drawing.boxes.length > 0 && (
          <Empty title={unknown || 'Choose an agent'}>
            {unknown ? 'Choose one on the map to see' : 'See'} all that it can reach and all that can reach it, through
            chains, with the rule behind each.
          </Empty>
        )
      )}
    </div>
  )
}
