import { createServer } from 'node:http'
import { expect, test } from 'vitest'
import { MAX_FETCHED_BYTES } from '../../dist/core/net/fetch-json.js'
import { listen } from '../support/loopback.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

/** Each would lead to the right keys, if the gateway went along with it. */
const answers = {
  plain: (response, keys) => response.end(keys),
  redirected: (response) => response.writeHead(302, { location: '/plain' }).end(),
  oversized: (response, keys) => response.end(keys + ' '.repeat(MAX_FETCHED_BYTES)),
}

const world = useWorld({
  policy({ agents }) {
    for (const issuer of Object.keys(answers)) {
      agents[`retail/${issuer}`] = { identity: { oauth: { issuer, client: 'app' } }, startsChains: true }
    }
  },
  async config(config, { issuers, url: audience }) {
    const keys = JSON.stringify(issuers.lab.jwks)
    issuers.keyServer = await listen(createServer(({ url }, response) => answers[url.slice(1)](response, keys)))
    for (const name of Object.keys(answers)) {
      config.issuers[name] = {
        issuer: `https://${name}.test`,
        audience,
        jwksUri: `${issuers.keyServer.origin}/${name}`,
      }
    }
  },
})

test('keys that come by a redirect or past the size limit are not used', async () => {
  function send(name) {
    const token = world.issuers.lab.token('app', ['inventory:read'], { iss: `https://${name}.test` })
    return world.caller(undefined, { token }).send('retail/inventory', message('check-stock'))
  }
  expect((await send('plain')).status).toBe(200)
  await world.expectRefusal('unavailable', () => send('redirected'))
  await world.expectRefusal('unavailable', () => send('oversized'))
})
