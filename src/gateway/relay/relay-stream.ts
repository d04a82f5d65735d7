import { Refusal, upstreamFailed } from '../../core/refusal.js'
import { errorMessage } from '../../core/text.js'
import type { EventSink, EventSource } from '../../protocols/http/binding.js'
import type { Admission } from '../admit/admit.js'
import type { Exchange } from '../exchange.js'
import type { OpenStream } from './open-streams.js'
import { watchStanding } from './standing.js'

const STOPPING = new Refusal('unavailable', { message: 'The gateway is stopping. Subscribe again.' })

export interface Relay<Event> {
  readonly source: EventSource<Event>
  readonly sink: EventSink<Event>
  /** Clears an event for the caller, changing it if need be. */
  vet(event: Event): Promise<Refusal | undefined> | Refusal | undefined
  /** When the gateway stops. A caller needs a task's first event, with its id, to subscribe again. */
  readonly onStop: 'at once' | 'after first event' | 'let it finish'
}

/** Passes events on one at a time, for as long as the call that opened the stream would still be allowed. */
export function relayStream<Event>(
  exchange: Exchange,
  admission: Admission,
  { source, sink, vet, onStop }: Relay<Event>,
): void {
  const { parts, wire } = exchange
  const lapsed = watchStanding(exchange, admission)
  let wroteAt = Date.now()
  let over = false
  let mayStop = onStop === 'at once'

  const finish = (refusal?: Refusal) => {
    if (over) return
    over = true
    parts.streams.all.delete(stream)
    source.close()
    if (refusal) void exchange.recordRefusal(refusal).then((id) => sink.fail(refusal, id))
    else sink.end()
  }

  const stream: OpenStream = {
    tick(now) {
      const refusal = mayStop && parts.streams.stopping ? STOPPING : lapsed(now)
      if (refusal) return finish(refusal)
      if (now - wroteAt < wire.limits.keepAliveInterval) return
      wroteAt = now
      sink.keepAlive()
    },
  }
  parts.streams.all.add(stream)
  wire.onGone(finish)

  const pass = async (event: Event) => {
    const refusal = (await vet(event)) ?? lapsed(Date.now())
    if (refusal || over) return refusal
    wroteAt = Date.now()
    mayStop ||= onStop === 'after first event'
    await sink.write(event)
    return undefined
  }
  const pump = async () => {
    for await (const event of source.events) {
      if (event instanceof Refusal) return event
      const refusal = await pass(event).catch((error) => new Refusal('unavailable', { detail: errorMessage(error) }))
      if (refusal || over) return refusal
    }
    return undefined
  }
  pump().then(finish, (error) => finish(upstreamFailed(errorMessage(error))))
}
