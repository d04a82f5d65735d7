// A trickle of the tour's calls, so that the console has something to show.
import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Deployment } from './deployment.js'
import { STEPS, traceparentOf } from './tour.js'

const PAUSE_MS = 2500
/** Starts the trace id of each such call, so that the terminal can leave them out. */
const MARK = 'de30de30'

export const isBackground = ({ traceId }: { traceId: string }) => traceId.startsWith(MARK)

export async function keepTrafficFlowing(deployment: Deployment, stop: AbortSignal): Promise<void> {
  const sends = STEPS.flatMap(({ calls }) => calls).flatMap(({ does, ...call }) =>
    does.kind === 'send' && !does.approvers ? { ...call, ...does } : [],
  )
  while (!stop.aborted) {
    for (const { target, input, ...who } of sends) {
      await sleep(PAUSE_MS, undefined, { signal: stop }).catch(() => {})
      if (stop.aborted) return
      const traceparent = traceparentOf(MARK + randomBytes(12).toString('hex'))
      // Refusals are half the point, and an edited policy may bring more.
      await deployment
        .callerFor(who, traceparent)
        .then((caller) => caller.send(target, input, { traceparent }))
        .catch(() => {})
    }
  }
}
