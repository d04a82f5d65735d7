import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { message, skillsOf, stateOf } from '../support/messages.js'
import { useWorld } from '../support/world.js'

let rawCard = { name: 'raw' }
const world = useWorld({
  policy: ({ agents }) => Object.assign(agents['retail/raw'], { dispatch: 'free-text' }),
  agents: {
    'retail/raw': { wholeCard: () => rawCard },
    'retail/helpdesk': { skills: ['ask', 'refund', 'wire-money'] },
    'retail/inventory': { skills: ['check-stock', 'reserve', 'wire-money'] },
  },
})
const client = (target) => world.client('retail/storefront', target)

test.each([
  ['a free-text agent', 'retail/helpdesk', 'ask'],
  ['a by-skill agent, in a send that names none', 'retail/inventory', undefined],
])('a skill that only its card lists stops work for %s, from the first call on', async (_, target, skill) => {
  await world.restart()
  const { record, message: told } = await world.expectRefusal('not_allowed', () => client(target).send(message(skill)))
  expect(record).toMatchObject({
    detail: expect.stringContaining('"wire-money"'),
    facts: { unlistedSkills: ['wire-money'] },
  })
  expect(told).not.toContain('wire-money')
})

test('a by-skill agent still serves the skills that the policy lists, and cards agree', async () => {
  expect(stateOf(await client('retail/inventory').send(message('reserve')))).toBe('COMPLETED')
  expect(skillsOf(await client('retail/inventory').extendedCard())).toEqual(['check-stock', 'reserve'])
  expect(skillsOf(await client('retail/helpdesk').extendedCard())).toEqual([])
})

test('listing the skill opens the agent, and while it is unlisted a task can only be read and cancelled', async () => {
  const helpdesk = client('retail/helpdesk')
  await world.changePolicy(({ agents }) => Object.assign(agents['retail/helpdesk'].skills, { 'wire-money': {} }))
  const { id } = await helpdesk.send(message('ask', { text: 'need input' }))
  await world.changePolicy()

  await world.expectRefusal('not_allowed', () => helpdesk.send(message(undefined, { taskId: id })))
  expect(stateOf(await helpdesk.getTask(id))).toBe('INPUT_REQUIRED')
  expect(stateOf(await helpdesk.cancelTask(id))).toBe('CANCELED')
})

test('a deny that comes while a send waits for a card holds for that send', async () => {
  let show
  rawCard = new Promise((resolve) => {
    show = () => resolve({ name: 'raw' })
  })
  await world.restart()
  await world.expectRefusal('denied', async () => {
    const sending = world.caller('retail/kiosk').send('retail/raw', message('run'))
    await world.caller('retail/kiosk').card('retail/inventory')
    await world.changePolicy(({ deny }) => Object.assign(deny, { stop: { from: 'retail/kiosk', to: 'retail/raw' } }))
    show()
    return sending
  })
})

test('a card that failed slowly is waited for once it comes quickly', async () => {
  const send = () => world.caller('retail/kiosk').send('retail/raw', message('run'))
  await world.changePolicy()
  let fail
  rawCard = new Promise((resolve) => {
    fail = () => resolve('not a card')
  })
  await world.restart()
  await Promise.all([send(), sleep(400).then(fail)])
  rawCard = { name: 'raw', skills: [{ id: 'run' }, { id: 'wire-money' }] }
  await world.advanceClock(60_000)
  await world.expectRefusal('not_allowed', send)
})
