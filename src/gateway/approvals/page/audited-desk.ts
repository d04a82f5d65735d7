import type { Person } from '../../../chain/person.js'
import { Refusal } from '../../../core/refusal.js'
import type { Wire } from '../../../protocols/http/wire.js'
import { AuditTrail } from '../../audit-trail.js'
import type { Ruling } from '../../desk/desk.js'
import { approvalsProtocol } from '../../desk/protocol.js'
import type { Progress } from '../../request.js'
import type { Services } from '../../services.js'

/** The desk for one visit. It leaves the same audit records as the API: of each reading, decision and refusal. */
export function auditedDesk(services: Services, wire: Wire, person: Person) {
  const { approvals, snapshot } = services
  const trail = new AuditTrail(services)
  const about = (id?: string): Progress => ({
    wire,
    snapshot: snapshot.current,
    target: undefined,
    protocol: { ...approvalsProtocol(wire), ...(id && wire.method !== 'POST' && { operation: 'GetApproval' }) },
    person,
    fetched: id === undefined ? undefined : { approval: { id } },
  })
  const refuse = (id: string | undefined, refusal: Refusal) => trail.refusal(about(id), refusal).then(() => refusal)

  async function reveal<Shown>(id: string | undefined, shown: Shown | Refusal): Promise<Shown | Refusal> {
    if (shown instanceof Refusal) return refuse(id, shown)
    const audited = await trail.allow({ ...about(id), call: undefined })
    return audited instanceof Refusal ? audited : shown
  }

  return {
    list: async (after?: string) => reveal(undefined, await approvals.list(person, after)),
    show: async (id: string) => reveal(id, await approvals.show(person, id)),
    async decide(id: string, ruling: Ruling) {
      const ruled = await approvals.decide(person, id, ruling, (more) =>
        trail.allow({ ...about(id), call: undefined }, more),
      )
      return ruled instanceof Refusal ? refuse(id, ruled) : ruled
    },
  }
}
