import { Refusal, upstreamFailed } from '../../core/refusal.js'
import type { Channel } from '../http/channel.js'
import type { A2aBinding, Answer } from './bindings/binding.js'
import type { A2aRequest } from './bindings/call.js'

/** One plain call that the gateway makes on a caller's behalf. The reply has its room in memory until `read` is done. */
export async function askAgent<T>(
  { binding, channel }: { readonly binding: A2aBinding; readonly channel: Channel },
  request: A2aRequest,
  read: (answer: Answer | Refusal) => Promise<T> | T,
): Promise<T> {
  const reply = await binding.forward(channel, request)
  if (reply instanceof Refusal) return read(reply)
  try {
    if (!('events' in reply.content)) return await read(reply.content)
    reply.content.close()
    return await read(upstreamFailed('the agent answered a plain call with a stream'))
  } finally {
    reply.release?.()
  }
}
