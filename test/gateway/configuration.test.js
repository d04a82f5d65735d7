import { expect, test } from 'vitest'
import { issue } from '../../dist/cli/pki/authority.js'
import { loadConfig } from '../../dist/config/load.js'
import { hopward } from '../support/cli.js'
import { message } from '../support/messages.js'
import { toYaml, useWorld } from '../support/world.js'

const world = useWorld({
  config({ upstreams }) {
    upstreams['retail/inventory'].path = '/'
    delete upstreams['finance/payments']
  },
})

test("a sidecar's agent is at the root, and its card says so", async () => {
  const acme = world.caller('acme/buyer')
  const card = (await acme.request('/.well-known/agent-card.json')).json
  expect(card.supportedInterfaces[0].url).toBe(`${world.url}/`)
  const client = world.binding.connect(acme, world.url, { discover: true })
  expect((await client.send(message('check-stock'))).artifacts).toHaveLength(1)
})

test('a policy may name agents that this gateway does not front', async () => {
  await world.expectRefusal('not_found', () => world.caller('retail/orders').card('finance/payments'))
})

test.each([
  ['a misspelt key', (config) => Object.assign(config, { dataDri: 'data' }), /broken\.yaml:\d+[\s\S]*dataDir/],
  [
    'a variable that is not set',
    // biome-ignore lint/suspicious/noTemplateCurlyInString: the gateway fills this in
    (config) => Object.assign(config, { dataDir: '${NO_SUCH_VARIABLE}' }),
    /NO_SUCH_VARIABLE/,
  ],
  [
    'plain HTTP to an agent beyond loopback',
    ({ upstreams }) => Object.assign(upstreams['retail/orders'], { url: 'http://orders.test/a2a' }),
    /unsafePlaintext/,
  ],
  [
    'plain HTTP to an issuer beyond loopback',
    ({ issuers }) => Object.assign(issuers.lab, { issuer: 'http://idp.test' }),
    /unsafePlaintext/,
  ],
  ['an issuer without an audience', ({ issuers }) => delete issuers.lab.audience, /audience/],
  [
    "a key that is not the certificate's",
    ({ tls }) => Object.assign(tls, { key: world.write('other.key', issue(world.authority).key) }),
    /other\.key|gateway\.pem/,
  ],
  [
    'a bundle that is no certificate',
    ({ trustDomains }) => Object.assign(trustDomains['corp.test'], { bundle: world.write('notes.pem', 'to do') }),
    /notes\.pem/,
  ],
  [
    'a bundle without a CA',
    ({ trustDomains }) => {
      const { cert } = issue(world.authority, { spiffeId: 'spiffe://corp.test/team' })
      trustDomains['corp.test'].bundle = world.write('team.pem', cert)
    },
    /team\.pem/,
  ],
  [
    'a broken policy',
    (config) => Object.assign(config, { policies: world.write('typo.yaml', 'version: 1\nalow: {}\n') }),
    /typo\.yaml:2/,
  ],
  ['a port that is taken', () => {}, /EADDRINUSE|in use/],
])('the gateway does not start with %s, and says why', async (_, spoil, cause) => {
  const config = { ...structuredClone(world.config), dataDir: 'other-data' }
  spoil(config)
  const { code, stderr } = await hopward(['serve', '--config', world.write('broken.yaml', toYaml(config))])
  expect(stderr).toMatch(cause)
  expect(stderr).not.toMatch(/^\s+at /m)
  expect(code).toBe(2)
})

const withLimits = (limits) => world.write('sizes.yaml', toYaml({ ...world.config, limits }))

test.each([
  [
    402_653_184,
    [402_653_184, '402653184', '402653184 B', '384MiB', '384 MiB', '384Mi', '384mib', '393216KiB', '0.375GiB'],
  ],
  [384_000_000, ['384MB', '384 MB', '384000kB', '384000KB', '0.384GB']],
])('a size of %i bytes can be written in several ways', async (bytes, spellings) => {
  for (const maxBufferedBytes of spellings)
    expect((await loadConfig(withLimits({ maxBufferedBytes }))).limits.maxBufferedBytes).toBe(bytes)
})

test.each([
  ['384M', 'write 384MiB for the first, or 384MB'],
  ['16mb', '1,024 or of 1,000'],
  ['16Mb', '1,024 or of 1,000'],
  ['1,024 KiB', 'a size such as'],
  ['-1MiB', 'a size such as'],
  [1.5, 'a size such as'],
  ['1GiB', 'must be from 1 KiB to 256 MiB'],
  [16, 'must be from 1 KiB to 256 MiB'],
])('the size %s is refused with its cause', async (maxBodyBytes, cause) => {
  await expect(async () => loadConfig(withLimits({ maxBodyBytes }))).rejects.toThrow(cause)
})

test('a dry run and the gateway warn of too little memory for the largest reply', async () => {
  const limits = { maxReplyBytes: '128MiB' }
  const { code, stderr } = await hopward(['serve', '--dry-run', '--config', withLimits(limits)])
  expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringContaining('raise it to 384 MiB') })
  const warnings = () => world.gateway.logs.filter(({ hint }) => hint?.includes('raise it to 384 MiB'))
  expect(warnings()).toEqual([])
  await world.changeConfig((config) => Object.assign(config, { limits }))
  await expect.poll(warnings).toHaveLength(1)
})
