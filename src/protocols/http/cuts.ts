// Why the gateway ends a call without an answer. The caller sees only a closed connection, so these are for the audit log.
import { Refusal } from '../../core/refusal.js'
import { OVERDUE_MS } from './lease.js'

export const OVERDUE = new Refusal('unavailable', {
  detail: `the call was cut: its caller or its agent kept another tenant waiting for maxBufferedBytes for over ${OVERDUE_MS} ms`,
})

export const TOO_MANY_UNREAD = new Refusal('unavailable', {
  detail:
    'the stream was cut: its caller has more unread streams and waiting replies than its share of maxBufferedBytes allows',
})

export const SHED = new Refusal('unavailable', {
  detail: 'the call was cut: its connection brought more pipelined requests or tiny chunks than the limits allow',
})

export const DEAD_CONNECTION = new Refusal('unavailable', {
  detail: 'the call was cut: its HTTP/2 connection has stopped reading or answering pings, or has broken the protocol',
})

export const STOPPED = new Refusal('unavailable', {
  detail: 'the call was cut: the gateway was stopping, and it did not finish within shutdown.timeout',
})

export const unread = (readerTimeout: number) =>
  new Refusal('bad_request', {
    http: 408,
    detail: `the reply was cut: its caller did not read it within readerTimeout (${readerTimeout} ms)`,
  })
