import { expect, test } from 'vitest'
import { STATELESS, STOCK, useMcpWorld } from '../support/mcp-world.js'

const world = useMcpWorld({
  ...STATELESS,
  policy(policy) {
    policy.totals = { writeOffs: { to: `${STOCK}/write-off`, max: 3, per: 'caller', every: '3650d' } }
  },
})

test('a tool call spends again when it is resent with the answer to a question', async () => {
  const mcp = await world.mcp('retail/storefront')
  expect(await mcp.call('write-off')).toBe('written off: broken')

  // The question and its answer took two. An answer to no question counts like any call.
  const raw = await world.ready('retail/storefront')
  const inputResponses = { why: { action: 'accept', content: { why: 'lost' } } }
  const answered = () => raw.post('tools/call', { name: 'write-off', arguments: {}, inputResponses })
  expect((await answered()).text).toContain('written off: lost')
  await world.expectRefusal('over_total', answered)
})
