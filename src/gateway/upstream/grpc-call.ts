import { Metadata, type StatusObject, status } from '@grpc/grpc-js'
import { Refusal, replyTooLarge, upstreamFailed } from '../../core/refusal.js'
import type { GrpcReply, GrpcRequest, GrpcStatus, Tap, Waiter } from '../../protocols/http/channel.js'
import type { GrpcChannel } from './grpc-channel.js'
import { type CallLimits, timedOut } from './http-call.js'

/** Resolves once the agent has begun to answer. */
export function grpcCall(channel: GrpcChannel, request: GrpcRequest, limits: CallLimits, waiter: Waiter, tap?: Tap) {
  const { timeout } = limits
  const metadata = new Metadata()
  for (const [name, value] of Object.entries(request.headers)) if (/^[ -~]*$/.test(value)) metadata.set(name, value)
  const deadline = request.streaming ? request.deadline : Math.min(request.deadline, Date.now() + timeout)
  const { call, ended } = channel.start(request.path, request.message, metadata, deadline)
  if (tap) channel.onceSent(call, () => tap.sent(() => {}))
  void ended.then(({ code }) => tap?.end(code === status.CANCELLED || code === status.DEADLINE_EXCEEDED))
  const stopListening = waiter.onGone(() => call.cancel())
  void ended.then(stopListening)

  // Reading the call with `for await` would drop the messages that precede a failure.
  async function* items() {
    let final: StatusObject | undefined
    let wake = () => {}
    call.on('readable', () => wake())
    void ended.then((found) => {
      final = found
      wake()
    })
    for (;;) {
      const message: Buffer | null = call.read()
      if (message) yield message
      else if (final) break
      else {
        await new Promise<void>((resolve) => {
          wake = resolve
        })
      }
    }
    if (final.code !== status.OK) yield failure(final, limits)
  }

  return new Promise<GrpcReply | Refusal>((resolve) => {
    const timer = setTimeout(() => {
      resolve(timedOut(timeout))
      call.cancel()
    }, timeout)
    const begin = (head?: Metadata) => {
      clearTimeout(timer)
      const headers = Object.fromEntries(
        Object.entries(head?.getMap() ?? {}).map(([name, value]) => [name, `${value}`]),
      )
      resolve({ headers, items: items(), cancel: () => call.cancel() })
    }
    call.once('metadata', begin)
    void ended.then(() => begin())
  })
}

/** The client library makes up some statuses, and their text names the agent's address. */
function failure(
  { code, details, metadata }: StatusObject,
  { timeout, maxReplyBytes }: CallLimits,
): GrpcStatus | Refusal {
  if (code === status.CANCELLED && details === 'Cancelled on client') return upstreamFailed('the call was cancelled')
  if (code === status.RESOURCE_EXHAUSTED && /^Received message (?:larger|that decompresses)/.test(details)) {
    return replyTooLarge(maxReplyBytes)
  }
  if (code === status.DEADLINE_EXCEEDED)
    return new Refusal('upstream_failed', { ...timedOut(timeout).fields, detail: details })
  if (code === status.UNAVAILABLE || code === status.UNAUTHENTICATED)
    return upstreamFailed(`${status[code]}: ${details}`)
  const [encoded] = metadata.get('grpc-status-details-bin')
  return { code, message: details, details: Buffer.isBuffer(encoded) ? encoded : undefined }
}
