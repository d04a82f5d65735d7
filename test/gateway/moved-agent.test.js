import { expect, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const MOVED = 'retail/inventory'
const world = useWorld({ config: ({ upstreams }) => Object.assign(upstreams[MOVED], { path: '/stock' }) })

const params = { message: message('check-stock') }

test.each([
  ['a JSON-RPC call', '/', { body: envelope('SendMessage', params) }],
  ['a faulty JSON-RPC call', '', { body: envelope('NoSuchMethod', {}) }],
  ['a REST call', '/message:send', { body: JSON.stringify(params) }],
  ['a REST read', '/tasks/one', {}],
  ['a 0.3 REST read', '/v1/tasks/one', {}],
  ['a request for the card', '/.well-known/agent-card.json', {}],
])("a moved agent's old address answers %s as an unused one does", async (_, rest, request) => {
  const before = world.requestCount()
  for (const caller of [world.caller(), world.caller('retail/kiosk')]) {
    const seenAt = async (name) => {
      const { status, text, headers } = await caller.request(`/agents/${name}${rest}`, request)
      expect(headers['hopward-reason']).toBeDefined()
      const body = text.replaceAll(headers['hopward-decision'], '')
      return [status, body, headers['content-type'], headers['hopward-reason']]
    }
    expect(await seenAt(MOVED)).toEqual(await seenAt('retail/missing'))
  }
  expect(world.requestCount()).toBe(before)
})
