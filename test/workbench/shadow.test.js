import { expect, test } from 'vitest'
import { message } from '../support/messages.js'
import { toYaml, useWorld } from '../support/world.js'

/** Tighter for the kiosk, and looser for Acme. */
function candidate({ allow, deny }) {
  deny.trial = { from: ['retail/kiosk'], to: ['retail/inventory'] }
  allow['acme-checks-stock'].to = ['retail/inventory']
}

const world = useWorld({
  config(config, world) {
    world.write('candidate/company.yaml', toYaml(world.editedPolicy(candidate)))
    config.shadowPolicies = 'candidate'
  },
})
const disagreements = () => world.gateway.metric('hopward_shadow_disagreements_total')
const send = (name, skill) => world.caller(name).send('retail/inventory', message(skill))
const recordOf = async (name, skill) => world.audit.find((await send(name, skill)).decision)

test('a call on which both agree leaves no trace of the shadow', async () => {
  const before = await disagreements()
  expect(await recordOf('retail/storefront', 'check-stock')).not.toHaveProperty('shadow')
  const { record } = await world.expectRefusal('missing_scope', () =>
    world.caller('retail/storefront', { scopes: ['orders:read'] }).send('retail/inventory', message('reserve')),
  )
  expect(record).not.toHaveProperty('shadow')
  expect(await disagreements()).toBe(before)
})

test('a call that only the shadow refuses goes through, and is recorded and counted', async () => {
  const [before, received] = [await disagreements(), world.agents['retail/inventory'].received.length]
  const record = await recordOf('retail/kiosk', 'check-stock')
  expect(record).toMatchObject({
    decision: 'allow',
    shadow: { decision: 'deny', reason: 'denied', rule: 'deny.trial' },
  })
  expect(world.agents['retail/inventory'].received).toHaveLength(received + 1)
  expect(await disagreements()).toBe(before + 1)
})

test('the shadow grants nothing, and the caller learns nothing of it', async () => {
  const before = await disagreements()
  const { record, text, headers } = await world.expectRefusal('not_allowed', () => send('acme/buyer', 'reserve'))
  expect(record.shadow).toMatchObject({ decision: 'allow' })
  expect(text + JSON.stringify(headers)).not.toMatch(/shadow/i)
  expect(await disagreements()).toBe(before + 1)
})

test('it is reloaded, and a broken one never holds up a change to the live policy', async () => {
  world.write('candidate/company.yaml', toYaml(world.editedPolicy()))
  await expect.poll(async () => (await recordOf('retail/kiosk', 'check-stock')).shadow).toBeUndefined()

  world.write('candidate/company.yaml', 'not: [a policy')
  await expect.poll(() => world.gateway.metric('hopward_reload_failing')).toBe(1)
  expect(await recordOf('retail/kiosk', 'check-stock')).toMatchObject({ decision: 'allow' })
  await world.changePolicy(candidate)
  await world.expectRefusal('denied', () => send('retail/kiosk', 'check-stock'))
})
