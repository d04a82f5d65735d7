import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { addApprovals, approvalsConfig, approver, untilHeld } from '../support/approvals.js'
import { bindings } from '../support/bindings/index.js'
import { envelope } from '../support/caller.js'
import { ERAS, STOCK, useMcpWorld } from '../support/mcp-world.js'
import { collect, message, order, stateOf } from '../support/messages.js'
import { PORTAL, someone } from '../support/people-world.js'
import { useWorld } from '../support/world.js'

const ID = /[0-9a-f]{8}-[0-9a-f-]{27}/

function configure(config) {
  approvalsConfig()(config)
  config.limits = { keepAliveInterval: '50ms' }
}

function approveRuns(policy) {
  addApprovals(policy)
  policy.require.runs = { to: 'retail/raw/run', approval: { by: 'treasury' } }
}

describe.each(bindings)('$name', (binding) => {
  const world = useWorld({ binding, policy: approveRuns, config: configure })
  const portal = (who) => world.client(PORTAL, 'retail/orders', who)

  test('a call waits for a second person, who sees all of it, and then goes on once', async () => {
    const [asker, boss, text] = [someone(), approver(world), randomUUID()]
    const before = world.requestCount()
    const sent = portal(asker).send(message('place-order', { text, data: { amount: 500, to: [{ iban: 'DE02' }] } }))
    const request = await boss.find(text)
    expect(request).toMatchObject({
      chain: [PORTAL],
      person: { sub: asker.person },
      target: 'retail/orders',
      skill: 'place-order',
      rules: [{ id: 'require.four-eyes', by: ['treasury'], approved: false }],
    })
    expect(JSON.stringify(JSON.parse(request.content))).toContain('"to":[{"iban":"DE02"}]')
    expect(world.requestCount()).toBe(before)

    expect((await boss.approve(request.id, 'agreed')).json).toEqual({ id: request.id, status: 'approved' })
    expect(stateOf(await sent)).toBe('COMPLETED')
    expect(world.requestCount()).toBe(before + 1)
    const { decisionId } = world.received('retail/orders').message.metadata.hopward
    expect((await world.audit.find(decisionId)).approval).toEqual({
      id: request.id,
      decisions: [{ decision: 'approve', by: { iss: world.issuers.lab.url, sub: boss.person }, why: 'agreed' }],
    })
  })

  test('a held stream carries the events after an approval, and the refusal after a rejection', async () => {
    const [asker, boss] = [someone(), approver(world)]
    const stream = (text) => collect(portal(asker).stream(order(500, { text }))).catch((error) => error)
    const [good, bad] = [randomUUID(), randomUUID()]
    const [approved, rejected] = [stream(good), stream(bad)]
    const [first, second] = [await boss.find(good), await boss.find(bad)]
    // A third stream, opened later, shows when the keep-alives have begun.
    const body = envelope('SendStreamingMessage', { message: message('run') })
    const later = await world.caller(PORTAL, asker).open('/agents/retail/raw/', { body })
    expect(later.headers['hopward-approval']).toMatch(ID)
    later.destroy()

    await boss.approve(first.id)
    expect(stateOf((await approved).at(-1))).toBe('COMPLETED')
    const before = world.requestCount()
    await boss.reject(second.id)
    expect((await rejected).message).toContain('rejected')
    expect(world.requestCount()).toBe(before)
  })

  test('a resend joins the request, and other content does not', async () => {
    await world.changeConfig((config) => Object.assign(config.approvals, { hold: '0s' }))
    const [asker, boss] = [someone(), approver(world)]
    const pending = async (data, metadata) => {
      const send = () => portal(asker).send(message('place-order', { data, metadata }))
      const { message: said, record } = await world.expectRefusal('approval_pending', send)
      expect(said).toContain(record.approval.id)
      return record.approval.id
    }
    const id = await pending({ amount: 500, to: 'a' })
    expect(await pending({ to: 'a', amount: 500 }, { traceparent: 'other' })).toBe(id)
    await boss.approve(id)
    expect(await pending({ amount: 500, to: 'b' })).not.toBe(id)
    expect(stateOf(await portal(asker).send(message('place-order', { data: { amount: 500, to: 'a' } })))).toBe(
      'COMPLETED',
    )
    expect(await pending({ amount: 500, to: 'a' })).not.toBe(id)
  })
})

function approveWrites(policy) {
  addApprovals(policy)
  policy.require.writes = { to: `${STOCK}/write-stock`, approval: { by: 'treasury' } }
}

describe.each(ERAS)('MCP: $name', (setup) => {
  const world = useMcpWorld({ ...setup, policy: approveWrites }, configure)
  const desktop = (who) => world.mcp('retail/desktops', who)

  test('a held tool call reports progress, and gives its result once it is approved', async () => {
    const [mcp, boss, item] = [await desktop(someone()), approver(world), randomUUID()]
    expect((await mcp.lists()).tools).toContain('write-stock')
    const notes = []
    const result = mcp.call('write-stock', { item, count: 3 }, { onprogress: (note) => notes.push(note) })
    const { id } = await boss.find(item)
    await expect.poll(() => notes.length).toBeGreaterThan(1)
    expect(notes[0].message).toContain(id)
    expect(notes[1].progress).toBeGreaterThan(notes[0].progress)
    await boss.approve(id)
    expect(await result).toContain(item)
  })

  test('a client that was told to wait sends the call again, with a progress token this time', async () => {
    const [mcp, boss, item] = [await desktop(someone()), approver(world), randomUUID()]
    const held = mcp.call('write-stock', { item, count: 3 }).catch((error) => error)
    await untilHeld(world, 1)
    await boss.reject((await boss.find(item)).id)
    expect((await held).message).toContain('rejected')

    await world.changeConfig((config) => Object.assign(config.approvals, { hold: '0s' }))
    const refusal = await world.expectRefusal('approval_pending', () => mcp.call('write-stock', { item, count: 4 }))
    await boss.approve(ID.exec(refusal.message)[0])
    expect(await mcp.call('write-stock', { item, count: 4 }, { onprogress() {} })).toContain(item)
  })
})
