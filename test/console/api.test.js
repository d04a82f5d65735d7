import { parse } from 'devalue'
import { expect, test } from 'vitest'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { hopward } from '../support/cli.js'
import { message } from '../support/messages.js'
import { toYaml, useWorld } from '../support/world.js'

const token = newSecret()
const apiKey = newSecret()
const world = useWorld({
  policy({ agents }) {
    agents['retail/legacy'] = { identity: { apiKey: digestSecret(apiKey) }, startsChains: true }
  },
  config: (config) => Object.assign(config, { console: { port: 0, token: digestSecret(token) } }),
})

function get(path, { headers = { authorization: `Bearer ${token}` }, ...init } = {}) {
  const { consolePort } = world.gateway.logs.find((entry) => entry.message === 'listening')
  return fetch(`http://127.0.0.1:${consolePort}${path}`, { headers, ...init })
}
const json = async (path) => (await get(path)).json()
const API = ['/api/policy', '/api/status', '/api/decisions']

test.each(API)('%s needs the console token, even on loopback', async (path) => {
  for (const authorization of ['', `Bearer ${newSecret()}`, `Bearer ${apiKey}`, `Bearer ${digestSecret(token)}`]) {
    expect((await get(`${path}?token=${token}`, { headers: { authorization } })).status).toBe(401)
  }
  expect((await get(path)).status).toBe(200)
})

test.each(API)('%s only reads, and is on no other listener', async (path) => {
  expect((await get(path, { method: 'POST' })).status).toBe(404)
  expect((await world.gateway.admin(path)).status).toBe(404)
  await world.expectRefusal('unauthenticated', () => world.caller(undefined, { token }).request(path))
})

test('the page holds no data, and may load nothing from elsewhere', async () => {
  const response = await get('/', { headers: {} })
  expect(await response.text()).not.toContain('retail')
  const policy = response.headers.get('content-security-policy')
  expect(policy).toContain("default-src 'none'")
  expect(policy).not.toMatch(/unsafe|\*|https?:/)
})

test('the policy comes without the hashes of secrets', async () => {
  const text = await (await get('/api/policy')).text()
  expect(parse(text).policy.parties.get('retail/legacy').startsChains).toBe(true)
  expect(text).not.toContain(digestSecret(apiKey).slice(7, 27))
  const legacy = world.caller(undefined, { headers: { 'x-api-key': apiKey } })
  expect((await legacy.card('retail/inventory')).status).toBe(200)
})

test('the feed gives what is new, with the task that a send created and the calls that were made', async () => {
  const { cursor } = await json('/api/decisions')
  const sent = await world.caller('acme/buyer').send('retail/inventory', message('check-stock'))
  const refused = await world.caller('acme/buyer').send('retail/inventory', message('reserve'))

  const feed = await json(`/api/decisions?after=${cursor}`)
  expect(feed.records).toMatchObject([
    { id: sent.decision, decision: 'allow', task: sent.json.result.task.id },
    { id: refused.decision, reason: 'not_allowed' },
  ])
  expect(feed.used).toEqual([{ caller: 'acme/buyer', target: 'retail/inventory', calls: 1 }])
  expect((await json(`/api/decisions?after=${feed.cursor}`)).records).toEqual([])
})

test('the feed keeps only the latest decisions', async () => {
  const { capacity } = await json('/api/decisions')
  const caller = world.caller('retail/kiosk')
  for (let batch = 0; batch <= capacity / 50; batch++) {
    await Promise.all(Array.from({ length: 50 }, () => caller.card('retail/nobody')))
  }
  const last = await caller.card('retail/nobody')
  const { records } = await json('/api/decisions')
  expect(records).toHaveLength(capacity)
  expect(records.at(-1).id).toBe(last.decision)
})

test('the status shows a broken policy and an agent that failed', async () => {
  await world.agents['retail/helpdesk'].stop()
  await world.expectRefusal('upstream_failed', () =>
    world.caller('retail/batch').send('retail/helpdesk', message('ask')),
  )
  world.write('policies/company.yaml', 'agnets: {}')

  await expect
    .poll(async () => (await json('/api/status')).reloads)
    .toEqual([{ what: 'policy', error: expect.stringContaining('agnets') }, { what: 'configuration' }])
  const status = await json('/api/status')
  expect(status.upstreams.find(({ name }) => name === 'retail/helpdesk').lastFailure.detail).toMatch(
    /ECONNREFUSED|closed/,
  )
  expect(status).toMatchObject({
    store: { kind: 'embedded' },
    certificates: [{ what: 'listener' }, { what: 'bundle corp.test' }],
  })
  await world.changePolicy()
})

test('the status says that gateway.yaml is broken, without quoting it', async () => {
  await world.changeConfig(({ upstreams }) => Object.assign(upstreams['retail/raw'], { headers: { 'x key': 'hush' } }))
  const { reloads } = await json('/api/status')
  expect(reloads).toContainEqual({ what: 'configuration', error: expect.stringContaining('cannot be used') })
  expect(JSON.stringify(reloads)).not.toContain('hush')
  await world.changeConfig()
})

test.each([
  ['no token', { port: 0 }, /token is missing/],
  ['a token that is not a hash', { token }, /never the secret itself/],
  ['plain HTTP beyond loopback', { host: '0.0.0.0', token: digestSecret(token) }, /plain HTTP beyond loopback/],
])('a console with %s is refused', async (_, settings, cause) => {
  const file = world.write('other.yaml', toYaml({ ...world.config, console: settings }))
  const { code, output } = await hopward(['serve', '--dry-run', '--config', file])
  expect(output).toMatch(cause)
  expect(output).not.toContain(token)
  expect(code).toBe(2)
})

test('there is no console unless one is configured', async () => {
  delete world.config.console
  await world.restart()
  expect(world.gateway.logs.find((entry) => entry.message === 'listening').consolePort).toBeUndefined()
})
