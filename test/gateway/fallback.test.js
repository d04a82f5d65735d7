import { rmSync } from 'node:fs'
import { expect, test } from 'vitest'
import { issue } from '../../dist/cli/pki/authority.js'
import { hopward } from '../support/cli.js'
import { spiffeId } from '../support/company.js'
import { collect, message } from '../support/messages.js'
import { toYaml, useWorld } from '../support/world.js'

const world = useWorld()
const send = () => world.caller('retail/kiosk').send('retail/inventory', message('check-stock'))
const outcome = async () => (await send()).reason ?? 'allow'
const denies = (state) => world.gateway.metric('hopward_fallback_denies', { state })
const failing = () => world.gateway.metric('hopward_reload_failing', { what: 'policy' })
const STOP = toYaml({ deny: { incident: { from: 'retail/kiosk', to: '*' }, typo: { from: 'retail/kiosq', to: '*' } } })

test("a deny takes effect beside another file's mistake, and leaves when it is withdrawn", async () => {
  const { policy: lastGood } = await world.audit.find((await send()).decision)
  const events = world.client('retail/kiosk', 'retail/inventory').stream(message('check-stock', { text: 'hold' }))
  await events.next()
  // Large enough to be compiled in a worker.
  world.write('policies/acme.tenant.yaml', `${'# A comment\n'.repeat(2000)}allow: [`)
  world.write('policies/stop.yaml', STOP)

  await expect(collect(events)).rejects.toMatchObject({ reason: 'denied' })
  const { record } = await world.expectRefusal('denied', send)
  expect(record).toMatchObject({ rule: 'deny.incident', fallback: { lastGood, added: ['deny.incident'] } })
  expect(record.policy).not.toBe(lastGood)
  expect(await world.gateway.metric('hopward_policy_info', { hash: record.policy })).toBe(1)
  expect(await world.gateway.metric('hopward_policy_last_good_info', { hash: lastGood })).toBe(1)
  expect([await failing(), await denies('added'), await denies('skipped')]).toEqual([1, 1, 2])
  await expect
    .poll(() => world.gateway.logs.findLast(({ message }) => message === 'policy in force'))
    .toMatchObject({
      policy: record.policy,
      lastGood,
      added: [{ id: 'deny.incident' }],
      skipped: [{}, { id: 'deny.typo' }],
    })

  rmSync(world.path('policies/stop.yaml'))
  await expect.poll(outcome).toBe('allow')
  expect(await world.audit.find((await send()).decision)).toMatchObject({ policy: lastGood, fallback: { added: [] } })

  rmSync(world.path('policies/acme.tenant.yaml'))
  await expect.poll(failing).toBe(0)
  expect(await world.audit.find((await send()).decision)).not.toHaveProperty('fallback')
})

test('a deny in a sub-folder fails the reload, and is in force all the same', async () => {
  world.write('policies/team/stop.yaml', toYaml({ deny: { incident: { from: 'retail/kiosk', to: '*' } } }))
  await expect.poll(failing).toBe(1)
  await world.expectRefusal('denied', send)
  rmSync(world.path('policies/team'), { recursive: true })
  await expect.poll(failing).toBe(0)
})

test("a tenant file's scope counts at another tenant once that tenant grants it", async () => {
  const spiffe = spiffeId('guest/app')
  const agents = { 'guest/app': { identity: { spiffe }, startsChains: true, scopes: 'inventory:read' } }
  const call = { from: 'guest/app', to: 'retail/inventory/check-stock' }
  const allow = { guests: { ...call, crossTenant: true } }
  world.write('policies/guest.tenant.yaml', toYaml({ agents }))
  world.write('policies/retail.tenant.yaml', toYaml({ allow }))
  Object.assign(world.policy.agents, agents)
  const ask = () => world.caller('guest/app').send('retail/inventory', message('check-stock'))
  await expect.poll(async () => (await ask()).reason).toBe('missing_scope')
  await world.expectRefusal('missing_scope', ask)

  world.write(
    'policies/retail.tenant.yaml',
    toYaml({ allow, entitlements: { guests: { ...call, scopes: 'inventory:read' } } }),
  )
  await expect.poll(async () => (await ask()).reason).toBeUndefined()

  const cert = world.write('guest.pem', issue(world.authority, { uris: [spiffe] }).cert)
  const { stdout } = await hopward(['whoami', '--config', world.path('gateway.yaml'), '--cert', cert])
  expect(stdout).toContain('its own scopes count only in tenant guest')
  expect(stdout).toContain('entitlements.guests gives it inventory:read at retail/inventory/check-stock')
})
