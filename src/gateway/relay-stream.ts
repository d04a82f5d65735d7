import { revocationFlags } from '../chain/state.js'
import { BY_NAME } from '../config/routes.js'
import { Refusal, unavailable, upstreamFailed } from '../core/refusal.js'
import { errorMessage } from '../core/text.js'
import type { StreamRelay } from '../protocols/protocol.js'
import type { AuditTrail } from './audit-trail.js'
import { lapsedCredential } from './caller.js'
import type { OpenStream } from './open-streams.js'
import { type Authorized, firstExpiry, reauthorize } from './reauthorize.js'
import { type Permitted, type Progress, Refused } from './request.js'
import type { Services } from './services.js'

const STOPPING = new Refusal('unavailable', { message: 'The gateway is stopping. Subscribe again.' })

/** Passes events on one at a time, for as long as the call that opened the stream would still be allowed. */
export function relayStream<Event>(
  { streams, snapshot }: Services,
  opened: Permitted,
  trail: AuditTrail,
  { source, sink, vet, isBlank, onStop }: StreamRelay<Event>,
): void {
  const { wire, onward, permit, upstream } = opened
  let authorized: Authorized = { request: opened, until: firstExpiry(permit.allows) }
  let reauthorizing: Promise<void> | undefined
  let wroteAt = performance.now()
  let over = false
  let hasEvent = false
  let mayStop = onStop === 'at once'

  const finish = (refusal?: Refusal, request: Progress = authorized.request) => {
    if (over) return
    over = true
    streams.all.delete(stream)
    source.close()
    if (refusal) void trail.refusal(request, refusal).then((id) => sink.fail(refusal, id))
    else {
      trail.outcome?.streamClosed()
      sink.end()
    }
  }

  /** Ends the stream if its authority has run out. Gives a promise while that is being found out. */
  const check = (now: number) => {
    const { request, until } = authorized
    if (request.snapshot === snapshot.current && now < until) {
      const lapsed = lapsedCredential(request, now)
      return lapsed && void finish(lapsed)
    }
    reauthorizing ??= reauthorize(request, snapshot.current)
      .catch((error: unknown) => new Refused(request, unavailable(error)))
      .then((outcome) => {
        reauthorizing = undefined
        if (outcome instanceof Refused) finish(outcome.refusal, outcome.request)
        else authorized = outcome
      })
    return reauthorizing
  }

  const stream: OpenStream = {
    revokedBy: revocationFlags(onward, opened.person?.key),
    end: finish,
    tick(now) {
      if (mayStop && streams.stopping) return finish(STOPPING)
      void check(now)
      if (over || performance.now() - wroteAt < wire.limits.keepAliveInterval) return
      wroteAt = performance.now()
      sink.keepAlive()
    },
  }
  streams.all.add(stream)
  trail.outcome?.streamOpened()
  wire.onGone(() => {
    // A stream that only listens may well be silent.
    if (!over && !hasEvent && trail.outcome && wire.hasLeft) upstream.unanswered.noteLeft()
    finish()
  })

  /** Gives the write in a wrapper, so that nothing that knows the event waits for a slow reader. */
  const pass = async (event: Event) => {
    if (!hasEvent && !isBlank?.(event)) {
      hasEvent = true
      upstream.unanswered.clear()
    }
    const refusal = await vet(event)
    if (refusal) return finish(refusal)
    await check(Date.now())
    if (over) return undefined
    wroteAt = performance.now()
    mayStop ||= onStop === 'after first event' && wire.header(BY_NAME) !== streams.ownMark
    return { writing: Promise.resolve(sink.write(event)).catch(fail) }
  }
  const fail = (error: unknown) => finish(unavailable(error))
  const events = source.events[Symbol.asyncIterator]()
  /** A call for each event, since a loop that waits would keep the last one in memory. */
  const passNext = async () => {
    const { done, value } = await events.next()
    return done ? finish() : value instanceof Refusal ? finish(value) : pass(value).catch(fail)
  }
  const pump = async () => {
    do await (await passNext())?.writing
    while (!over)
    await events.return?.()
  }
  pump().catch((error) => finish(upstreamFailed(errorMessage(error))))
}
