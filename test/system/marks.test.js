import { describe, expect, test } from 'vitest'
import { walk } from '../support/chains.js'
import { marksSuite, storedMarksSuite, useMarksWorld } from '../support/marks-suite.js'
import { memoryContract } from '../support/memory-contract.js'
import { message } from '../support/messages.js'
import { startReplica } from '../support/replicas.js'
import { useCluster } from '../support/replicated-stores.js'
import { REDIS, useValkey } from '../support/valkey.js'

describe('the embedded store', () => storedMarksSuite(useMarksWorld()))

describe('Valkey', () => {
  const valkey = useValkey()
  const marked = useMarksWorld(() => ({ url: valkey.url }))
  const { world, chains, newOrigin } = marked
  marksSuite(marked)
  storedMarksSuite(marked)
  const untilStore = (up) => expect.poll(() => world.gateway.metric('hopward_store_up')).toBe(up)

  test('a mark that one replica sets holds at another, through a conversation too', async () => {
    const other = await startReplica(world, (config) => delete config.outbound)
    const [maker, visitor] = await chains(2)
    await visitor.at('retail/hr', other).getTask((await maker.chat()).id)
    await maker.mark()
    for (const chain of [maker, visitor]) await chain.isMarked('send', other)
  })

  test('marks add no step in the store to a delegated call, and a policy without them adds none anywhere', async () => {
    const [chain] = await chains(1)
    const steps = async (call) => {
      const monitor = await valkey.admin.monitor()
      const plans = []
      const done = new Promise((resolve) =>
        monitor.on('monitor', (_, words) => (words[0] === 'echo' ? resolve() : plans.push(...words))),
      )
      await call()
      await valkey.admin.echo('done')
      await done
      monitor.disconnect()
      // A look at flags alone is the watch over open streams.
      return plans.filter((word) => word.startsWith('{"blocking"') && /needsRoom|bearers|"write":true/.test(word))
    }
    for (const skill of ['print', 'post', 'inbox']) expect(await steps(() => chain.mail(skill))).toHaveLength(1)

    await world.withPolicy((policy) => {
      policy.deny = {}
      for (const { skills, tools } of [...Object.values(policy.agents), ...Object.values(policy.mcpServers)])
        for (const skill of Object.values(skills ?? tools ?? {})) delete skill.marks
    })
    const hr = world.client('retail/batch', 'retail/hr', newOrigin())
    const { id, contextId } = await hr.send(message('salaries'))
    expect(await steps(() => Promise.all([hr.getTask(id), hr.listTasks()]))).toEqual([])
    const turn = await steps(() => hr.send(message('salaries', { contextId })))
    expect(turn.map((plan) => JSON.parse(plan))).toMatchObject([{ write: false }])
  })

  test('with the store down, a call that sets or reads marks is refused, and the marks come back with it', async () => {
    const origin = newOrigin()
    const [chain] = await chains(1, origin)
    const tools = await world.mcp('retail/batch', origin)
    await chain.mark()
    await valkey.kill()
    await untilStore(0)
    await world.expectRefusal('unavailable', () => chain.mail())
    for (const tool of ['read-stock', 'write-stock'])
      await world.expectRefusal('unavailable', () => tools.call(tool, { item: 'kettle', count: 1 }))
    await valkey.start()
    await untilStore(1)
    await chain.isMarked()
  })

  test('a store that has lost its marks ends the chains that bore them', async () => {
    const [chain] = await chains(1)
    await chain.mark()
    await valkey.admin.flushall()
    await walk(world, ['retail/batch', 'retail/assistant/help'])
    await world.expectRefusal('chain_ended', () => chain.mail())
  })
})

describe('a Redis Cluster', () => {
  const cluster = useCluster({ program: REDIS })
  memoryContract(() => cluster.settings())
})
