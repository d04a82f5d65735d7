import { type Authorizable, authorize, type Permit, type Verdict } from '../../chain/authorize.js'
import { Owner } from '../../chain/owner.js'
import type { Registration } from '../../chain/registrations.js'
import type { OwnedTask } from '../../chain/tasks.js'
import { chainsOf, type Revocable } from '../../chain/ticket.js'
import { ANONYMOUS } from '../../policy/identify.js'
import { carried } from '../person.js'
import type { Progress } from '../request.js'
import type { Services } from '../services.js'
import type { Snapshot } from '../snapshot.js'

export const ownerOf = ({ terms }: Registration) => new Owner(terms.caller, terms.held)

export const personOf = (snapshot: Snapshot, { terms: { onward } }: Registration) =>
  onward.person && carried(snapshot, onward.person, onward)

/** The chains of the call that registered the webhook, and of its task. */
export function chainsBehind({ terms: { onward } }: Registration, task: OwnedTask | undefined): Revocable {
  if (!task) return onward
  return {
    chainId: onward.chainId,
    above: { work: [], chains: [...(onward.above?.chains ?? []), ...chainsOf(task)] },
    cutoff: Math.min(onward.cutoff ?? 0, task.cutoff ?? 0),
  }
}

/**
 * Judges a webhook as if it were registered now. As with a stream, the ticket stays as it was, since a task may
 * outlast the work that started it. `task` is undefined for one that has no owner yet.
 */
export function judgeWebhook(
  { store }: Pick<Services, 'store'>,
  snapshot: Snapshot,
  registration: Registration,
  { task, foreignTask }: { task: OwnedTask | undefined; foreignTask: boolean },
): Promise<Verdict<Permit<Authorizable>>> {
  const { caller, facts, webhook, send = [] } = registration.terms
  const person = personOf(snapshot, registration)
  const { scopes, chain, first, engines, approvals } = facts
  const skill = task ? task.record.skill : facts.skill
  return authorize<Authorizable>({
    policy: snapshot.policy,
    store,
    known: {
      now: Date.now(),
      caller: caller.agent,
      scopes,
      chain,
      person: person?.facts,
      target: registration.agent,
      first,
      engines,
      approvals,
    },
    ticket: undefined,
    person: person?.key,
    call: {
      requests: [{ intent: 'manage', skill, webhook: webhook.url, foreignTask: foreignTask || undefined }, ...send],
      follows: chainsBehind(registration, task),
    },
    objection: async () => undefined,
  })
}

/** What the audit record tells of a registration: it names the webhook's owner as the caller. */
export function onBehalfOf(request: Progress, registration: Registration): Progress {
  const { caller, held, onward } = registration.terms
  const agent = request.snapshot.policy.parties.get(caller.agent) ?? { ...ANONYMOUS.agent, name: caller.agent }
  return {
    ...request,
    caller: { agent, token: undefined, proofs: [] },
    ticket: held && { traceparent: '', ...held },
    person: personOf(request.snapshot, registration),
    onward,
  }
}
