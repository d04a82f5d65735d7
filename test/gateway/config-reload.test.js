import { expect, onTestFinished, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { usualScopes } from '../support/company.js'
import { collect, hold, message, stateOf } from '../support/messages.js'
import { startSdkAgent } from '../support/sdk-agent.js'
import { toYaml, useWorld } from '../support/world.js'

const INVENTORY = 'retail/inventory'
const world = useWorld()
const send = (name, fields) => world.caller(name).send(INVENTORY, message('check-stock', fields))
const streamOf = (name, target = INVENTORY, skill = undefined) => hold(world.client(name, target), skill)
const logged = (text) => world.gateway.logs.findLast((entry) => entry.message.includes(text))

/** Changes gateway.yaml until the test ends. */
function withConfig(edit) {
  onTestFinished(() => world.changeConfig())
  return world.changeConfig(edit)
}

async function expectToFinish({ id, events }, target = INVENTORY) {
  world.agents[target].release(id)
  expect(stateOf((await collect(events)).at(-1))).toBe('COMPLETED')
}

test('new calls go to an upstream that has moved, and its open streams stay where they are', async () => {
  const moved = await startSdkAgent({ name: INVENTORY, skills: ['check-stock', 'reserve'] })
  onTestFinished(moved.stop)
  const stream = await streamOf('retail/kiosk')
  await withConfig(({ upstreams }) => Object.assign(upstreams, { [INVENTORY]: moved.upstream }))

  expect((await send('retail/kiosk')).status).toBe(200)
  expect(moved.received).toHaveLength(1)
  await expectToFinish(stream)
})

test('a removed upstream is not found and its streams end, until it is added again', async () => {
  const [ended, other] = [await streamOf('retail/kiosk'), await streamOf('retail/batch', 'retail/helpdesk', 'ask')]
  const ending = collect(ended.events).catch((error) => error)
  await world.changeConfig(({ upstreams }) => delete upstreams[INVENTORY])
  expect(await ending).toMatchObject({ reason: 'not_found' })
  await world.expectRefusal('not_found', () => send('retail/kiosk'))

  await world.changeConfig()
  expect((await send('retail/kiosk')).status).toBe(200)
  await expectToFinish(other, 'retail/helpdesk')
})

test.each([
  ['removed', ({ issuers }) => delete issuers.lab],
  ['narrowed to other clients', ({ issuers }) => Object.assign(issuers.lab, { clients: ['other'] })],
])("an issuer that is %s loses its known tokens and their streams, and nobody else's", async (_, edit) => {
  const batch = world.caller('retail/batch', { token: await world.issuers.lab.token('batch', usualScopes) })
  expect((await batch.send(INVENTORY, message('check-stock'))).status).toBe(200)
  const [ended, other] = [await streamOf('retail/batch'), await streamOf('acme/buyer')]
  const ending = collect(ended.events).catch((error) => error)
  await withConfig(edit)

  expect(await ending).toMatchObject({ reason: 'unauthenticated' })
  await world.expectRefusal('unauthenticated', () => batch.send(INVENTORY, message('check-stock')))
  await expectToFinish(other)
})

test('a stream goes on under a changed issuer that still takes its token', async () => {
  const stream = await streamOf('retail/batch')
  await withConfig(({ issuers }) => Object.assign(issuers.lab, { clients: ['batch', 'other'] }))
  await expectToFinish(stream)
})

test('a limit holds for new calls, on connections that are open too, and fetches no keys again', async () => {
  const kiosk = world.caller('retail/kiosk')
  const large = () => kiosk.send(INVENTORY, message('check-stock', { text: 'x'.repeat(2000) }))
  await send('retail/batch')
  expect((await large()).status).toBe(200)
  const { keyFetches } = world.issuers.lab
  await withConfig((config) => Object.assign(config, { limits: { maxBodyBytes: 1024 } }))

  await world.expectRefusal('too_large', large)
  expect((await send('retail/batch')).status).toBe(200)
  expect(world.issuers.lab.keyFetches).toBe(keyFetches)
})

test('what needs a restart is named and left alone, and the rest is applied', async () => {
  await world.changeConfig((config) => {
    config.audit.file = 'other.jsonl'
    config.limits = { maxBodyBytes: 1024 }
  })
  await expect.poll(() => logged('only at a restart')).toMatchObject({ level: 'warn', keys: ['audit'] })
  expect(await world.gateway.metric('hopward_restart_needed')).toBe(1)
  await world.expectRefusal('too_large', () => send('retail/kiosk', { text: 'x'.repeat(2000) }))

  await world.changeConfig()
  expect(await world.gateway.metric('hopward_restart_needed')).toBe(0)
})

test('an edit that cannot be used changes nothing, until the file that it lacks arrives', async () => {
  const failing = () => world.gateway.metric('hopward_reload_failing', { what: 'configuration' })
  world.write('lab.json', 'not keys')
  await withConfig(({ issuers, upstreams }) => {
    delete upstreams[INVENTORY]
    issuers.lab.jwksFile = 'lab.json'
  })
  expect(await failing()).toBe(1)
  await expect.poll(() => logged('reload failed')?.error).toContain('lab.json')
  expect((await send('retail/batch')).status).toBe(200)

  world.write('lab.json', JSON.stringify(world.issuers.lab.jwks))
  await expect.poll(failing).toBe(0)
  await world.expectRefusal('not_found', () => send('retail/batch'))
})

test('a dry run warns of a misspelt upstream before it is saved', async () => {
  const config = { ...world.config, upstreams: { 'retail/inventroy': world.config.upstreams[INVENTORY] } }
  const { code, stderr } = await hopward(['serve', '--dry-run', '--config', world.write('next.yaml', toYaml(config))])
  expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringContaining(`did you mean "${INVENTORY}"`) })
})
