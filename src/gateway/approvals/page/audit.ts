import type { Person } from '../../../chain/person.js'
import { Refusal } from '../../../core/refusal.js'
import type { Wire } from '../../../protocols/http/wire.js'
import { approvalsProtocol } from '../../approval-queue/protocol.js'
import { type Listing, type Ruling, type ShownRequest, waitingCall } from '../../approval-queue/types.js'
import { AuditTrail } from '../../audit-trail.js'
import type { Progress } from '../../request.js'
import type { Services } from '../../services.js'
import { PATHS } from './paths.js'

function operationOf({ path, method }: Wire, id: string | undefined): string {
  if (path === PATHS.callback) return 'ApproverSignIn'
  if (path === PATHS.signOut) return 'ApproverSignOut'
  if (method === 'POST') return 'DecideApproval'
  return id === undefined ? 'ListApprovals' : 'GetApproval'
}

/** One visit's use of the requests. It leaves the same audit records as the API: of each reading, decision and refusal. */
export class AuditedVisit {
  readonly #trail: AuditTrail
  #isRefused = false

  constructor(
    private readonly services: Services,
    private readonly wire: Wire,
  ) {
    this.#trail = new AuditTrail(services)
  }

  async list(person: Person, after?: string) {
    return this.#reveal(person, undefined, await this.services.approvals.list(person, after))
  }

  async show(person: Person, id: string) {
    return this.#reveal(person, id, await this.services.approvals.show(person, id))
  }

  async decide(person: Person, id: string, ruling: Ruling) {
    const ruled = await this.services.approvals.decide(person, id, ruling, (more) =>
      this.#trail.allow({ ...this.#about(person, id), call: undefined }, more),
    )
    return ruled instanceof Refusal ? this.refuse(person, id, ruled) : ruled
  }

  /** Only a visit's first refusal is recorded, since it is the cause of any other. */
  async refuse(person: Person | undefined, id: string | undefined, refusal: Refusal): Promise<Refusal> {
    if (this.#isRefused) return refusal
    this.#isRefused = true
    await this.#trail.refusal(this.#about(person, id), refusal)
    return refusal
  }

  async #reveal<Shown extends Listing | ShownRequest>(
    person: Person,
    id: string | undefined,
    shown: Shown | Refusal,
  ): Promise<Shown | Refusal> {
    if (shown instanceof Refusal) return this.refuse(person, id, shown)
    const waiting = 'id' in shown ? waitingCall(shown) : undefined
    const audited = await this.#trail.allow({ ...this.#about(person, id), call: undefined }, waiting)
    return audited instanceof Refusal ? audited : shown
  }

  #about(person: Person | undefined, id: string | undefined): Progress {
    const { wire } = this
    return {
      wire,
      snapshot: this.services.snapshot.current,
      target: undefined,
      protocol: { ...approvalsProtocol(wire), operation: operationOf(wire, id) },
      ...(person && { person }),
      fetched: id === undefined ? undefined : { approval: { id } },
    }
  }
}
