import { expect, test } from 'vitest'
import { STOCK, useMcpWorld, WITH_SESSIONS } from '../support/mcp-world.js'

const world = useMcpWorld(WITH_SESSIONS)
const unanswered = () => world.gateway.metric('hopward_unanswered_calls', { target: STOCK })
const cancels = () => world.stock.requests.filter(({ body }) => body?.method === 'notifications/cancelled')

test('a client that cancels its calls to a hung tool has given up on each once, until the server answers', async () => {
  const ticket = await world.ticketFor('acme/buyer', 'check-stock')
  const mcp = await world.mcp('retail/inventory', { ticket })
  for (const count of [1, 2]) {
    const leaving = new AbortController()
    const arrived = new Promise((resolve) =>
      world.stock.answerNext((response) =>
        response.writeHead(200, { 'content-type': 'text/event-stream' }).write('id: 1\ndata: \n\n', resolve),
      ),
    )
    const call = mcp.call('read-stock', { item: 'kettle' }, { signal: leaving.signal }).catch(() => {})
    await arrived
    await expect.poll(() => world.gateway.metric('hopward_open_streams')).toBe(count + 1)
    leaving.abort()
    await call
    await expect.poll(() => cancels().filter(({ closed }) => closed)).toHaveLength(count)
    await expect.poll(unanswered).toBe(count)
  }
  await mcp.client.close()
  await expect.poll(() => world.gateway.metric('hopward_open_streams')).toBe(0)
  expect(await unanswered()).toBe(2)

  await (await world.mcp('retail/inventory', { ticket })).call('read-stock', { item: 'kettle' })
  expect(await unanswered()).toBe(0)
})
