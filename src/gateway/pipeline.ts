import { Refusal, unavailable } from '../core/refusal.js'
import { errorMessage } from '../core/text.js'
import { nextBatch } from '../core/turns.js'
import type { Wire } from '../protocols/http/wire.js'
import { StoreError } from '../store/store.js'
import { AuditTrail } from './audit-trail.js'
import { authenticate, reauthenticate } from './caller.js'
import { serveDirectory } from './directory.js'
import { forward } from './forward.js'
import { type Permitted, type Progress, type Received, Refused } from './request.js'
import { refuse } from './respond.js'
import { route } from './route.js'
import type { Services } from './services.js'

import { gather, judge, receive, STALE } from './stages.js'

/** Takes one request from its first byte to its answer. Whatever goes wrong ends in an audited refusal. */
export async function handle(services: Services, wire: Wire): Promise<void> {
  await nextBatch()
  const trail = new AuditTrail(services)
  const outcome = await pipeline(services, wire, trail)
  if (outcome instanceof Refused) await refuse(services, trail, outcome)
  trail.measure()
}

async function pipeline(services: Services, wire: Wire, trail: AuditTrail): Promise<Refused | undefined> {
  const run = stageRunner(services, trail)
  const routed = route(services.snapshot.current, wire)

  const identified = await run(authenticate, routed)
  if (identified instanceof Refused) return identified
  if (routed.protocol.isDirectory) return run((_, request) => serveDirectory(services, request, trail), identified)
  const received = await run(receive, identified)
  if (received instanceof Refused) return received
  const permitted = await admit(run, received)
  if (permitted instanceof Refused) return permitted
  const trace = await trail.allow(permitted)
  if (trace instanceof Refusal) return new Refused(permitted, trace)
  return run((_, request) => forward(services, request, trail, trace), permitted)
}

/** Gathers and judges, and does so again if a wait for the agent's card has made the answer stale. */
async function admit(run: ReturnType<typeof stageRunner>, received: Received): Promise<Permitted | Refused> {
  const gathered = await run(gather, received)
  if (gathered instanceof Refused) return gathered
  const permitted = await run(judge, gathered)
  if (!(permitted instanceof Refused) || permitted.refusal !== STALE) return permitted
  const renewed = await run(({ snapshot }, request) => reauthenticate(request, snapshot.current), received)
  return renewed instanceof Refused ? renewed : admit(run, renewed)
}

/** Pairs a stage's refusal with the request that it was given. An exception means a broken dependency or a bug. */
function stageRunner(services: Services, { id }: AuditTrail) {
  return <In extends Progress, Out>(stage: (services: Services, request: In) => Promise<Out | Refusal>, request: In) =>
    stage(services, request).then(
      (outcome) => (outcome instanceof Refusal ? new Refused(request, outcome) : outcome),
      (cause: unknown) => {
        // The store logs its own outage, once.
        if (!(cause instanceof StoreError))
          services.log('error', 'a call could not be completed', { decision: id, error: errorMessage(cause) })
        return new Refused(request, unavailable(cause))
      },
    )
}
