import { Countdown } from '../../core/countdown.js'
import { busy, malformed, Refusal } from '../../core/refusal.js'
import { UNCOUNTED_BYTES } from './room.js'
import type { Wire } from './wire.js'

export const NO_ROOM = busy(
  'unavailable',
  'maxBufferedBytes',
  "no room for the call within its caller's share of maxBufferedBytes",
)

/** A late body is its caller's fault if it has waited for room for less than this part of its time. */
const BRIEF_WAIT = 1 / 10

const tooLarge = (limit: number) => new Refusal('too_large', { message: `The body is over ${limit} bytes.` })

export function readBody(
  wire: Wire,
  maxBodyBytes = wire.limits.maxBodyBytes,
): Promise<Buffer | Refusal> | Buffer | Refusal {
  const {
    request,
    limits: { bodyTimeout },
  } = wire
  const declared = Number(wire.headers['content-length'] ?? 0)
  if (declared > maxBodyBytes) return tooLarge(maxBodyBytes)
  // A small body has mostly arrived with its headers.
  const isHere = declared > 0 && request.readableLength === declared && request.httpVersionMajor === 1
  if (isHere && declared <= UNCOUNTED_BYTES) return request.read()

  return new Promise((resolve) => {
    const limit = declared || maxBodyBytes
    const upload = wire.receive(limit)
    const { arriving: body, room } = upload
    let waiting: Promise<void> | undefined
    let isWaiting = false
    let waitedMs = 0
    let stopListening: (() => void) | undefined
    const stop = () => {
      clock.stop()
      stopListening?.()
      request.off('data', onData).off('end', onEnd)
    }
    const refuse = (refusal: Refusal) => {
      stop()
      body.drop()
      room.release()
      request.resume()
      resolve(refusal)
    }
    const measure = async (wait: Promise<void>) => {
      const began = performance.now()
      isWaiting = true
      await wait
      isWaiting = false
      waitedMs += performance.now() - began
    }
    const onData = (chunk: Buffer) => {
      if (body.size + chunk.length > limit) return refuse(tooLarge(limit))
      body.add(chunk)
      waiting = room.grow(body.size)
      if (waiting && wire.isCrowded) return refuse(NO_ROOM)
      if (waiting) void measure(waiting)
      const turn = waiting ? undefined : body.pace(room.turns)
      const pause = turn ? clock.except(turn) : waiting
      if (!pause) return
      request.pause()
      void pause.then(() => request.resume())
    }
    const onEnd = () => {
      // The end is announced even to a reader that has paused at the last chunk.
      const last = waiting
      waiting = undefined
      if (last) return void last.then(onEnd)
      stop()
      resolve(body.size > UNCOUNTED_BYTES ? upload.take() : body.take())
    }
    const slow = () => new Refusal('bad_request', { http: 408, message: `The body took over ${bodyTimeout} ms.` })
    const lackedRoom = () => isWaiting || waitedMs > bodyTimeout * BRIEF_WAIT
    const clock = new Countdown(bodyTimeout, () => refuse(lackedRoom() ? NO_ROOM : slow()))
    request.on('data', onData).on('end', onEnd)
    stopListening = wire.onGone(() => refuse(wire.cutFor ?? malformed('envelope', 'The body was cut short.')))
  })
}
