import { describe, expect, onTestFinished, test } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { hopward } from '../support/cli.js'
import { collect, hold, message, order, stateOf } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const OPEN = { text: 'need input' }

describe.each(bindings)('the end of a chain over $name', (binding) => {
  const world = useWorld({
    binding,
    policy({ agents }) {
      agents['retail/orders'].skills['hand-off'] = { outlivesTask: true, mayCall: ['finance/payments/charge'] }
    },
  })
  const storefront = () => world.client('retail/storefront', 'retail/orders')
  const payments = (ticket) => world.client('retail/orders', 'finance/payments', { ticket })
  const pay = (ticket, fields) => payments(ticket).send(message('charge', fields))
  const record = (ticket) => world.client('finance/payments', 'finance/ledger', { ticket }).send(message('record'))
  const revoke = (id) => hopward(['revoke', '--config', world.path('gateway.yaml'), '--chain', id])

  /** What an agent was given with a send. */
  async function given(agent, sending) {
    const { id } = await sending
    const { ticket, message } = world.received(agent)
    return { id, ticket, chainId: message.metadata.hopward.chainId }
  }
  const start = (first = order(10, OPEN)) => given('retail/orders', storefront().send(first))
  const startPayment = ({ ticket }) => given('finance/payments', pay(ticket, OPEN))

  test.each([
    ['a completed task', () => storefront().send(order())],
    ['a message', () => storefront().send(order(10, { text: 'chat' }))],
    ['a stream that has completed', () => collect(storefront().stream(order()))],
  ])('%s ends its ticket, and the record names the remedy', async (_, send) => {
    const { ticket } = await given('retail/orders', send())
    const refusal = await world.expectRefusal('chain_ended', () => pay(ticket))
    expect(refusal.record.detail).toContain('outlivesTask')
  })

  test('an end that is seen by polling counts', async () => {
    const { id, ticket } = await given(
      'retail/orders',
      storefront().send(order(10, { text: 'hold' }), { returnImmediately: true }),
    )
    expect(stateOf(await pay(ticket))).toBe('COMPLETED')
    world.agents['retail/orders'].release(id)
    await expect.poll(async () => stateOf(await storefront().getTask(id))).toBe('COMPLETED')
    await world.expectRefusal('chain_ended', () => pay(ticket))
  })

  test('every ticket of a task ends with it, and the tasks that it started keep theirs', async () => {
    const first = await start()
    const payment = await startPayment(first)
    const second = await start(message(undefined, { taskId: first.id }))
    expect(second.chainId).toBe(first.chainId)

    for (const { ticket } of [first, second]) await world.expectRefusal('chain_ended', () => pay(ticket))
    expect(stateOf(await record(payment.ticket))).toBe('COMPLETED')
  })

  test('an ended ticket reads and cancels what its task sent to, and no other task of the same owner', async () => {
    const [mine, other] = [await start(), await start()]
    const [started, continued, unrelated] = [
      await startPayment(mine),
      await startPayment(other),
      await startPayment(other),
    ]
    await pay(mine.ticket, { ...OPEN, taskId: continued.id })
    await storefront().send(message(undefined, { taskId: mine.id }))

    const ended = payments(mine.ticket)
    for (const { id } of [started, continued]) {
      expect(stateOf(await ended.getTask(id))).toBe('INPUT_REQUIRED')
      expect(stateOf(await ended.cancelTask(id))).toBe('CANCELED')
    }
    await world.expectRefusal('chain_ended', () => ended.getTask(unrelated.id))
    await world.expectRefusal('chain_ended', () => ended.cancelTask(unrelated.id))
    expect((await ended.extendedCard()).skills ?? []).toEqual([])
  })

  test('a cancel ends everything beneath the task, and nothing beside it', async () => {
    const [cancelled, other] = [await start(), await start()]
    const [beneath, beside] = [await startPayment(cancelled), await startPayment(other)]
    await storefront().cancelTask(cancelled.id)

    await world.expectRefusal('chain_ended', () => pay(cancelled.ticket))
    await world.expectRefusal('chain_ended', () => record(beneath.ticket))
    expect(stateOf(await record(beside.ticket))).toBe('COMPLETED')
  })

  test('`outlivesTask` keeps a ticket past the answer, but not past a cancel that the agent refuses', async () => {
    const { id, ticket } = await start(message('hand-off'))
    expect(stateOf(await pay(ticket))).toBe('COMPLETED')
    await expect(storefront().cancelTask(id)).rejects.toMatchObject({ kind: expect.stringContaining('NotCancelable') })
    await world.expectRefusal('chain_ended', () => pay(ticket))
  })

  test.each([
    ['not_allowed', ({ allow }) => Object.assign(allow['retail-agents'], { from: ['retail/kiosk'] })],
    ['not_delegable', ({ agents }) => Object.assign(agents['retail/orders'].skills['place-order'], { mayCall: [] })],
    ['denied', ({ deny }) => Object.assign(deny, { closed: { from: '*', to: 'retail/orders' } })],
  ])('an earlier call that is now %s stops new work beneath it', async (reason, edit) => {
    const payment = await startPayment(await start())
    const ledger = world.client('finance/payments', 'finance/ledger', { ticket: payment.ticket })
    const { id } = await ledger.send(message('record', OPEN))
    onTestFinished(() => world.changePolicy())
    await world.changePolicy(edit)

    const refusal = await world.expectRefusal(reason, () => record(payment.ticket))
    expect(refusal.record.detail).toMatch(/^call \d of the chain/)
    expect(stateOf(await ledger.cancelTask(id))).toBe('CANCELED')
  })

  test('a revoked chain can only be cancelled, its streams end, and another goes on', async () => {
    const [revoked, other] = [await start(), await start()]
    const [stream, otherStream] = [
      await hold(payments(revoked.ticket), 'charge'),
      await hold(payments(other.ticket), 'charge'),
    ]
    const ending = collect(stream.events).catch((error) => error)
    expect(await revoke(revoked.chainId.toUpperCase())).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^Revoked/),
    })

    expect(await ending).toMatchObject({ reason: 'revoked' })
    await world.expectRefusal('revoked', () => pay(revoked.ticket))
    await world.expectRefusal('revoked', () => payments(revoked.ticket).getTask(stream.id))
    await world.expectRefusal('revoked', () => payments(revoked.ticket).cancelTask(otherStream.id))
    await world.expectRefusal('revoked', () => pay(other.ticket, { taskId: stream.id }))
    await world.expectRefusal('revoked', () => storefront().send(message(undefined, { taskId: revoked.id })))
    await world.expectRefusal('revoked', () => collect(storefront().subscribe(revoked.id)))
    expect(stateOf(await storefront().getTask(revoked.id))).toBe('INPUT_REQUIRED')
    expect(stateOf(await payments(revoked.ticket).cancelTask(stream.id))).toBe('CANCELED')

    world.agents['finance/payments'].release(otherStream.id)
    expect(stateOf((await collect(otherStream.events)).at(-1))).toBe('COMPLETED')
    expect(stateOf(await pay(other.ticket))).toBe('COMPLETED')
  })
})
