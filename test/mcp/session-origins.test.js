import { expect, test } from 'vitest'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { STOCK, useMcpWorld, WITH_SESSIONS } from '../support/mcp-world.js'

const world = useMcpWorld(WITH_SESSIONS)
const read = { name: 'read-stock', arguments: { item: 'kettle' } }
const chainOf = (sub) => walk(world, ['retail/batch', 'retail/inventory/check-stock'], { claims: { sub } })
const inSession = ({ session }, { ticket }) => world.raw('retail/inventory', { session, ticket })
const answerOf = async (raw) => (await raw.post('tools/call', read)).message.result?.content[0].text

test("a session that was opened for one subject's chain is not another's, and the record names the remedy", async () => {
  const [ann, bob] = [await chainOf('ann'), await chainOf('bob')]
  const opened = await world.ready('retail/inventory', { ticket: ann.ticket })
  const { record } = await world.expectRefusal('task_not_found', () => inSession(opened, bob).post('tools/call', read))
  expect(record.detail).toContain('sharedSessions')
  await world.expectRefusal('task_not_found', () => inSession(opened, bob).post('tools/list'))
  await world.expectRefusal('task_not_found', () => inSession(opened, bob).request({ method: 'GET' }))
  expect(await answerOf(inSession(opened, await chainOf('ann')))).toBe('12 of kettle')
})

test('`sharedSessions` ties a session to its opener alone', async () => {
  await world.withPolicy(({ mcpServers }) => Object.assign(mcpServers[STOCK], { sharedSessions: true }))
  const opened = await world.ready('retail/inventory')
  for (const sub of ['ann', 'bob']) expect(await answerOf(inSession(opened, await chainOf(sub)))).toBe('12 of kettle')
  await world.expectRefusal('task_not_found', () =>
    world.raw('retail/kiosk', { session: opened.session }).post('tools/call', read),
  )
})

test('an ended ticket calls no tool and takes no session, but may end its own', async () => {
  const ann = await chainOf('ann')
  const [own, fresh] = [
    await world.ready('retail/inventory', { ticket: ann.ticket }),
    await world.ready('retail/inventory'),
  ]
  await world.client('retail/batch', 'retail/inventory', { claims: { sub: 'ann' } }).cancelTask(ann.taskId)

  for (const one of [own, fresh])
    await world.expectRefusal('chain_ended', () => inSession(one, ann).post('tools/call', read))
  expect(await answerOf(inSession(fresh, await chainOf('bob')))).toBe('12 of kettle')
  expect((await own.request({ method: 'DELETE' })).status).toBe(200)
})

test("a revocation ends a session's stream", async () => {
  const { ticket, message } = await chainOf('ann')
  const stream = await (await world.ready('retail/inventory', { ticket })).stream()
  await hopward(['revoke', '--config', world.path('gateway.yaml'), '--chain', message.metadata.hopward.chainId])
  await expect.poll(() => stream.ended).toBe(true)
  expect(JSON.parse(stream.events.at(-1).data).error.data.reason).toBe('revoked')
})
