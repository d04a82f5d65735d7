import { expect, test } from 'vitest'
import { message, stateOf } from '../support/messages.js'
import { useOutboundWorld } from '../support/outbound.js'

const world = useOutboundWorld()

test('an agent calls with no credential', async () => {
  const task = await world.clientThrough('retail/kiosk', 'retail/inventory').send(message('check-stock'))
  expect(stateOf(task)).toBe('COMPLETED')
})
