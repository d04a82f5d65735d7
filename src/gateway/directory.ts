// GET /agents: the agents and servers that a caller may use at this gateway.
import { factsOf } from '../chain/authorize.js'
import { gatherAndCharge } from '../chain/state.js'
import { type Reason, Refusal } from '../core/refusal.js'
import { nextTurn } from '../core/turns.js'
import { type Allow, decide } from '../policy/decide.js'
import type { AuditTrail } from './audit-trail.js'
import type { Identified } from './request.js'
import { responseHeaders } from './respond.js'
import type { Services } from './services.js'
import type { Snapshot } from './snapshot.js'
import { callerFacts } from './stages.js'

const SLICE_MS = 5
/** An empty list would hide these, which are faults of the ticket whatever the target. */
const OF_THE_TICKET: readonly Reason[] = ['chain_invalid', 'chain_ended', 'revoked']

export async function serveDirectory(services: Services, request: Identified, trail: AuditTrail) {
  const { wire, snapshot, caller } = request
  const limited = caller.agent.rateLimits.length > 0 && (await services.throttle.countRequest(request, Date.now()))
  const allows = limited || (await judgeTargets(services, request))
  if (allows instanceof Refusal) return allows
  const audited = await trail.allow(request)
  if (audited instanceof Refusal) return audited
  const headers = responseHeaders(services, wire, trail.id, { 'content-type': 'application/json' })
  wire.send(200, headers, JSON.stringify(listing(snapshot, allows)))
  return undefined
}

/** A look ahead at each upstream, as for an MCP server's lists. It charges nothing and asks no upstream. */
async function judgeTargets({ store }: Services, request: Identified): Promise<Allow[] | Refusal> {
  const { snapshot, ticket, person } = request
  const { policy, upstreams } = snapshot
  const reading = { followed: undefined, maxCalls: undefined, charge: undefined, needsRoom: false }
  const state = await gatherAndCharge(store, { ...reading, ticket, person: person?.key })
  const allows: Allow[] = []
  let fault: Refusal | undefined
  let sliceBegan = performance.now()
  for (const { name, card } of upstreams.values()) {
    // `decide` passes over the ones that the policy lists.
    const unlistedSkills = card.value && [...card.value.skills.keys()]
    const known = callerFacts(request, name, Date.now())
    const decision = decide(policy, factsOf(known, { intent: 'preview', unlistedSkills }, state))
    if (decision instanceof Refusal) fault ??= OF_THE_TICKET.includes(decision.reason) ? decision : undefined
    else if (!person?.overflow(decision.target.tenant)) allows.push(decision)
    if (performance.now() - sliceBegan < SLICE_MS) continue
    await nextTurn()
    sliceBegan = performance.now()
  }
  return fault ?? allows
}

function listing({ config, routes }: Snapshot, allows: readonly Allow[]) {
  const ofKind = (kind: string) =>
    allows.filter(({ target }) => target.kind === kind).sort((a, b) => (a.target.name < b.target.name ? -1 : 1))
  return {
    agents: ofKind('agent').map(({ target: { name }, skills }) => {
      const url = `${config.publicUrl}${routes.pathOf(name)}/`
      return { name, url, cardUrl: `${url}.well-known/agent-card.json`, skills: skills.map(({ id }) => id) }
    }),
    mcpServers: ofKind('server').map(({ target: { name } }) => ({
      name,
      url: config.publicUrl + (routes.pathOf(name, 'mcp') || '/'),
    })),
  }
}
