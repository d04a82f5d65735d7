import { Refusal } from '../core/refusal.js'
import { type Allow, decide } from '../policy/decide.js'
import { lapsedCredential, reauthenticate } from './caller.js'
import { type Permitted, Refused } from './request.js'
import type { Snapshot } from './snapshot.js'

/** A request whose stream may go on, without another look at the policy until `until`. */
export interface Authorized {
  readonly request: Permitted
  readonly until: number
}

export const firstExpiry = (allows: readonly Allow[]) =>
  Math.min(...allows.flatMap(({ rules, earlierRules }) => [...rules, ...earlierRules].map(({ until }) => until)))

/** Judges an open stream's call again. Its ticket stays as it was, since a stream may outlast the work that opened it. */
export async function reauthorize(before: Permitted, snapshot: Snapshot): Promise<Authorized | Refused> {
  const request = await reauthenticate(before, snapshot)
  const refused = (refusal: Refusal) => new Refused({ ...before, snapshot }, refusal)
  if (request instanceof Refusal) return refused(request)
  const now = Date.now()
  const lapsed = lapsedCredential(request, now)
  if (lapsed) return refused(lapsed)
  if (!snapshot.upstreams.has(before.upstream.name)) {
    return refused(new Refusal('not_found', { detail: 'the upstream has been removed' }))
  }

  const current = { now, scopes: request.caller.token?.scopes ?? [], person: request.person?.facts }
  const allows: Allow[] = []
  for (const { facts } of before.permit.allows) {
    const decision = decide(snapshot.policy, { ...facts, ...current })
    if (decision instanceof Refusal) return refused(decision)
    allows.push(decision)
  }
  return { request, until: firstExpiry(allows) }
}
