import { decodeJwt } from 'jose'
import { expect, test } from 'vitest'
import { scopes } from '../support/company.js'
import { BOOKS, STATELESS, STOCK, useMcpWorld } from '../support/mcp-world.js'
import { desktopApp, startSignInServer } from '../support/sign-in.js'

const kettle = { item: 'kettle' }
const read = { name: 'read-stock', arguments: kettle }
const [clerk, visitor] = ['u-1042', 'u-2077']

function policy(policy) {
  const oauth = { issuer: 'staff', client: '*', forPeople: true }
  policy.agents['retail/desktops'] = { identity: { oauth }, startsChains: true }
  policy.people = { clerks: { issuer: 'staff', claims: { groups: 'clerks' } } }
  policy.allow = {
    desktops: { from: 'retail/desktops', to: [`${STOCK}/read-stock`, BOOKS], people: 'clerks', crossTenant: true },
  }
  policy.tests = undefined
}

const world = useMcpWorld({ ...STATELESS, policy }, async (config, { issuers, url: audience }) => {
  const formatFor = (resource) => (resource.endsWith(BOOKS) ? 'opaque' : 'jwt')
  issuers.staff = await startSignInServer({ scopes, groups: { [clerk]: ['clerks'] }, formatFor })
  config.issuers.staff = { issuer: issuers.staff.url, audience, introspection: issuers.staff.introspector }
  config.upstreams[BOOKS].scopes = ['openid', 'inventory:read']
})

const post = (token, target) => world.raw(undefined, { token, target }).post('tools/call', read)

async function signedIn(person, options) {
  const signIn = desktopApp(person)
  const mcp = await world.mcp(undefined, { signIn, ...options })
  return { mcp, signIn, tokens: signIn.tokens(), clientId: signIn.clientInformation().client_id }
}

test.each(['1.x', '2.x'])('the %s client registers itself, signs its person in and calls a tool', async (client) => {
  const { mcp, signIn, tokens, clientId } = await signedIn(clerk, { client })
  expect(await mcp.call('read-stock', kettle)).toBe('12 of kettle')

  const resource = `${world.url}/mcp/${STOCK}`
  expect(mcp.seen.map(({ url }) => url)).toContain(`${world.issuers.staff.url}/reg`)
  expect(Object.fromEntries(signIn.asked)).toMatchObject({ code_challenge_method: 'S256', resource })
  expect(decodeJwt(tokens.access_token)).toMatchObject({ aud: resource, sub: clerk, client_id: clientId })
  const decision = mcp.seen.findLast(({ method }) => method === 'POST').headers.get('hopward-decision')
  expect(await world.audit.find(decision)).toMatchObject({ caller: 'retail/desktops', person: { sub: clerk } })
  const told = decodeJwt(world.stock.last('tools/call').headers['hopward-identity'])
  expect(told).toMatchObject({ person: { iss: world.issuers.staff.url, sub: clerk }, people: ['clerks'] })
  expect(JSON.stringify(world.stock.requests) + world.audit.text()).not.toContain(tokens.access_token)
})

test('someone outside the set signs in, and is refused', async () => {
  const signIn = desktopApp(visitor)
  await world.expectRefusal('not_allowed', () => world.mcp(undefined, { signIn }))
  await world.expectRefusal('not_allowed', () => post(signIn.tokens().access_token))
})

test('an opaque access token works, and its refresh token and ID token do not', async () => {
  const { mcp, tokens } = await signedIn(clerk, { target: BOOKS })
  expect(tokens.access_token).not.toContain('.')
  expect(await mcp.call('read-stock', kettle)).toBe('12 of kettle')
  for (const [token, cause] of [
    [tokens.refresh_token, 'refresh token'],
    [tokens.id_token, 'ID token'],
  ]) {
    const { record } = await world.expectRefusal('unauthenticated', () => post(token, BOOKS))
    expect(record.detail).toContain(cause)
  }
})

test("an ID token is refused even when its client's id is the gateway's audience", async ({ onTestFinished }) => {
  const { tokens, clientId } = await signedIn(clerk, { target: BOOKS })
  onTestFinished(() => world.changeConfig())
  await world.changeConfig(({ issuers }) =>
    Object.assign(issuers.staff, { audience: clientId, claims: { client: 'aud' } }),
  )
  const { record } = await world.expectRefusal('unauthenticated', () => post(tokens.id_token, BOOKS))
  expect(record.detail).toContain('ID token')
})

test("with the rfc9068 profile, a person's token is not the agent that names their client", async ({
  onTestFinished,
}) => {
  const { tokens, clientId } = await signedIn(clerk)
  onTestFinished(() => world.changeConfig())
  await world.changeConfig(({ issuers }) => Object.assign(issuers.staff, { profile: 'rfc9068' }))
  expect((await post(tokens.access_token)).status).toBe(200)
  await world.withPolicy(({ agents, allow }) => {
    agents['retail/app'] = { identity: { oauth: { issuer: 'staff', client: clientId } }, startsChains: true }
    allow.app = { from: 'retail/app', to: STOCK }
  })
  const { record } = await world.expectRefusal('unknown_caller', () => post(tokens.access_token))
  expect(record.detail).toContain('forPeople: true')
})

test('a machine that registers itself is nobody', async () => {
  const { url } = world.issuers.staff
  const send = async (path, init) => (await fetch(url + path, { method: 'POST', ...init })).json()
  const metadata = { grant_types: ['client_credentials'], response_types: [], redirect_uris: [] }
  const { client_id, client_secret } = await send('/reg', {
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ ...metadata, token_endpoint_auth_method: 'client_secret_post' }),
  })
  for (const target of [STOCK, BOOKS]) {
    const form = { grant_type: 'client_credentials', client_id, client_secret, resource: `${world.url}/mcp/${target}` }
    const { access_token } = await send('/token', { body: new URLSearchParams(form) })
    await world.expectRefusal('unknown_caller', () => post(access_token, target))
  }
})
