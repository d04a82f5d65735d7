import { expect, test } from 'vitest'
import { startIssuer } from '../support/issuer.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const names = ['by-uri', 'by-file', 'rotating', 'down', 'fading']

const world = useWorld({
  policy({ agents }) {
    for (const issuer of names) {
      agents[`retail/${issuer}`] = { identity: { oauth: { issuer, client: 'app' } }, startsChains: true }
    }
  },
  async config(config, world) {
    const { issuers, url: audience } = world
    for (const name of names) {
      issuers[name] = await startIssuer({ audience, alg: name === 'by-uri' ? 'RS256' : 'ES256' })
      config.issuers[name] = { issuer: issuers[name].url, audience }
    }
    Object.assign(config.issuers['by-uri'], { issuer: 'https://idp.test', jwksUri: `${issuers['by-uri'].url}/jwks` })
    config.issuers['by-file'].jwksFile = world.write('keys/by-file.json', JSON.stringify(issuers['by-file'].jwks))
    issuers.down.failing = true
  },
})
const send = (caller) => caller.send('retail/inventory', message('check-stock'))
const statusFor = async (name, options) => (await send(world.caller(`retail/${name}`, options))).status

test('RSA keys come from a JWKS address, with no discovery', async () => {
  expect(await statusFor('by-uri', { claims: { iss: 'https://idp.test' } })).toBe(200)
})

test('keys come from a file, which is followed when it changes', async () => {
  const issuer = world.issuers['by-file']
  const old = world.caller('retail/by-file')
  expect((await send(old)).status).toBe(200)

  await issuer.rotate()
  world.write('keys/by-file.json', JSON.stringify({ keys: issuer.jwks.keys.slice(1) }))
  await expect.poll(() => statusFor('by-file'), { interval: 200 }).toBe(200)
  await world.expectRefusal('unauthenticated', () => send(old))
  expect(issuer.keyFetches).toBe(0)
})

test('an issuer that is down gives 503, fails nobody else, and is used once it is back', async () => {
  await world.expectRefusal('unavailable', () => send(world.caller('retail/down')))
  expect(await statusFor('batch')).toBe(200)

  world.issuers.down.failing = false
  await expect.poll(() => statusFor('down'), { interval: 200 }).toBe(200)
})

test('a rotated key is fetched', async () => {
  expect(await statusFor('rotating')).toBe(200)
  await world.issuers.rotating.rotate()
  await expect.poll(() => statusFor('rotating'), { interval: 200, timeout: 45_000 }).toBe(200)
})

test('known keys go on working while their issuer is down', async () => {
  expect(await statusFor('fading')).toBe(200)
  const issuer = world.issuers.fading
  issuer.failing = true
  await send(world.caller(undefined, { token: issuer.sign({ client_id: 'app' }, { header: { kid: 'new' } }) }))
  expect(await statusFor('fading')).toBe(200)
})

test('many unknown key ids do not become many fetches', async () => {
  const { lab } = world.issuers
  const before = lab.keyFetches
  for (let round = 0; round < 20; round++) {
    const token = lab.sign({ client_id: 'batch' }, { header: { kid: `unknown-${round}` } })
    expect((await send(world.caller(undefined, { token }))).status).toBe(401)
  }
  expect(lab.keyFetches - before).toBeLessThanOrEqual(3)
})
