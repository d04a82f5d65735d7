import { once } from 'node:events'
import { connect } from 'node:net'
import { pipeline } from 'node:stream'
import { createServer } from 'node:tls'
import { describe, expect, onTestFinished, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { spend } from '../../dist/store/store.js'
import { storeContract } from '../support/store-contract.js'
import { heldBy, newCounter, newStore, ownedTask } from '../support/stores.js'
import { REDIS, useValkey } from '../support/valkey.js'

describe('Valkey', () => {
  const valkey = useValkey()
  const place = (settings) => newStore({ url: valkey.url, ...settings })
  storeContract(() => ({ url: valkey.url }))

  test.each([
    ['localhost', 'localhost'],
    ['127.0.0.1', false],
  ])('behind TLS at %s it is sent the server name %s, and its CA may be an intermediate', async (host, name) => {
    const authority = createAuthority({ name: 'issuing', parent: createAuthority({ name: 'root' }) })
    const names = []
    const front = createServer(issue(authority, { dnsNames: ['localhost'], ips: ['127.0.0.1'] }), (socket) => {
      names.push(socket.servername)
      pipeline(socket, connect(new URL(valkey.url).port, '127.0.0.1'), socket, () => {})
    })
    await once(front.listen(0, '127.0.0.1'), 'listening')
    onTestFinished(() => void front.close())
    const url = `rediss://${host}:${front.address().port}`
    const store = await (await newStore({ url, ca: 'ca.pem' }, { 'ca.pem': authority.cert })).open()
    expect(await store.claim(ownedTask(), heldBy('ann'))).toMatchObject({ owner: 'ann' })
    expect(names).toEqual([name])
  })

  test('prefixes keep deployments apart', async () => {
    const [one, other] = [await (await place({ prefix: 'a:' })).open(), await (await place({ prefix: 'a:b:' })).open()]
    await other.claim(ownedTask('1'), heldBy('ann'))
    expect(await one.get(ownedTask('1'))).toBeUndefined()
    expect((await one.entries().next()).done).toBe(true)
  })

  test('counters expire by themselves, and owners never', async () => {
    const store = await (await place({ prefix: 'lifetimes:' })).open()
    await store.claim(ownedTask(), heldBy('ann'))
    await spend(store, newCounter(), 1)
    const lifetimes = async (kind) =>
      Promise.all((await valkey.admin.keys(`lifetimes:${kind} *`)).map((key) => valkey.admin.ttl(key)))
    expect(await lifetimes('holding')).toEqual([-1])
    expect((await lifetimes('counter'))[0]).toBeGreaterThan(500)
  })

  test('a format that this release does not know is not used', async () => {
    await valkey.admin.set('future:format', '99')
    const store = await (await place({ prefix: 'future:' })).open()
    await expect(store.claim(ownedTask(), heldBy('ann'))).rejects.toThrow(/store format 99/)
    expect(await valkey.admin.keys('future:*')).toEqual(['future:format'])
  })

  test('a setting that lets it forget is warned of', async () => {
    await valkey.admin.config('SET', 'maxmemory-policy', 'allkeys-lru')
    onTestFinished(() => valkey.admin.config('SET', 'maxmemory-policy', 'noeviction'))
    const { open, logs } = await place()
    await open()
    await expect
      .poll(() => logs.filter(({ level }) => level === 'warn'))
      .toMatchObject([{ setting: 'maxmemory-policy' }])
  })
})

describe('Redis', () => {
  const redis = useValkey({ program: REDIS })
  storeContract(() => ({ url: redis.url }))
})

describe('Valkey with mutual TLS and passwords', () => {
  const authority = createAuthority({ name: 'store.test' })
  const client = issue(authority, { dnsNames: ['gateway.test'] })
  const tls = { ca: authority.cert, ...issue(authority, { ips: ['127.0.0.1'] }) }
  const valkey = useValkey({ tls, settings: { requirepass: 'open sesame' } })
  const files = {
    'ca.pem': authority.cert,
    'other-ca.pem': createAuthority({ name: 'other.test' }).cert,
    'client.pem': client.cert,
    'client.key': client.key,
  }
  const usual = { password: 'open sesame', ca: 'ca.pem', cert: 'client.pem', key: 'client.key' }
  const place = (settings) => newStore({ url: valkey.tlsUrl, ...usual, ...settings }, files)

  test('takes the default user, and one that is confined to its prefix', async () => {
    await valkey.admin.acl('SETUSER', 'gateway', 'on', '>p@ss/word', '~own:*', '+@all', '-@admin')
    for (const settings of [{}, { username: 'gateway', password: 'p@ss/word', prefix: 'own:' }]) {
      const store = await (await place(settings)).open()
      expect(await store.claim(ownedTask(), heldBy('ann'))).toMatchObject({ owner: 'ann' })
    }
  })

  test.each([
    ['a wrong password', () => ({ password: 'not sesame' }), /WRONGPASS/],
    ['no password', () => ({ password: undefined }), /NOAUTH/],
    ['another CA', () => ({ ca: 'other-ca.pem' }), /certificate/],
    ['a name that its certificate lacks', () => ({ url: valkey.tlsUrl.replace('127.0.0.1', 'localhost') }), /altnames/],
    ['no client certificate', () => ({ cert: undefined, key: undefined }), /certificate|closed|ECONNRESET|EPIPE/],
  ])('with %s it counts as down, and the log says why', async (_, settings, cause) => {
    const { open, logs } = await place(settings())
    await expect((await open()).get(ownedTask())).rejects.toThrow(/the store is down/)
    await expect.poll(() => JSON.stringify(logs)).toMatch(cause)
    expect(JSON.stringify(logs)).not.toContain('sesame')
  })
})
