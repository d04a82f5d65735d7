import { once } from 'node:events'
import { createServer } from 'node:http'
import { expect, test } from 'vitest'
import { BufferBudget } from '../../dist/protocols/http/buffer-budget.js'
import { envelope } from '../support/caller.js'
import { listen } from '../support/loopback.js'
import { message } from '../support/messages.js'
import { startRawAgent } from '../support/raw-agent.js'
import { useWorld } from '../support/world.js'
import { AGENT, callerOver } from '../system/endurance/protocols.js'

const MIB = 1024 * 1024
/** Reads no request until it is told to. */
const server = createServer()

async function start(options) {
  const [withCard, { origin, stop }] = [await startRawAgent(options), await listen(server)]
  const upstream = { url: `${origin}/rpc`, cardUrl: `${withCard.origin}/.well-known/agent-card.json` }
  return { requests: [], upstream, stop: () => Promise.all([stop(), withCard.stop()]) }
}

const world = useWorld({ agents: { [AGENT]: { start } } })

test('a request that is half sent when its caller leaves is cut off, and not kept for the agent', async () => {
  const { sink, head } = (await callerOver('HTTP/1.1', world, 'retail/kiosk')).begin()
  head.catch(() => {})
  sink.end(envelope('SendMessage', { message: message('run', { text: 'x'.repeat(15 * MIB) }) }))
  const [request] = await once(server, 'request')
  sink.destroy()
  // The gateway looks for a lost task once it has seen the caller leave.
  await once(server, 'request')
  await expect(once(request.resume(), 'end')).rejects.toThrow('aborted')
})

test('a body that is being read keeps its room after its caller has left', async () => {
  const budget = new BufferBudget()
  const lease = budget.lease({ tenant: 'a', caller: 'a/b' }, 192 * MIB)
  const room = lease.room(MIB)
  await room.hold(MIB)
  const reading = Promise.resolve()
  lease.keepUntil(reading)
  lease.end()
  room.release()
  expect(budget.shared.bytes).toBe(MIB)
  await reading
  expect(budget.shared.bytes).toBe(0)
})
