import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { describe, expect, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { now } from '../support/issuer.js'
import { listen } from '../support/loopback.js'
import { hopwardWith } from '../support/policy-files.js'
import { toYaml, useWorld } from '../support/world.js'
import { checkStock, expectCaller, run, starter } from './calls.js'
import { guid, providers } from './providers.js'

const person = 'u-1042'
const scope = 'inventory:read'
const googleApp = (client) => `${client}.apps.googleusercontent.com`

/** Each provider's two kinds of token for one client, as its documentation describes them. */
const shapes = {
  keycloak: {
    machine: (azp) => ({ typ: 'Bearer', azp, sub: guid('c'), preferred_username: `service-account-${azp}`, scope }),
    person: (azp) => ({ typ: 'Bearer', azp, sub: person, sid: guid('d'), preferred_username: 'clerk', scope }),
  },
  entra: {
    machine: (azp) => ({ azp, tid: guid('1'), sub: guid('c'), oid: guid('c'), roles: [scope] }),
    person: (azp) => ({ azp, tid: guid('1'), sub: `seen-by-${azp}`, oid: person, scp: `User.Read ${scope}` }),
  },
  okta: {
    machine: (cid) => ({ cid, sub: cid, scp: [scope] }),
    person: (cid) => ({ cid, sub: person, uid: '00u1', scp: [scope] }),
  },
  auth0: {
    machine: (azp) => ({ azp, sub: `${azp}@clients`, gty: 'client-credentials', scope }),
    person: (azp) => ({ azp, sub: person, scope }),
  },
  cognito: {
    machine: (client_id) => ({ client_id, sub: client_id, token_use: 'access', auth_time: now(), scope }),
    person: (client_id) => ({
      client_id,
      sub: person,
      username: 'clerk',
      token_use: 'access',
      auth_time: now(),
      scope,
    }),
  },
  google: {
    machine: (client) => ({
      sub: googleApp(client),
      azp: '1',
      email: 'a@b.iam.gserviceaccount.com',
      email_verified: true,
    }),
    person: (client) => ({
      sub: person,
      azp: googleApp(client),
      at_hash: 'x',
      email: 'a@b.test',
      email_verified: 'true',
    }),
  },
  rfc9068: {
    machine: (client_id) => ({ client_id, sub: client_id, scope }),
    person: (client_id) => ({ client_id, sub: person, scope }),
  },
  plain: {
    machine: (client_id) => ({ client_id, sub: client_id, scope }),
    person: (client_id) => ({ client_id, sub: person, auth_time: now(), scope }),
  },
}
const names = Object.keys(shapes)
const configs = Object.fromEntries(
  names.map((name) => [
    name,
    { ...(providers[name]?.config ?? { issuer: 'https://plain.test', audience: 'hopward' }) },
  ]),
)
Object.assign(configs.cognito, { clients: ['batch', 'portal', 'both', 'unnamed'], scopePrefix: undefined })

/** What the introspection endpoint says, by token. */
const answers = new Map()

const world = useWorld({
  policy(policy) {
    for (const issuer of names) {
      const add = (name, client, more) => {
        const oauth = { issuer, client: issuer === 'google' ? googleApp(client) : client, ...more }
        policy.agents[`retail/${issuer}-${name}`] = starter({ oauth })
      }
      add('batch', 'batch')
      add('portal', 'portal', { forPeople: true })
      add('both-machine', 'both')
      add('both-people', 'both', { forPeople: true })
      if (issuer !== 'google') add('any', '*', { forPeople: true })
      if (issuer !== 'rfc9068' && issuer !== 'plain') continue
      add('own-account', 'account', { claims: { sub: 'svc-7' } })
      add('account-people', 'account', { forPeople: true })
    }
    policy.people = { barred: { issuer: 'entra', claims: { groups: 'barred' } } }
    policy.deny.barred = { from: '*', to: '*', people: 'barred' }
  },
  async config(config, { issuers }) {
    const server = createServer(async (request, response) => {
      const answer = answers.get(new URLSearchParams(await text(request)).get('token'))
      response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(answer))
    })
    issuers.introspection = await listen(server)
    for (const name of names) {
      const url = issuers.introspection.origin
      const introspection = { url, clientId: 'gateway', clientSecret: 'secret', tokenPrefix: `${name}_` }
      config.issuers[name] = { ...configs[name], jwksUri: `${issuers.lab.url}/jwks`, introspection }
    }
  },
})

const usual = (name) => ({ iss: configs[name].issuer, aud: configs[name].audience, iat: now(), exp: now() + 600 })
const bearer = (token) => world.caller(undefined, { token })

const signed = (name, claims) =>
  bearer(world.issuers.lab.sign({ ...usual(name), ...claims }, { header: { typ: providers[name]?.typ ?? 'JWT' } }))

function introspected(name, claims) {
  const token = `${name}_${randomUUID()}`
  answers.set(token, { active: true, token_type: 'Bearer', jti: randomUUID(), ...usual(name), ...claims })
  return bearer(token)
}

const goesAs = (name, agent, caller) => expectCaller(world, `retail/${name}-${agent}`, run(caller))

async function refused(reason, cause, caller) {
  const { record } = await world.expectRefusal(reason, () => run(caller))
  expect(record.detail).toMatch(cause)
}

const forms = { signed, introspected }

describe.each(names.flatMap((name) => Object.keys(forms).map((form) => [name, form])))('%s, %s', (name, form) => {
  const holder = (kind, client) => forms[form](name, shapes[name][kind](client))

  test("an agent without forPeople takes its machine's token and no person's", async () => {
    await goesAs(name, 'batch', holder('machine', 'batch'))
    await refused('unknown_caller', /is a person's.*forPeople: true/, holder('person', 'batch'))
  })

  test("an agent with forPeople takes a person's token and no machine's", async () => {
    const { decision } = await run(holder('person', 'portal'))
    const allowed = { decision: 'allow', caller: `retail/${name}-portal`, person: { sub: person } }
    expect(await world.audit.find(decision)).toMatchObject(allowed)
    await refused('unknown_caller', /is a machine's.*without forPeople/, holder('machine', 'portal'))
  })

  test('a client that does both is two agents', async () => {
    await goesAs(name, 'both-machine', holder('machine', 'both'))
    await goesAs(name, 'both-people', holder('person', 'both'))
  })
})

test.each(names.filter((name) => name !== 'google'))(
  '%s: "*" takes people from a client that nobody names',
  async (name) => {
    await goesAs(name, 'any', signed(name, shapes[name].person('unnamed')))
    await refused('unknown_caller', /is a machine's/, signed(name, shapes[name].machine('unnamed')))
  },
)

test("entra: a delegated scope satisfies a skill's", () =>
  expectCaller(world, 'retail/entra-portal', checkStock(signed('entra', shapes.entra.person('portal')))))

test.each([
  ['entra', 'idtyp', { azp: 'batch', sub: person, idtyp: 'user' }],
  ['keycloak', 'a session alone', { typ: 'Bearer', azp: 'batch', sid: guid('d') }],
  ['keycloak', "a service account's name", { ...shapes.keycloak.machine('batch'), auth_time: now() }],
  ['keycloak', 'such a name and a password', { ...shapes.keycloak.machine('batch'), jti: `onrtro:${guid('e')}` }],
  ['plain', 'such a name and amr', { ...shapes.keycloak.machine('batch'), typ: undefined, amr: ['pwd'] }],
  ['plain', "such a name and Okta's uid", { azp: 'batch', sub: person, uid: '00u1', username: 'service-account-x' }],
  ['okta', "introspection's names", { client_id: 'batch', sub: person, uid: '00u1', scope }],
  ['plain', 'amr', { client_id: 'batch', sub: person, amr: ['pwd'], scope }],
  ['plain', 'idtyp', { client_id: 'batch', sub: person, idtyp: 'user', scope }],
  ['plain', "Entra's shape", shapes.entra.person('batch')],
  ['plain', "Keycloak's shape", shapes.keycloak.person('batch')],
])("%s: a person's token with %s is not the agent", (name, _, claims) =>
  refused('unknown_caller', /forPeople/, signed(name, claims)),
)

test.each([
  ['entra', "an AI agent's user account", { ...shapes.entra.person('both'), idtyp: 'user', xms_sub_fct: '3 13' }],
  ['keycloak', 'no mappers', { typ: 'Bearer', azp: 'both', sub: guid('c') }],
  ['keycloak', 'a session', { typ: 'Bearer', azp: 'both', sub: guid('c'), sid: guid('d'), clientHost: '127.0.0.1' }],
  ['rfc9068', "Auth0's sub", { client_id: 'both', sub: 'both@clients' }],
  ['rfc9068', "Keycloak's sub", { ...shapes.keycloak.machine('both'), client_id: 'both' }],
  ['plain', 'auth_time', { ...shapes.plain.machine('both'), auth_time: now() }],
  ['plain', 'no sub', { azp: 'both' }],
  ['plain', 'itself in aud and no scope', { azp: 'both', sub: 'both', aud: ['both', 'hopward'] }],
])("%s: a machine's token with %s is the machine", (name, _, claims) =>
  goesAs(name, 'both-machine', signed(name, claims)),
)

describe('a token whose only sign is a sub other than its client', () => {
  const withSub = (name, client_id, sub) => signed(name, { client_id, sub, scope })

  test('with no profile, is a person where its client has forPeople, and else the machine', async () => {
    await goesAs('plain', 'batch', withSub('plain', 'batch', 'svc-7'))
    await goesAs('plain', 'both-people', withSub('plain', 'both', person))
  })

  test.each(['plain', 'rfc9068'])('%s: is the machine whose agent lists that sub', async (name) => {
    await goesAs(name, 'own-account', withSub(name, 'account', 'svc-7'))
    await goesAs(name, 'account-people', withSub(name, 'account', person))
  })

  test('rfc9068: is refused with both remedies', () =>
    refused('unknown_caller', /forPeople: true, or list the machine's sub/, withSub('rfc9068', 'batch', 'svc-7')))
})

test("a tenant file cannot turn another tenant's person into its machine", async () => {
  const file = (name, more) =>
    toYaml({ version: 1, agents: { [name]: starter({ oauth: { issuer: 'corp', client: 'portal', ...more } }) } })
  const files = {
    'policies/p.yaml': file('retail/portal', { forPeople: true }),
    'policies/guest.tenant.yaml': file('guest/taker', { claims: { sub: person } }),
  }
  const { code, output } = await hopwardWith(files, ['check'])
  expect(output).toContain('could identify both guest/taker and retail/portal')
  expect(code).not.toBe(0)
})

test('entra: a token with the most groups that it lists is taken', () => {
  const groups = Array.from({ length: 200 }, () => randomUUID())
  return goesAs('entra', 'portal', signed('entra', { ...shapes.entra.person('portal'), groups }))
})

test("a card offers a person's client no client credentials flow", async () => {
  const { json } = await signed('plain', shapes.plain.person('portal')).request(
    '/agents/retail/raw/.well-known/agent-card.json',
  )
  expect(json.securitySchemes['person-plain'].httpAuthSecurityScheme.scheme).toBe('Bearer')
  expect(JSON.stringify(json)).not.toContain('clientCredentials')
})

test('entra: a person without oid is nobody, since sub differs by client', () =>
  refused('unknown_caller', /oid/, signed('entra', { ...shapes.entra.person('portal'), oid: undefined })))

test("entra: people whose tokens have no sub do not see each other's tasks", async () => {
  const [one, two] = ['u-1', 'u-2'].map((oid) =>
    signed('entra', { ...shapes.entra.person('portal'), sub: undefined, oid }),
  )
  const { json } = await checkStock(one)
  const get = (caller) => caller.rpc('retail/inventory', 'GetTask', { id: json.result.task.id })
  expect((await get(one)).json.result).toBeDefined()
  await world.expectRefusal('task_not_found', () => get(two))
})

test.each([{ groups: ['barred'] }, { _claim_names: { groups: 'src1' } }, { hasgroups: true }])(
  'entra: a deny for a group holds for %j',
  (groups) =>
    world.expectRefusal('denied', () => run(signed('entra', { ...shapes.entra.person('portal'), ...groups }))),
)

test.each([
  ['plain', 'at_hash', { at_hash: 'x' }],
  ['plain', 'a nonce', { nonce: 'n' }],
  ['plain', 'its client in aud', {}, true],
  ['auth0', 'its client in aud', {}, true],
  ['okta', 'its jti', { jti: 'ID.x' }],
  ['plain', "Keycloak's typ", { typ: 'ID' }],
  ['plain', "Cognito's token_use", { token_use: 'id' }],
])('%s: an ID token with %s is refused, whichever agent has its client', async (name, _, marks, toClient) => {
  for (const azp of ['batch', 'portal', 'unnamed']) {
    const aud = [configs[name].audience, ...(toClient ? [azp] : [])]
    await refused('unauthenticated', /ID token/, signed(name, { azp, sub: person, aud, ...marks }))
  }
})

test.each([
  ['plain', { token_type: 'refresh_token' }],
  ['plain', { token_use: 'refresh_token' }],
  ['keycloak', { typ: 'Offline' }],
  ['okta', { aud: undefined }],
  ['cognito', { token_use: undefined }],
])('%s: an introspected refresh token with %j is refused', (name, marks) =>
  refused('unauthenticated', /refresh token/, introspected(name, { ...shapes[name].person('portal'), ...marks })),
)

describe('client "*"', () => {
  const any = (issuer, more = { forPeople: true }) => starter({ oauth: { issuer, client: '*', ...more } })

  test.each([
    ['without forPeople', { 'p.yaml': { agents: { 'a/b': any('corp', {}) } } }, /add `forPeople: true`/],
    ['twice', { 'p.yaml': { agents: { 'a/b': any('corp'), 'a/c': any('corp') } } }, /both a\/c and a\/b/],
    ['in a tenant file', { 'a.tenant.yaml': { agents: { 'a/b': any('corp') } } }, /client "\*" in a tenant file/],
  ])('is an error %s', async (_, files, cause) => {
    const written = Object.entries(files).map(([name, policy]) => [
      `policies/${name}`,
      toYaml({ version: 1, ...policy }),
    ])
    const { code, output } = await hopwardWith(Object.fromEntries(written), ['check'])
    expect(output).toMatch(cause)
    expect(code).not.toBe(0)
  })

  test("with Google's profile stops a start, and matches nobody after a reload", async ({ onTestFinished }) => {
    onTestFinished(() => world.changePolicy())
    await world.changePolicy(({ agents }) => Object.assign(agents, { 'retail/anyone': any('google') }))
    await refused('unknown_caller', /no agent in the policy has/, signed('google', shapes.google.person('unnamed')))
    const cause = /retail\/anyone has client .*anyone can make a client/
    await expect.poll(() => JSON.stringify(world.gateway.logs)).toMatch(cause)
    const second = world.write('second.yaml', toYaml({ ...world.config, dataDir: 'second' }))
    for (const flags of [['--dry-run'], []]) {
      const { code, output } = await hopward(['serve', '--config', second, ...flags])
      expect(output).toMatch(cause)
      expect(code).not.toBe(0)
    }
  })
})

test('a set whose issuer is not configured is reported', async ({ onTestFinished }) => {
  onTestFinished(() => world.changePolicy())
  await world.changePolicy(({ people }) => Object.assign(people, { typo: { issuer: 'entar', subjects: [person] } }))
  const { output } = await hopward(['serve', '--dry-run', '--config', world.path('gateway.yaml')])
  expect(output).toMatch(/set of people names an issuer that is not configured.*typo: entar.*entra/)
})
