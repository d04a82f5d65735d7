import { writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { hopward } from '../support/cli.js'
import { scopes, spiffeId } from '../support/company.js'
import { now, startIssuer } from '../support/issuer.js'
import { startOAuthServer } from '../support/oauth-server.js'
import { useWorld } from '../support/world.js'
import { checkStock, starter } from './calls.js'

const world = useWorld({
  policy(policy) {
    const { agents } = policy
    agents['retail/portal'] = starter({ oauth: { issuer: 'lab', client: 'portal', forPeople: true } })
    policy.people = {
      treasury: { issuer: 'lab', claims: { groups: 'treasury' } },
      interns: { issuer: 'lab', claims: { groups: 'interns' } },
      listed: { issuer: 'lab', subjects: ['u-1042'] },
      elsewhere: { issuer: 'keycloak', subjects: ['u-1042'] },
    }
    for (const issuer of ['keycloak', 'opaque'])
      agents[`retail/${issuer}`] = starter({ oauth: { issuer, client: 'app' } })
  },
  async config(config, { issuers, url: audience }) {
    issuers.keycloak = await startIssuer({ audience })
    issuers.opaque = await startOAuthServer({ audience, scopes, clients: ['app'], format: 'opaque' })
    config.issuers.keycloak = { profile: 'keycloak', issuer: issuers.keycloak.url, audience }
    config.issuers.opaque = { issuer: issuers.opaque.url, audience, introspection: issuers.opaque.introspector }
  },
})

const whoami = (...args) => hopward(['whoami', '--config', world.path('gateway.yaml'), ...args])
const svid = (name, fields, authority = world.authority) => issue(authority, { uris: [spiffeId(name)], ...fields })
const keycloak = (claims) => world.issuers.keycloak.sign({ typ: 'Bearer', azp: 'app', sub: 'id', ...claims })

async function ask({ token, certificate }) {
  const { code, stdout, stderr } = await whoami(
    ...(token ? [`--token=${await token}`] : []),
    ...(certificate ? ['--cert', world.write('asked.pem', certificate.cert)] : []),
    '--json',
  )
  expect(stdout, stderr).not.toBe('')
  return { code, ...JSON.parse(stdout) }
}

test.each([
  ['acme/buyer', () => ({ token: world.issuers.corp.token('acme-buyer', []) })],
  ['retail/opaque', () => ({ token: world.issuers.opaque.token('app', []) })],
  ['retail/kiosk', () => ({ certificate: svid('retail/kiosk') })],
  [
    'retail/storefront',
    () => ({ certificate: svid('retail/storefront'), token: world.issuers.corp.token('storefront', []) }),
  ],
])('names %s, beside the running gateway', async (agent, credentials) => {
  expect(await ask(credentials())).toMatchObject({ code: 0, agent })
})

test.each([
  ["Keycloak's default audience", /account.*audience mapper/, () => ({ token: keycloak({ aud: 'account' }) })],
  ['an ID token', /typ.*send an access token/, () => ({ token: keycloak({ typ: 'ID' }) })],
  ['an expired token', /expired/, () => ({ token: keycloak({ iat: now() - 900, exp: now() - 300 }) })],
  ['a token that lasts too long', /maxTokenLifetime/, () => ({ token: keycloak({ exp: now() + 1e7 }) })],
  ['an unknown issuer', /https:\/\/idp\.test/, () => ({ token: keycloak({ iss: 'https://idp.test' }) })],
  ['a client that no agent has', /stranger/, () => ({ token: keycloak({ azp: 'stranger' }) })],
  ['an opaque token that is not active', /active/, () => ({ token: 'never-granted' })],
  ['a certificate that no agent has', /sa\/unlisted/, () => ({ certificate: svid('retail/unlisted') })],
  [
    'a certificate without its token',
    /must also present client storefront/,
    () => ({ certificate: svid('retail/storefront') }),
  ],
  ['a certificate that is no SVID', /URI|SPIFFE/, () => ({ certificate: svid('', { uris: [], dns: ['app.test'] }) })],
  [
    "another CA's certificate",
    /bundle|CA|trust/,
    () => ({ certificate: svid('retail/kiosk', {}, createAuthority({ name: 'other.test' })) }),
  ],
])('%s: gives the cause that the audit record gives', async (_, cause, make) => {
  const credentials = make()
  const answer = await ask(credentials)
  expect(answer).toMatchObject({ code: 1, cause: expect.stringMatching(cause) })
  const { record, text } = await world.expectRefusal(answer.reason, () =>
    checkStock(world.caller(undefined, credentials)),
  )
  expect(record.detail).toBe(answer.cause)
  expect(text, 'what the caller is told').not.toContain(answer.cause)
})

test('says whose a token is and why, and which sets its person is in', async () => {
  const { lab } = world.issuers
  const token = await lab.personToken('portal', 'u-1042', [], { groups: ['staff', 'treasury'] })
  expect(await ask({ token })).toMatchObject({
    code: 0,
    agent: 'retail/portal',
    kind: 'person',
    person: { iss: lab.url, sub: 'u-1042' },
    people: ['listed', 'treasury'],
    unknownPeople: [],
  })
  expect((await whoami('--token', token)).stdout).toContain(
    `  token: a person's, because it has auth_time\n  person: "u-1042" of ${lab.url}\n  people: listed treasury\n`,
  )
  const machine = await whoami('--token', await lab.token('batch', []))
  expect(machine.stdout).toContain("token: a machine's, because its sub is its client")
  expect(machine.stdout).not.toContain('people:')
})

test('shows the claims that the sets read, and no others', async () => {
  const told = async (claims) =>
    (await whoami('--token', await world.issuers.lab.personToken('portal', 'u-7', [], claims))).stdout
  expect(await told({ groups: ['/treasury'], unit: 'fx' })).toMatch(
    /people: none\n {2}claim groups: \["\/treasury"\]\n$/,
  )
  expect(await told({ groups: undefined })).toContain('claim groups: not in the token')
})

test('reads a token file in UTF-16', async () => {
  const file = world.path('token-16')
  writeFileSync(file, `\ufeff${await keycloak()}\r\n`, 'utf16le')
  expect((await whoami('--token-file', file)).output).toContain('retail/keycloak')
})

test('names the sets that cannot be known, also for a token that no agent takes', async () => {
  const token = world.issuers.lab.personToken('batch', 'u-7', [], { _claim_names: { groups: 'src1' } })
  expect(await ask({ token })).toMatchObject({
    code: 1,
    cause: expect.stringContaining('forPeople: true'),
    kind: 'person',
    people: [],
    unknownPeople: ['interns', 'treasury'],
  })
})

test('reads a token file that ends in a newline, and answers in words without repeating the token', async () => {
  const token = await keycloak()
  const { code, output } = await whoami('--token-file', world.write('token', `${token}\n`))
  expect(code).toBe(0)
  expect(output).toContain('retail/keycloak')
  expect(output).not.toContain(token)
})

test("a token's claims stay text in the terminal", async () => {
  const { code, output } = await whoami('--token', await keycloak({ azp: 'a\u001b[2Jb' }))
  expect(code).toBe(1)
  expect(output).not.toContain('\u001b[2J')
})

test.each([
  ['nothing to check', () => [], /--token|--cert/],
  ["an issuer's whole reply", () => ['--token', '{"access_token":"a.b.c"}'], /value of its access_token/],
  ['a missing file', () => ['--token-file', world.path('absent')], /absent/],
  ['a file that is no certificate', () => ['--cert', world.write('notes.pem', 'notes')], /certificate/i],
])('%s is a clear error', async (_, args, cause) => {
  const { code, output } = await whoami(...args())
  expect(code).not.toBe(0)
  expect(output).toMatch(cause)
  expect(output).not.toMatch(/^\s+at /m)
})
