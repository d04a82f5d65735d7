import { createServer as createPlainServer } from 'node:http'
import { createServer } from 'node:https'
import { Agent } from 'undici'
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { ProxyRouter } from '../../dist/core/net/proxy.js'
import { grpc } from '../support/bindings/index.js'
import { hopward } from '../support/cli.js'
import { now } from '../support/issuer.js'
import { listen } from '../support/loopback.js'
import { message, stateOf } from '../support/messages.js'
import { startSdkAgent } from '../support/sdk-agent.js'
import { useWorld } from '../support/world.js'
import { checkStock, expectCaller, starter } from './calls.js'
import { startForwardProxy } from './forward-proxy.js'

const VARIABLES = ['HTTPS_PROXY', 'HTTP_PROXY', 'NO_PROXY'].flatMap((name) => [name, name.toLowerCase()])
const unset = Object.fromEntries(VARIABLES.map((name) => [name, '']))

describe('a gateway behind a proxy', () => {
  const ISSUER = 'https://idp.test'
  const claims = { iss: ISSUER, client_id: 'app', scope: 'inventory:read' }
  // An intermediate is enough for `ca`.
  const authority = createAuthority({ name: 'issuing', parent: createAuthority({ name: 'root' }) })
  const serverNames = new Set()
  const env = { ...unset }
  let proxy

  const world = useWorld({
    env,
    agents: {
      'retail/inventory': { start: (options) => startSdkAgent({ ...options, protocols: ['JSONRPC', 'GRPC'] }) },
    },
    policy({ agents }) {
      agents['retail/far'] = starter({ oauth: { issuer: 'far', client: 'app' } })
    },
    async config({ issuers }) {
      const tls = issue(authority, { dnsNames: ['idp.test', 'keys.test'] })
      const server = createServer(tls, ({ url, socket }, response) => {
        serverNames.add(socket.servername)
        const answers = {
          '/jwks': world.issuers.lab.jwks,
          '/token': { access_token: 'from-afar', token_type: 'Bearer' },
          '/introspect': { ...claims, active: true, aud: world.url, exp: now() + 60 },
        }
        const endpoints = { jwks_uri: 'https://keys.test/jwks', introspection_endpoint: `${ISSUER}/introspect` }
        response.end(JSON.stringify(answers[url] ?? { issuer: ISSUER, ...endpoints }))
      })
      const far = await listen(server)
      proxy = await startForwardProxy({ 'idp.test:443': far.port, 'keys.test:443': far.port }, 'ann:open@sesame')
      Object.assign(world.issuers, { far, proxy })
      const url = `http://ann:open%40sesame@${proxy.host}`
      Object.assign(env, { HTTPS_PROXY: url, http_proxy: url, grpc_proxy: url })
      const introspection = { clientId: 'gateway', clientSecret: 'secret' }
      issuers.far = { issuer: ISSUER, audience: world.url, ca: world.write('idp.pem', authority.cert), introspection }
    },
  })
  const jwt = () => world.issuers.lab.sign(claims)
  const whoami = async (more) =>
    hopward(['whoami', '--config', world.path('gateway.yaml'), `--token=${await jwt()}`], {
      env: { ...process.env, ...env, ...more },
    })

  test("discovers, fetches keys and introspects through it, with the issuer's own CA", async () => {
    for (const token of [jwt(), 'opaque']) {
      await expectCaller(world, 'retail/far', checkStock(world.caller(undefined, { token })))
    }
    expect(serverNames).toEqual(new Set(['idp.test', 'keys.test']))
    expect(world.audit.text() + JSON.stringify(world.gateway.logs)).not.toContain('sesame')
  })

  test("gets an upstream's token through it, with the token endpoint's own CA", async () => {
    const oauth = { tokenUrl: `${ISSUER}/token`, clientId: 'gateway', clientSecret: 'secret', ca: 'idp.pem' }
    await world.changeConfig(({ upstreams }) => Object.assign(upstreams['retail/inventory'], { oauth }))
    await checkStock(world.caller('retail/kiosk'))
    expect(world.received('retail/inventory').headers.authorization).toBe('Bearer from-afar')
    await world.changeConfig()
  })

  test('calls issuers on loopback, and agents by HTTP and gRPC, directly', async () => {
    await expectCaller(world, 'retail/batch', checkStock(world.caller('retail/batch')))
    const client = grpc.connect(world.caller('retail/kiosk'), `${world.url}/agents/retail/inventory/`)
    expect(stateOf(await client.send(message('check-stock')))).toBe('COMPLETED')
    expect(proxy.seen.filter((line) => !/^CONNECT (idp|keys)\.test:443$/.test(line))).toEqual([])
  })

  test('whoami uses it too', async () => {
    expect((await whoami()).stdout).toContain('retail/far')
  })

  test.each([
    ['a wrong password', () => `http://ann:not-sesame@${proxy.host}`, '407'],
    ['an unescaped password', () => `http://ann:1/sesame@${proxy.host}`, "HTTPS_PROXY is not a proxy's URL"],
    ['a stray percent sign', () => `http://ann:%sesame@${proxy.host}`, "HTTPS_PROXY is not a proxy's URL"],
    ['another scheme', () => `ftp://ann:sesame@${proxy.host}`, "HTTPS_PROXY is not a proxy's URL"],
  ])('%s is explained, and the password is not shown', async (_, url, cause) => {
    const { output } = await whoami({ HTTPS_PROXY: url() })
    expect(output).toContain(cause)
    expect(output).not.toContain('sesame')
  })
})

describe('the proxy variables', () => {
  const lookup = (_host, _options, done) => done(null, [{ address: '127.0.0.1', family: 4 }])
  let server
  let proxy
  beforeAll(async () => {
    server = await listen(createPlainServer((_, response) => response.end('{}')))
    proxy = await startForwardProxy({ [`idp.corp.test:${server.port}`]: server.port })
  })
  afterAll(() => Promise.all([server.stop(), proxy.stop()]))
  afterEach(() => vi.unstubAllEnvs())

  function routerWith(variables) {
    for (const [name, value] of Object.entries({ ...unset, ...variables })) vi.stubEnv(name, value)
    return new ProxyRouter({ lookup })
  }

  test.each([
    [{}, true],
    [{ NO_PROXY: 'idp.corp.test' }, false],
    [{ no_proxy: 'other.test, .CORP.test' }, false],
    [{ NO_PROXY: 'corp.test' }, false],
    [{ NO_PROXY: '*.corp.test' }, false],
    [{ NO_PROXY: 'localhost,*' }, false],
    [{ NO_PROXY: 'orp.test,idp.corp.test:1,10.0.0.0/8' }, true],
  ])('with %j, a name goes to the proxy: %s', async (variables, proxied) => {
    const router = routerWith({ HTTP_PROXY: proxy.host, ...variables })
    const url = new URL(`http://idp.corp.test:${server.port}/`)
    proxy.seen.length = 0
    expect(await router.fetchJson(url)).toEqual({})
    expect(proxy.seen).toEqual(proxied ? [`GET ${url.host}`] : [])
    await router.destroy()
  })

  // These dial nothing.
  test.each([
    ['https://192.0.2.7', { NO_PROXY: '.svc,192.0.2.0/24' }, true],
    ['https://192.0.2.7', { NO_PROXY: '192.0.2.128/25,192.0.2.0/99' }, false],
    ['https://[2001:db8::1]', { NO_PROXY: '2001:db8::1' }, true],
    ['https://localhost', {}, true],
    ['https://[::1]', {}, true],
    ['http://idp.test', {}, true],
    ['https://idp.test', { https_proxy: '', HTTP_PROXY: 'proxy.test:3128' }, true],
  ])('%s with %j is direct: %s', (url, variables, direct) => {
    const router = routerWith({ https_proxy: proxy.host, ...variables })
    expect(router.dispatcherFor(new URL(url)) instanceof Agent).toBe(direct)
  })
})
