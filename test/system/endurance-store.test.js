import { expect, test } from 'vitest'
import { message } from '../support/messages.js'
import { shareKeys } from '../support/replicas.js'
import { useValkey } from '../support/valkey.js'
import { useWorld } from '../support/world.js'
import { onlyRawAgent, outcomesOf, underLoad } from './endurance/mixed-load.js'
import { AGENT } from './endurance/protocols.js'

const valkey = useValkey()
const world = useWorld({
  policy: onlyRawAgent,
  async config(config, world) {
    await shareKeys(config, world)
    config.store = { url: valkey.url }
  },
})
const setMemory = (bytes) => valkey.admin.config('SET', 'maxmemory', bytes)

test.each([
  ['is killed', () => valkey.kill(), () => valkey.start()],
  ['freezes', () => valkey.freeze(), () => valkey.start()],
  ['runs out of memory', () => setMemory(1), () => setMemory(0)],
])('the shared store %s under load', async (_, fail, mend) => {
  const load = await underLoad(world, async ({ note }) => {
    await fail()
    // A lane whose agent has answered is waiting for the store, so these sends are new ones.
    const send = async () => note('retail/kiosk', await world.caller('retail/kiosk').send(AGENT, message('run')))
    try {
      for (const _ of [1, 2, 3]) expect(await send()).toBe('unavailable')
    } finally {
      await mend()
    }
  })
  expect(outcomesOf(load)).toEqual(['unavailable'])
})

test('the gateway and the shared store are killed together', async () => {
  const load = await underLoad(world, async () => {
    await Promise.all([valkey.kill(), world.restart()])
    await valkey.start()
  })
  expect(outcomesOf(load)).toContain('disconnected')
})
