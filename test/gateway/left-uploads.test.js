import { once } from 'node:events'
import { createServer } from 'node:http'
import { connect } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { acceptHttp2 } from '../../dist/gateway/server/http2.js'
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

test("a new connection's request is read no further while it waits", async () => {
  const own = createServer()
  acceptHttp2(own, undefined, undefined, () => ({ headersTimeout: 60_000 }))
  const { origin, stop } = await listen(own)
  onTestFinished(stop)
  const socket = connect(new URL(origin).port, '127.0.0.1')
  onTestFinished(() => socket.destroy())
  socket.write(`POST / HTTP/1.1\r\nhost: a.test\r\ncontent-length: ${4 * MIB}\r\n\r\n${'x'.repeat(4 * MIB)}`)
  const [request] = await once(own, 'request')
  for (const _ of Array(50)) await new Promise(setImmediate)
  expect(request.readableLength).toBeLessThan(MIB / 4)
  expect(Buffer.concat(await request.toArray()).length).toBe(4 * MIB)
})
