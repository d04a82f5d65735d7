import { decodeJwt } from 'jose'
import { describe, expect, test } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { collect, hold, message, order, stateOf } from '../support/messages.js'
import { addPeople, PORTAL, reach, revokePerson, STAFF, someone } from '../support/people-world.js'
import { useWorld } from '../support/world.js'

describe.each(bindings)('$name', (binding) => {
  const world = useWorld({ binding, policy: addPeople })
  const portal = (who) => world.client(PORTAL, 'retail/orders', who)
  const payments = ({ ticket }) => world.client('retail/orders', 'finance/payments', { ticket })

  test('two people use one web app: one may pay, and every agent learns who asked', async () => {
    const [payer, other] = [someone(), someone(STAFF)]
    await reach(world, payer, 3)
    const person = { iss: world.issuers.lab.url, sub: payer.person }
    for (const agent of ['retail/orders', 'finance/payments', 'finance/ledger']) {
      const { headers, message } = world.received(agent)
      const told = { person, people: ['staff', 'treasury'] }
      expect(decodeJwt(headers['hopward-identity'])).toMatchObject(told)
      expect(headers.authorization).toBeUndefined()
      expect(await world.audit.find(message.metadata.hopward.decisionId)).toMatchObject(told)
    }

    const held = await reach(world, other)
    const { record } = await world.expectRefusal('not_allowed', () => payments(held).send(message('charge')))
    expect(record).toMatchObject({ hop: 2, person: { sub: other.person }, people: ['staff'] })
  })

  test("revoking a person stops their chains and streams, and nobody else's, and they can start anew", async () => {
    const [leaver, other] = [someone(), someone()]
    const [first, second, others] = [await reach(world, leaver), await reach(world, leaver), await reach(world, other)]
    const delegated = await hold(payments(first), 'charge')
    const otherStream = await hold(payments(others), 'charge')
    const direct = await hold(world.client(PORTAL, 'retail/inventory', leaver))
    const endings = [delegated, direct].map(({ events }) => collect(events).catch((error) => error))
    expect(await revokePerson(world, leaver)).toMatchObject({ code: 0 })

    for (const held of [first, second])
      await world.expectRefusal('revoked', () => payments(held).send(message('charge')))
    for (const ending of endings) expect(await ending).toMatchObject({ reason: 'revoked' })
    await world.expectRefusal('revoked', () => portal(leaver).send(order(10, { taskId: first.taskId })))
    expect(stateOf(await payments(first).cancelTask(delegated.id))).toBe('CANCELED')

    world.agents['finance/payments'].release(otherStream.id)
    expect(stateOf((await collect(otherStream.events)).at(-1))).toBe('COMPLETED')
    expect(stateOf(await payments(others).send(message('charge')))).toBe('COMPLETED')
    expect(stateOf(await payments(await reach(world, leaver)).send(message('charge')))).toBe('COMPLETED')
  })
})
