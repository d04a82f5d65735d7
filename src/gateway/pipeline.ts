import { Refusal, unavailable } from '../core/refusal.js'
import { errorMessage } from '../core/text.js'
import { nextBatch } from '../core/turns.js'
import type { Wire } from '../protocols/http/wire.js'
import { StoreError } from '../store/store.js'
import { serveApprovals } from './approvals/api.js'
import { closeRequest } from './approvals/seek.js'
import { AuditTrail } from './audit-trail.js'
import { authenticate } from './caller.js'
import { serveDirectory } from './directory.js'
import { forward } from './forward.js'
import { fetcherFor } from './missing-facts.js'
import { extend, type Judged, type Permitted, type Progress, type Received, Refused } from './request.js'
import { refuse } from './respond.js'
import { route } from './route.js'
import type { Services } from './services.js'

import { gather, judge, receive, renew, STALE } from './stages.js'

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
  if (routed.protocol.isApprovals) return run((_, request) => serveApprovals(services, request, trail), routed)

  const identified = await run(authenticate, routed)
  if (identified instanceof Refused) return identified
  if (routed.protocol.isDirectory) return run((_, request) => serveDirectory(services, request, trail), identified)
  const received = await run(receive, identified)
  if (received instanceof Refused) return received
  const permitted = await admit(run, trail, received)
  if (permitted instanceof Refused) return permitted
  if (permitted.fetched?.uses) for (const used of permitted.fetched.uses) closeRequest(services, used)
  const trace = await trail.allow(permitted)
  if (trace instanceof Refusal) return new Refused(permitted, trace)
  return run((_, request) => forward(services, request, trail, trace), permitted)
}

/** Gathers and judges. It does so afresh once it has fetched a missing fact, or if a wait has made the answer stale. */
async function admit(run: Runner, trail: AuditTrail, received: Received): Promise<Permitted | Refused> {
  const gathered = await run(gather, received)
  if (gathered instanceof Refused) return gathered
  const judged = await run((services, request) => judge(services, request, trail.id), gathered)
  if (!(judged instanceof Refused)) return judged

  const { refusal } = judged
  let { fetched } = received
  if (refusal !== STALE) {
    const { facts, shadow } = judged.request
    const fetch = fetcherFor(refusal)
    if (!fetch || !facts) return judged
    const lacking: Judged = { ...gathered, facts, shadow }
    const outcome = await run((services, request) => fetch(services, request, refusal, trail), lacking)
    if (outcome instanceof Refused) return outcome
    fetched = outcome
  }
  const renewed = await run(renew, extend(received, { fetched }))
  return renewed instanceof Refused ? renewed : admit(run, trail, renewed)
}

type Runner = ReturnType<typeof stageRunner>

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
