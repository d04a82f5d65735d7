import { describe, expect, test } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { walk } from '../support/chains.js'
import { service } from '../support/company.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const through = (bot, sub) => [['retail/batch', `${bot}/ask`, 'retail/planner/plan'], { claims: { sub } }]

describe.each(bindings)('an agent that serves several over $name', (binding) => {
  const world = useWorld({
    binding,
    policy(policy) {
      policy.tenants.push('globex')
      policy.agents = {
        'retail/batch': policy.agents['retail/batch'],
        'acme/bot': service('acme/bot', { ask: { mayCall: ['retail/planner'] } }),
        'globex/bot': service('globex/bot', { ask: { mayCall: ['retail/planner'] } }),
        'retail/planner': service('retail/planner', { plan: { mayCall: ['retail/memory'] } }),
        'retail/memory': service('retail/memory', { keep: {} }),
      }
      policy.allow = { all: { from: '*', to: '*', crossTenant: true, for: ['acme', 'globex'] } }
      policy.require = {}
    },
  })
  const memory = async (path, options) =>
    world.client('retail/planner', 'retail/memory', { ticket: (await walk(world, path, options)).ticket })

  async function keep(client) {
    const { id, contextId } = await client.send(message('keep', { contextId: 'session-1' }))
    expect(contextId).toBe('session-1')
    return { id, context: world.received('retail/memory').contextId }
  }

  test.each([
    ['tenants', through('acme/bot', 'ann'), through('globex/bot', 'ann')],
    ['token subjects', through('acme/bot', 'bea'), through('acme/bot', 'cy')],
  ])('keeps the tasks and contexts of two %s apart', async (_, one, other) => {
    const [first, second] = [await memory(...one), await memory(...other)]
    const [firsts, seconds] = [await keep(first), await keep(second)]
    expect(seconds.context).not.toBe(firsts.context)
    await world.expectRefusal('task_not_found', () => second.getTask(firsts.id))
    await world.expectRefusal('task_not_found', () => second.cancelTask(firsts.id))
    await world.expectRefusal('task_not_found', () => second.send(message('keep', { taskId: firsts.id })))
    if (binding.features.includes('listTasks')) {
      expect((await second.listTasks()).tasks.map(({ id }) => id)).toEqual([seconds.id])
    }

    const later = await memory(...one)
    expect((await later.getTask(firsts.id)).id).toBe(firsts.id)
    expect((await keep(later)).context).toBe(firsts.context)
  })
})
