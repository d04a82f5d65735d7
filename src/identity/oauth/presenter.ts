// Whose turn at the issuer a token takes, before anyone knows whose token it is.
import type { Socket } from 'node:net'
import type { Share } from '../../core/net/fair-queue.js'
import type { Presentation } from '../presentation.js'

/** The request that a token came with, and the workload that its certificate has proved. */
export interface Presenter {
  readonly request: Pick<Presentation, 'socket' | 'peer' | 'gone'>
  readonly spiffeId: string | undefined
}

/** Whether the issuer accepted the last new token of each connection. */
const lastVerdicts = new WeakMap<Socket, boolean>()

export const noteVerdict = ({ request }: Presenter, accepted: boolean) => lastVerdicts.set(request.socket, accepted)

/**
 * Addresses are cheap, so the kind of caller comes first: certificates, and connections with a good, a bad and no record.
 * Behind a proxy everyone has one address, so connections take turns within it.
 */
export function shareOf({ request: { socket, peer }, spiffeId }: Presenter): Share {
  const record = lastVerdicts.get(socket)
  return spiffeId ? ['certificate', spiffeId, record, socket] : [record, peer, socket]
}
