// A busy gateway makes work wait for its turn. That time is not held against a caller or an agent.
import { once } from 'node:events'
import { createServer, request as post } from 'node:http'
import { buffer } from 'node:stream/consumers'
import { Agent } from 'undici'
import { expect, onTestFinished, test, vi } from 'vitest'
import { httpCall } from '../../dist/gateway/upstream/http-call.js'
import { BufferBudget } from '../../dist/protocols/http/buffer-budget.js'
import { readBody } from '../../dist/protocols/http/read-body.js'
import { Wire } from '../../dist/protocols/http/wire.js'
import { listen } from '../support/loopback.js'

const MIB = 1024 * 1024
const LIMIT_MS = 20_000
const BODY = Buffer.alloc(MIB)

/** A request and its response, in a gateway whose every turn takes longer than any time limit. */
async function busyGateway() {
  const server = createServer()
  const { origin, stop } = await listen(server)
  onTestFinished(stop)
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
  onTestFinished(() => vi.useRealTimers())
  const lease = new BufferBudget().lease({ tenant: 'a', caller: 'a/b' }, 192 * MIB)
  let isOver = false
  const turns = vi.spyOn(lease.tenant.turns, 'next').mockImplementation(async () => {
    await new Promise(setImmediate)
    // A last turn can outlive its test, and must not move the next one's clock.
    if (!isOver) vi.advanceTimersByTime(2 * LIMIT_MS)
  })
  onTestFinished(() => {
    isOver = true
    expect(turns).toHaveBeenCalled()
  })
  return { server, origin, lease }
}

test('waits for turns count against neither bodyTimeout nor readerTimeout', async () => {
  const { server, origin, lease } = await busyGateway()
  const sent = post(origin, { method: 'POST' }).end(BODY)
  const limits = { maxBodyBytes: MIB, bodyTimeout: LIMIT_MS, readerTimeout: LIMIT_MS }
  const wire = new Wire(...(await once(server, 'request')), limits)
  wire.chargeTo(lease)
  expect((await readBody(wire)).length).toBe(MIB)
  wire.send(200, {}, BODY)
  const [reply] = await once(sent, 'response')
  expect((await buffer(reply)).length).toBe(MIB)
})

test("waits for turns do not count against the upstream's timeout", async () => {
  const { server, origin, lease } = await busyGateway()
  server.on('request', async (request, response) => response.end(await buffer(request)))
  const agent = new Agent({ headersTimeout: 0, bodyTimeout: 0 })
  onTestFinished(() => agent.destroy())
  const waiter = { onGone: () => () => {}, room: () => lease.room(MIB) }
  const request = { origin, method: 'POST', path: '/', headers: {}, body: [BODY] }
  const { status, body, fields } = await httpCall(agent, request, { timeout: LIMIT_MS, maxReplyBytes: MIB }, waiter)
  expect([status, body?.length], fields?.detail).toEqual([200, MIB])
})
