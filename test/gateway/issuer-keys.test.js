import { expect, test } from 'vitest'
import { startIssuer } from '../support/issuer.js'
import { collect, message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const names = ['by-uri', 'by-file', 'rotating', 'down', 'fading', 'aging', 'withdrawing', 'silent', 'flooded']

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
    Object.assign(config.issuers.aging, { refreshKeys: '500ms', maxKeyAge: '6s' })
    config.issuers.withdrawing.refreshKeys = '500ms'
    issuers.down.failing = true
    issuers.silent.silent = true
  },
})
const send = (caller) => caller.send('retail/inventory', message('check-stock'))
const statusFor = async (name, options) => (await send(world.caller(`retail/${name}`, options))).status
/** The gateway asks an issuer that is down at most once in five seconds. */
const afterCooldown = () => world.advanceClock(5000, { keep: true })
const sendUnknownKey = (issuer, kid) =>
  send(world.caller(undefined, { token: issuer.sign({ client_id: 'app' }, { header: { kid } }) }))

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
  await afterCooldown()
  await expect.poll(() => statusFor('down'), { interval: 200 }).toBe(200)
})

test('the first token of a rotated key works, even just after an unknown key id caused a fetch', async () => {
  expect(await statusFor('rotating')).toBe(200)
  await sendUnknownKey(world.issuers.rotating, 'unknown')
  await world.issuers.rotating.rotate()
  expect(await statusFor('rotating')).toBe(200)
})

test('known keys go on working while their issuer is down', async () => {
  expect(await statusFor('fading')).toBe(200)
  const issuer = world.issuers.fading
  issuer.failing = true
  await sendUnknownKey(issuer, 'new')
  expect(await statusFor('fading')).toBe(200)
})

test('the last good keys serve for maxKeyAge, then callers get 503 until the issuer is back', async () => {
  const caller = world.caller('retail/aging')
  expect((await send(caller)).status).toBe(200)
  world.issuers.aging.failing = true
  await expect.poll(() => world.gateway.logs.some(({ issuer, error }) => issuer === 'aging' && error)).toBe(true)
  const events = world.client('retail/aging', 'retail/inventory').stream(message('check-stock', { text: 'hold' }))
  await events.next()

  await world.advanceClock(6000, { keep: true })
  await expect(collect(events)).rejects.toMatchObject({ reason: 'unavailable' })
  await world.expectRefusal('unavailable', () => send(caller))
  expect(await statusFor('batch')).toBe(200)

  world.issuers.aging.failing = false
  await afterCooldown()
  await expect.poll(async () => (await send(caller)).status, { interval: 200 }).toBe(200)
})

test('a withdrawn key stops working after refreshKeys, also for a token that was accepted before', async () => {
  const issuer = world.issuers.withdrawing
  const old = world.caller('retail/withdrawing')
  expect((await send(old)).status).toBe(200)
  await issuer.rotate()
  issuer.jwks.keys.shift()
  await expect.poll(async () => (await send(old)).status, { interval: 200 }).toBe(401)
  expect(await statusFor('withdrawing')).toBe(200)
})

test('an issuer that never answers gives 503, and holds up nobody else', async () => {
  const waiting = send(world.caller('retail/silent'))
  expect(await statusFor('batch')).toBe(200)
  expect((await waiting).status).toBe(503)
})

test.each([
  ['up', false, [401]],
  ['down', true, [401, 503]],
])('many unknown key ids do not become many fetches while the issuer is %s', async (_, failing, statuses) => {
  const issuer = world.issuers.flooded
  issuer.failing = failing
  const [before, start] = [issuer.keyFetches + issuer.discoveries, Date.now()]
  for (let round = 0; round < 2; round++) {
    const replies = await Promise.all(
      Array.from({ length: 15 }, (_, n) => sendUnknownKey(issuer, `unknown-${round}-${n}`)),
    )
    for (const { status } of replies) expect(statuses).toContain(status)
  }
  const attempts = 1 + Math.ceil((Date.now() - start) / 1000)
  expect(issuer.keyFetches + issuer.discoveries - before).toBeLessThanOrEqual(2 * attempts)
})
