import { X509Certificate } from 'node:crypto'
import { once } from 'node:events'
import { get } from 'node:https'
import { expect, test } from 'vitest'
import { issue } from '../../dist/cli/pki/authority.js'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'
import { button, region, textOf, useBrowser } from './console-browser.js'

const token = newSecret()
let serial
let expiry
const world = useWorld({
  config: (config) => {
    serial = newCertificate()
    config.console = { port: 0, token: digestSecret(token), tls: { cert: 'console.pem', key: 'console.key' } }
  },
})
const open = useBrowser()

/** Gives its serial number. */
function newCertificate() {
  const { cert, key } = issue(world.authority, { ips: ['127.0.0.1'] })
  world.write('console.pem', cert)
  world.write('console.key', key)
  expiry = Date.parse(new X509Certificate(cert).validTo) / 1000
  return new X509Certificate(cert).serialNumber
}

const host = () => `127.0.0.1:${world.gateway.logs.find((entry) => entry.message === 'listening').consolePort}`

/** On a new connection, which verifies the certificate. The browser does not know the test's authority. */
async function askStatus(headers) {
  const request = get(`https://${host()}/api/status`, { ca: world.authority.cert, agent: false, headers })
  const [response] = await once(request, 'response')
  const answer = { status: response.statusCode, serial: response.socket.getPeerCertificate().serialNumber }
  response.resume()
  return answer
}

test('a console with tls shows its own certificate, still needs the token, and answers no plain HTTP', async () => {
  const headers = { authorization: `Bearer ${token}` }
  expect(await askStatus(headers)).toEqual({ status: 200, serial })
  expect(await askStatus()).toEqual({ status: 401, serial })
  await expect(fetch(`http://${host()}/api/status`, { headers })).rejects.toThrow('fetch failed')
})

test('a page signs in over TLS, and stays live while the certificate is renewed, which the metrics follow', async () => {
  const page = await open(`https://${host()}/#token=${token}`, { ignoreHTTPSErrors: true })
  await button(page, 'retail/orders').waitFor()
  expect(page.url()).not.toContain(token)
  await page.getByRole('link', { name: 'Decisions' }).click()

  serial = newCertificate()
  await expect.poll(askStatus).toEqual({ status: 401, serial })
  await world.expectRefusal('not_allowed', () =>
    world.client('acme/buyer', 'retail/inventory').send(message('reserve')),
  )
  await page.getByRole('button', { name: /acme\/buyer.*not_allowed/ }).waitFor()

  await page.getByRole('link', { name: 'Status' }).click()
  await textOf(region(page, 'Reloads')).toMatch(/console certificate\s+OK/)
  await textOf(region(page, 'Certificates')).toMatch(/console/i)
  expect(await world.gateway.metric('hopward_certificate_expiry_timestamp_seconds', { what: 'console' })).toBe(expiry)
})
