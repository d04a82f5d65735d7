// The outbound listener is the agent's client. It judges nothing: the gateway that fronts the target does.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { Counter } from 'prom-client'
import { openTicket } from '../../chain/ticket.js'
import { listenerUrl } from '../../config/outbound-schema.js'
import { BY_NAME } from '../../config/routes.js'
import type { Current } from '../../core/files/reloading.js'
import { AGENT_NAME, tenantOf } from '../../core/names.js'
import { Refusal, unavailable } from '../../core/refusal.js'
import { errorMessage } from '../../core/text.js'
import { PUSH_SEGMENT } from '../../protocols/a2a/push-call.js'
import { BufferBudget } from '../../protocols/http/buffer-budget.js'
import { checkHead } from '../../protocols/http/hygiene.js'
import { NO_ROOM, readBody } from '../../protocols/http/read-body.js'
import { Wire } from '../../protocols/http/wire.js'
import { AuditTrail } from '../audit-trail.js'
import { admitCall } from '../connections/table.js'
import { relayNotification } from '../push/relay.js'
import { route } from '../route.js'
import type { Services } from '../services.js'
import { asksForCard, isCardPath, localCard, localCardResult, localDirectory } from './addresses.js'
import { belowSecret, fromBrowser, WRONG_SECRET } from './admit.js'
import type { AgentClient } from './agent-client.js'
import { findTicket, type Ticketed } from './find-ticket.js'
import { CREDENTIALS, onwardHeaders } from './headers.js'
import { passOn, type Rewrite } from './pass-on.js'

/** Answers a request that has passed the listener's checks, or gives a refusal for the listener to audit and send. */
export type LocalRoute = (services: Services, agent: string, wire: Wire) => Promise<Refusal | undefined>

/** What the listener serves itself, by the path's first segment after the secret. */
const LOCAL_ROUTES = new Map<string, LocalRoute>([[PUSH_SEGMENT, relayNotification]])

const ADDRESS = /^\/(?:agents\/?|(agents|mcp)\/([^/]+\/[^/]+)(.*))$/

const NO_ADDRESS = new Refusal('not_found', {
  message: 'The outbound listener serves /agents, /agents/TENANT/NAME and /mcp/TENANT/NAME.',
})

/** Serves the requests of every outbound listener. */
export class Outbound {
  /** Apart from the pipeline's, where a body that is held here would wait for room that it takes up itself. */
  readonly #buffers = new BufferBudget()
  readonly #warned = new Set<string>()
  readonly #requests: Counter
  readonly #open = new Set<Wire>()

  /** `own` is the origin of this gateway's listener. */
  constructor(
    private readonly services: Services,
    private readonly own: Current<string>,
  ) {
    this.#requests = new Counter({
      name: 'hopward_outbound_requests_total',
      help: 'Requests to the outbound listeners: passed on, or the reason why not.',
      labelNames: ['agent', 'outcome'],
      registers: [services.metrics.registry],
    })
    services.metrics.gauge('hopward_outbound_open_calls', "Agents' own calls and streams under way.", [], () => [
      [{}, this.#open.size],
    ])
  }

  /** A GET only reads, and may be a stream that never ends. */
  get isBusy(): boolean {
    return [...this.#open].some(({ method }) => method !== 'GET')
  }

  async serve(client: AgentClient, request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { limits } = this.services.snapshot.current.config
    // A push address is a secret of its own. An agent may quote it to a caller, so it must not hold the entry's.
    const isPush = request.url?.startsWith(`/${PUSH_SEGMENT}/`)
    const address = isPush ? request.url : belowSecret(request.url ?? '', client.config.secret)
    // From here on, nothing can log or forward the secret, or a guess at it.
    request.url = address ?? '/'
    const wire = new Wire(request, response, isPush ? { ...limits, maxBodyBytes: limits.maxReplyBytes } : limits)
    this.#open.add(wire)
    wire.onGone(() => this.#open.delete(wire))
    const refusal =
      fromBrowser(wire) ??
      (address === undefined ? WRONG_SECRET : undefined) ??
      checkHead(wire) ??
      (await this.#answer(client, wire).catch(unavailable))
    this.#requests.inc({ agent: client.agent, outcome: (wire.cutFor ?? refusal)?.reason ?? 'passed' })
    if (refusal && !wire.cutFor) await this.#refuse(client, wire, refusal)
  }

  async #answer(client: AgentClient, wire: Wire): Promise<Refusal | undefined> {
    const { services } = this
    const { agent, config, tokens } = client
    const local = LOCAL_ROUTES.get(wire.path.split('/', 2)[1] ?? '')
    if (local) return admitCall(wire, agent, agent) ?? local(services, agent, wire)
    const [known, kind, target, rest = ''] = ADDRESS.exec(wire.path) ?? []
    if (!known) return NO_ADDRESS
    wire.onCut = (why) => void this.#refuse(client, wire, why)

    const isMessage = kind === 'mcp' && wire.method === 'POST'
    const ticketed = await (isMessage ? this.#readMessage(agent, wire) : findTicket(services, agent, wire))
    if (ticketed instanceof Refusal) return ticketed
    const crowded = admitCall(wire, agent, `${agent} for ${this.#tenantServed(agent, ticketed)}`)
    if (crowded) return crowded
    const authorization = await tokens?.authorization()
    if (authorization instanceof Refusal) return authorization

    const identity = services.snapshot.current.policy.parties.get(agent)?.identity
    const link = client.peers.get(target ?? '') ?? client.own
    const headers: Record<string, string> = {
      ...onwardHeaders(wire.headers),
      ...this.#ownCredentials(client, wire, identity?.oauth?.forPeople ?? false),
      ...config.headers,
      ...(authorization && { authorization }),
      ...ticketed.headers,
      [BY_NAME]: link.origin ? 'peer' : services.streams.ownMark,
    }
    const listener = listenerUrl(config, wire.header('host'))
    const rewriteFor = (sent: Buffer | undefined): Rewrite | undefined => {
      const base = `${listener}/agents/${target}`
      if (kind === undefined) return (directory) => localDirectory(directory, listener)
      if (kind === 'mcp') return undefined
      if (isCardPath(rest)) return (card) => localCard(card, base)
      return rest.length <= 1 && sent && asksForCard(sent) ? (answer) => localCardResult(answer, base) : undefined
    }
    return passOn(wire, {
      origin: link.origin ?? this.own.current,
      connections: link.connections(identity?.spiffe),
      path: wire.request.url ?? '',
      headers,
      body: ticketed.mcpBody,
      rewriteFor,
      onAnswer: (status) => void (status === 401 && authorization && tokens?.rejected(authorization)),
    }).then(
      () => undefined,
      (error: unknown) =>
        new Refusal('upstream_failed', {
          message: 'The gateway that fronts this target could not be reached, or gave no usable answer.',
          detail: `the call to ${link.origin ?? "this gateway's listener"} failed: ${errorMessage(error)}`,
        }),
    )
  }

  /** What a shared agent does for one tenant must leave room for its others. */
  #tenantServed(agent: string, { headers }: Ticketed): string {
    const sealed = headers['hopward-chain']
    const ticket = sealed === undefined ? undefined : openTicket(this.services.keys.current, agent, sealed)
    return tenantOf(ticket?.origin.agent ?? agent)
  }

  /** An MCP message is read whole, because the `_meta` that may name its ticket can come last. So its headers say who pays. */
  async #readMessage(agent: string, wire: Wire): Promise<Ticketed | Refusal> {
    const tenant = this.#tenantServed(agent, await findTicket(this.services, agent, wire))
    wire.chargeTo(this.#buffers.lease({ tenant, caller: agent }, wire.limits.maxBufferedBytes))
    if (wire.isCrowded) return NO_ROOM
    // Meanwhile it counts as a call, or its connection would be shed. That share is apart, since the tenant is a guess.
    let done = () => {}
    const reading = new Promise<void>((resolve) => {
      done = resolve
    })
    try {
      const mcpBody = admitCall(wire, agent, `${agent} uploading for ${tenant}`, reading) ?? (await readBody(wire))
      if (mcpBody instanceof Refusal) return mcpBody
      return await findTicket(this.services, agent, { header: (name) => wire.header(name), mcpBody })
    } finally {
      done()
    }
  }

  /** The entry's credentials replace the agent's. But only the agent can have the token of a person whom it acts for. */
  #ownCredentials({ agent, config }: AgentClient, wire: Wire, forPeople: boolean): Record<string, string> {
    const authorization = forPeople && !config.oauth && !config.headers.authorization && wire.header('authorization')
    for (const header of CREDENTIALS) {
      if (wire.headers[header] === undefined || (header === 'authorization' && authorization)) continue
      if (this.#warned.has(`${agent} ${header}`)) continue
      this.#warned.add(`${agent} ${header}`)
      this.services.log('warn', "an agent sends a credential of its own, and only its entry's go on", { agent, header })
    }
    return authorization ? { authorization } : {}
  }

  /** No gateway has judged the call, or none has said so, and so the listener writes the record. */
  async #refuse({ agent }: AgentClient, wire: Wire, { reason, fields, message }: Refusal): Promise<void> {
    const detail = `the outbound listener of ${agent}: ${fields.detail ?? message}`
    const refusal = new Refusal(reason, { ...fields, detail })
    const [, , name = ''] = ADDRESS.exec(wire.path) ?? []
    const routed = { ...route(this.services.snapshot.current, wire), target: AGENT_NAME.test(name) ? name : undefined }
    const id = await new AuditTrail(this.services).refusal(routed, refusal)
    if (wire.response.headersSent) return void wire.response.destroy()
    routed.protocol.binding.refuse(refusal, id, {
      'hopward-decision': id,
      'hopward-reason': reason,
      'cache-control': 'private, no-store',
      'x-content-type-options': 'nosniff',
      ...(fields.retryAfter !== undefined && { 'retry-after': String(fields.retryAfter) }),
    })
  }
}
