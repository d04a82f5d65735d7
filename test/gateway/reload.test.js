import { renameSync, rmSync, symlinkSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { createCaller } from '../support/caller.js'
import { spiffeId } from '../support/company.js'
import { collect, message } from '../support/messages.js'
import { toYaml, useWorld } from '../support/world.js'

const denyKiosk = ({ deny }) => Object.assign(deny, { incident: { from: ['retail/kiosk'], to: ['*'] } })
const send = (caller) => caller.send('retail/inventory', message('check-stock'))
const outcome = async (caller) => (await send(caller)).reason ?? 'allow'

describe('a policy folder', () => {
  const world = useWorld()
  const failing = () => world.gateway.metric('hopward_reload_failing', { what: 'policy' })

  test('a new file takes effect on an open connection, without waiting for its tests', async () => {
    const kiosk = world.caller('retail/kiosk')
    const before = await world.audit.find((await send(kiosk)).decision)
    const emergency = {
      version: 1,
      deny: { incident: { from: ['retail/kiosk'], to: ['*'] } },
      tests: [{ path: ['retail/kiosk', 'retail/inventory/check-stock'], expect: 'allow' }],
    }
    world.write('policies/emergency.yml', toYaml(emergency))
    await expect.poll(() => outcome(kiosk)).toBe('denied')
    const { record } = await world.expectRefusal('denied', () => send(kiosk))
    expect(record.policy).not.toBe(before.policy)

    rmSync(world.path('policies/emergency.yml'))
    await expect.poll(() => outcome(kiosk)).toBe('allow')
  })

  test('a broken policy leaves the last good one in force, and says so until it is mended', async () => {
    expect(await failing()).toBe(0)
    await world.changePolicy((policy) => {
      denyKiosk(policy)
      policy.allow['acme-checks-stock'].to = ['retail/inventory/check-stok']
    })

    expect(await failing()).toBe(1)
    const entry = () => world.gateway.logs.find(({ message }) => message === 'reload failed')
    await expect.poll(entry).toMatchObject({ level: 'error' })
    expect(JSON.stringify(entry())).toMatch(/company\.yaml:\d+.*check-stok/)
    await world.expectRefusal('denied', () => send(world.caller('retail/kiosk')))
    expect(await outcome(world.caller('acme/buyer'))).toBe('allow')
    expect((await world.gateway.admin('/readyz')).status).toBe(200)

    await world.changePolicy(denyKiosk)
    expect(await failing()).toBe(0)
    await world.expectRefusal('denied', () => send(world.caller('retail/kiosk')))
  })

  test('a withdrawn rule closes the tasks that it let a caller make, and its open streams', async () => {
    const acme = world.client('acme/buyer', 'retail/inventory')
    const events = acme.stream(message('check-stock', { text: 'hold' }))
    const { task } = (await events.next()).value
    await world.changePolicy(({ allow }) => delete allow['acme-checks-stock'])

    await expect(collect(events)).rejects.toMatchObject({ reason: 'not_allowed' })
    await world.expectRefusal('not_allowed', () => acme.getTask(task.id))
  })
})

describe('files mounted as Kubernetes does', () => {
  let generation = 0
  let files

  /** Writes a whole new set of files, and then moves the one link through which all of them are reached. */
  function mount(world, changes) {
    files = { ...files, ...changes }
    const folder = `..${++generation}`
    for (const [name, text] of Object.entries(files)) world.write(`mount/${folder}/${name}`, text)
    symlinkSync(folder, world.path('mount/..next'))
    renameSync(world.path('mount/..next'), world.path('mount/..data'))
    rmSync(world.path(`mount/..${generation - 1}`), { recursive: true, force: true })
  }

  const world = useWorld({
    config(config, world) {
      const { cert, key } = issue(world.authority, { ips: ['127.0.0.1'] })
      const bundle = world.authority.cert
      mount(world, { 'company.yaml': toYaml(world.policy), 'tls.crt': cert, 'tls.key': key, 'ca.crt': bundle })
      for (const name of Object.keys(files)) symlinkSync(`..data/${name}`, world.path(`mount/${name}`))
      config.policies = 'mount'
      config.tls = { cert: 'mount/tls.crt', key: 'mount/tls.key' }
      config.trustDomains['corp.test'].bundle = 'mount/ca.crt'
    },
  })

  test('a policy is followed through one swap after another', async () => {
    const kiosk = world.caller('retail/kiosk')
    expect(await outcome(kiosk)).toBe('allow')
    mount(world, { 'company.yaml': toYaml(world.editedPolicy(denyKiosk)) })
    await expect.poll(() => outcome(kiosk)).toBe('denied')
    mount(world, { 'company.yaml': toYaml(world.editedPolicy()) })
    await expect.poll(() => outcome(kiosk)).toBe('allow')
  })

  test('a replaced root admits its callers, and ends the connections and streams of the old one', async () => {
    const next = createAuthority({ name: 'corp.test, next' })
    const certificate = issue(next, { uris: [spiffeId('retail/kiosk')] })
    const old = world.caller('retail/kiosk')
    expect(await outcome(old)).toBe('allow')
    const events = world.client('retail/kiosk', 'retail/inventory').stream(message('check-stock', { text: 'hold' }))
    await events.next()

    mount(world, { 'ca.crt': next.cert })
    await expect.poll(() => outcome(world.caller('retail/kiosk', { certificate })), { interval: 100 }).toBe('allow')
    await world.expectRefusal('unauthenticated', () => send(old))
    await expect(collect(events)).rejects.toMatchObject({ reason: 'unauthenticated' })
  })

  test('a renewed server certificate is served, but not before its key has arrived', async () => {
    const next = createAuthority({ name: 'server, next' })
    const { cert, key } = issue(next, { ips: ['127.0.0.1'] })
    const statusTrusting = async ({ cert: ca }) =>
      (await createCaller({ url: world.url, tls: { ca } }).request('/.well-known/jwks.json')).status

    mount(world, { 'tls.crt': cert })
    await expect.poll(() => world.gateway.metric('hopward_reload_failing')).toBe(1)
    expect(await statusTrusting(world.authority)).toBe(200)

    mount(world, { 'tls.key': key })
    await expect.poll(() => statusTrusting(next), { interval: 100 }).toBe(200)
  })
})
