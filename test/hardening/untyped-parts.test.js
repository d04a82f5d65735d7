import { expect, test } from 'vitest'
import { everyBinding, noVersion, rpcSendV03 } from '../support/wire.js'
import { useWorld } from '../support/world.js'

const world = useWorld({ agents: { 'retail/orders': everyBinding } })

/** The kinds of the parts that reach the agent. */
async function kindsForwarded(kind) {
  const { requests } = world.agents['retail/orders']
  const before = requests.length
  const body = rpcSendV03('place-order', { parts: [{ kind, data: { amount: 10 } }] })
  await world.caller('retail/kiosk').request('/agents/retail/orders/', { body, headers: noVersion })
  return requests.slice(before).map(({ text }) => JSON.parse(text).params.message.parts[0].kind)
}

test('0.3 inputs count only in a part that the agent will take for data', async () => {
  expect(await kindsForwarded('data')).toEqual(['data'])
  for (const kind of [undefined, null, '']) expect([[], ['data']]).toContainEqual(await kindsForwarded(kind))
})
