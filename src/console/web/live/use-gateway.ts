import { parse } from 'devalue'
import { useEffect, useState } from 'preact/hooks'
import { errorMessage } from '../../../core/text.js'
import type { Policy } from '../../../policy/model.js'
import type { Decisions, PolicyData, Status } from '../../api.js'

const POLL_INTERVAL = 1000
/** An answer that takes longer leaves the page out of date, though it may yet come. */
const LATE_AFTER = 3000
const TIME_LIMIT = 15_000

export interface Snapshot {
  readonly policy: Policy
  readonly status: Status
  readonly seenAt: number
  /** Oldest first. */
  readonly records: Decisions['records']
  readonly feed: Omit<Decisions, 'records'>
}

export interface GatewayState {
  readonly snapshot?: Snapshot | undefined
  readonly error?: string | undefined
  readonly isLate?: boolean | undefined
}

class Rejected extends Error {}

/** A browser's own words for this, such as "Failed to fetch", tell a reader nothing. */
function noAnswer(): never {
  throw new Error('it does not answer')
}

async function poll(token: string, last: Snapshot | undefined): Promise<Snapshot> {
  const get = async (path: string) => {
    const response = await fetch(`api/${path}`, {
      headers: { authorization: `Bearer ${token}` },
      signal: AbortSignal.timeout(TIME_LIMIT),
    }).catch(noAnswer)
    if (response.status === 401) throw new Rejected()
    if (!response.ok) throw new Error(`it answered with status ${response.status}`)
    return response.text().catch(noAnswer)
  }
  const status: Status = JSON.parse(await get('status'))
  const same = last?.status.startedAt === status.startedAt ? last : undefined
  const { records, ...feed }: Decisions = JSON.parse(
    await get(same ? `decisions?after=${encodeURIComponent(same.feed.cursor)}` : 'decisions'),
  )
  const policy = same?.feed.revision === feed.revision ? same.policy : (parse(await get('policy')) as PolicyData).policy
  // A record that comes again keeps its place.
  const byId = new Map([...(same?.records ?? []), ...records].map((record) => [record.id, record]))
  return { policy, status, seenAt: Date.now(), feed, records: [...byId.values()].slice(-feed.capacity) }
}

/** What the gateway last said, asked for only while the tab is visible. */
export function useGateway(token: string, onRejected: () => void) {
  const [state, setState] = useState<GatewayState>({})
  useEffect(() => {
    let snapshot: Snapshot | undefined
    let stopped = false
    const tick = async () => {
      if (stopped) return
      const late = setTimeout(() => setState((before) => ({ ...before, isLate: true })), LATE_AFTER)
      try {
        if (!document.hidden || !snapshot) {
          snapshot = await poll(token, snapshot)
          setState({ snapshot })
        }
      } catch (error) {
        if (error instanceof Rejected) return stopped || onRejected()
        setState({ snapshot, error: errorMessage(error) })
      } finally {
        clearTimeout(late)
      }
      setTimeout(tick, POLL_INTERVAL)
    }
    tick()
    return () => {
      stopped = true
    }
  }, [token])
  return state
}
