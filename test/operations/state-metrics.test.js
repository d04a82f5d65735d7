import { X509Certificate } from 'node:crypto'
import { expect, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { useWorld } from '../support/world.js'

const world = useWorld()
const served = (what) =>
  Promise.all(
    ['start', 'expiry'].map((end) => world.gateway.metric(`hopward_certificate_${end}_timestamp_seconds`, { what })),
  )
const inDays = (days) => new Date(Date.now() + days * 864e5)

function datesOf({ cert }) {
  const { validFrom, validTo } = new X509Certificate(cert)
  return [validFrom, validTo].map((date) => Date.parse(date) / 1000)
}

test("the listener's dates follow its certificate", async () => {
  const renewed = issue(world.authority, { ips: ['127.0.0.1'], notBefore: inDays(-2), notAfter: inDays(3) })
  world.write('certs/gateway.pem', renewed.cert)
  world.write('certs/gateway.key', renewed.key)
  await expect.poll(() => served('listener')).toEqual(datesOf(renewed))
})

test("a bundle's dates are those of its longest-lived root", async () => {
  expect(await served('bundle corp.test')).toEqual(datesOf(world.authority))
  const next = createAuthority({ name: 'next', notAfter: inDays(7000) })
  world.write('certs/corp.test.pem', world.authority.cert + next.cert)
  await expect.poll(() => served('bundle corp.test')).toEqual(datesOf(next))
})

test('the store and the process are reported', async () => {
  expect(await world.gateway.metric('hopward_store_up')).toBe(1)
  expect(await world.gateway.metric('process_resident_memory_bytes')).toBeGreaterThan(0)
})
