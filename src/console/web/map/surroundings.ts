import { useEffect, useMemo, useState } from 'preact/hooks'
import { partsOf } from '../../../analysis/path.js'
import { errorMessage } from '../../../core/text.js'
import type { Party } from '../../../policy/model.js'
import type { AccessGraph, Reached } from './access-graph.js'
import { callKey } from './canvas.js'
import { SMALL_MAP } from './drawing.js'

const SLICE_MS = 30

export interface Surroundings {
  readonly outbound: ReturnType<AccessGraph['outbound']>
  readonly inbound: readonly Reached[]
  /** The names of the parties on those paths, and the `callKey` of each call. */
  readonly related: ReadonlySet<string>
}

export interface Search {
  readonly found?: Surroundings | undefined
  readonly error?: string
}

function* surroundingsOf(accessGraph: AccessGraph, party: Party): Generator<void, Surroundings> {
  const outbound = accessGraph.outbound(party)
  const inbound = yield* accessGraph.inbound(party)
  const related = new Set([party.name])
  for (const { node, before } of [...outbound.real, ...inbound].flatMap(({ path }) => partsOf(path))) {
    related.add(node.party.name)
    if (before) related.add(callKey(before.node.party.name, node.party.name))
  }
  for (const { from, to } of accessGraph.calls)
    if (from === party || to === party) related.add(callKey(from.name, to.name))
  return { outbound, inbound, related }
}

/** Undefined if the time ran out first. */
function advance(steps: Generator<void, Surroundings>, milliseconds: number): Search | undefined {
  const end = performance.now() + milliseconds
  try {
    do {
      const { done, value } = steps.next()
      if (done) return { found: value }
    } while (performance.now() < end)
  } catch (error) {
    return { error: errorMessage(error) }
  }
  return undefined
}

/** A large policy is searched a slice at a time, so that the page still answers. Undefined until that is done. */
export function useSurroundings(accessGraph: AccessGraph, party: Party | undefined): Search | undefined {
  const steps = useMemo(() => party && surroundingsOf(accessGraph, party), [accessGraph, party])
  const small = accessGraph.parties.length <= SMALL_MAP
  const atOnce = useMemo(() => (steps && small ? advance(steps, Number.POSITIVE_INFINITY) : undefined), [steps])
  const [sliced, setSliced] = useState<Search & { of: typeof steps }>()
  useEffect(() => {
    if (!steps || small) return undefined
    const slice = () => {
      const search = advance(steps, SLICE_MS)
      if (search) setSliced({ ...search, of: steps })
      else timer = setTimeout(slice)
    }
    let timer = setTimeout(slice)
    return () => clearTimeout(timer)
  }, [steps])
  return sliced && sliced.of === steps ? sliced : atOnce
}
