import type { Current } from '../../core/files/reloading.js'
import type { Log } from '../../core/log.js'
import { repeat } from '../../core/net/refresher.js'
import { mapInParallel } from '../../core/parallel.js'
import type { Snapshot } from '../snapshot.js'

const REFRESH_MS = 60_000

export interface Drift {
  /** On the card but not in the policy. */
  readonly unlisted: readonly string[]
  /** In the policy but not on the card. */
  readonly unoffered: readonly string[]
}

/** Undefined for what is not an agent, or has no card. */
export function driftOf({ policy, upstreams }: Snapshot, name: string): Drift | undefined {
  const [party, offered] = [policy.parties.get(name), upstreams.get(name)?.card.value?.skills]
  if (party?.kind !== 'agent' || !offered) return undefined
  return {
    unlisted: [...offered.keys()].filter((id) => !party.skills.has(id)),
    unoffered: [...party.skills.keys()].filter((id) => !offered.has(id)),
  }
}

/** Keeps the agents' cards fresh, and logs what is newly left out or differs from the policy. Returns how to do so at once. */
export function followCards(snapshot: Current<Snapshot>, log: Log, signal: AbortSignal): () => void {
  const reported = new Map<string, string>()
  const isNews = (key: string, finding: unknown) => {
    const before = reported.get(key)
    reported.set(key, JSON.stringify(finding))
    return before !== reported.get(key)
  }
  const refresh = async (target: string) => {
    await snapshot.current.upstreams.get(target)?.card.refresh()
    const drift = driftOf(snapshot.current, target)
    if (!drift) return
    if (isNews(`drift ${target}`, drift) && drift.unlisted.length + drift.unoffered.length > 0) {
      log('warn', "an agent's card and the policy list different skills", { target, ...drift })
    }
    const leftOut = snapshot.current.upstreams.get(target)?.card.value?.leftOut ?? []
    if (isNews(`left out ${target}`, leftOut) && leftOut.length > 0) {
      log('warn', "parts of an agent's card are not passed on", { target, leftOut })
    }
  }
  const refreshAll = () => {
    const { upstreams, policy } = snapshot.current
    const agents = [...upstreams.keys()].filter((name) => policy.parties.get(name)?.kind === 'agent')
    void mapInParallel(agents, 8, refresh)
  }
  repeat(REFRESH_MS, signal, refreshAll)
  return refreshAll
}
