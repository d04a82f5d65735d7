import { createServer } from 'node:https'
import { expect, onTestFinished, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { listen } from '../support/loopback.js'
import { message } from '../support/messages.js'
import { World } from '../support/world.js'

test("an issuer's private CA is replaced without a restart", async () => {
  const authority = createAuthority({ name: 'issuer.test' })
  const world = new World({
    async config({ issuers }) {
      const { jwks_uri } = await (await fetch(`${issuers.lab.issuer}/.well-known/openid-configuration`)).json()
      const jwks = await (await fetch(jwks_uri)).text()
      const server = createServer(issue(authority, { ips: ['127.0.0.1'] }), (_, response) => response.end(jwks))
      onTestFinished((await listen(server)).stop)
      const ca = world.write('issuer-ca.pem', createAuthority({ name: 'other.test' }).cert)
      Object.assign(issuers.lab, { ca, jwksUri: `https://127.0.0.1:${server.address().port}/`, refreshKeys: '500ms' })
    },
  })
  await world.start()
  onTestFinished(() => world.stop())
  const send = () => world.caller('retail/batch').send('retail/inventory', message('check-stock'))

  await world.expectRefusal('unavailable', send)
  world.write('issuer-ca.pem', authority.cert)
  await expect.poll(async () => (await send()).status).toBe(200)
})
