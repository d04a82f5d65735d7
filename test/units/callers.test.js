import { expect, test } from 'vitest'
import { digestSecret } from '../../dist/core/credentials.js'
import { identify, isImpliedBy } from '../../dist/policy/identify.js'
import { policyOf, verdict } from './support.js'

const id = (name) => `spiffe://a.test/${name}`
const oauth = (client, claims) => ({ issuer: 'idp', client, claims })
const [one, two] = ['one', 'two'].map(digestSecret)
const identities = {
  'a/cert': { spiffe: id('cert') },
  'a/token': { oauth: oauth('token') },
  'a/both': { spiffe: id('both'), oauth: oauth('both') },
  'a/red': { oauth: oauth('shared', { team: 'red' }) },
  'a/blue': { oauth: oauth('shared', { team: 'blue' }) },
  'a/key': { apiKey: [one, two] },
  'a/basic': { basic: { user: 'u', password: [one] } },
}
const who = (credentials) => {
  const agents = Object.fromEntries(Object.entries(identities).map(([name, identity]) => [name, { identity }]))
  return identify(policyOf({ agents }), { workloads: [], secrets: [], ...credentials })
}
const certs = (...names) => ({ workloads: names.map((name) => ({ spiffeId: id(name) })) })
const token = (client, claims = {}) => ({ token: oauth(client, claims) })

test.each([
  ['a/cert', certs('cert')],
  ['a/cert', certs('cert', 'cert')],
  ['a/token', { ...certs('other'), ...token('token') }],
  ['a/both', { ...certs('both'), ...token('both') }],
  ['a/red', token('shared', { team: 'red' })],
  ['a/blue', token('shared', { team: ['green', 'blue'] })],
  ['a/key', { secrets: [{ digest: two }] }],
  ['a/basic', { secrets: [{ user: 'u', digest: one }] }],
])('%s is proved by %j', (name, credentials) => expect(who(credentials).agent.name).toBe(name))

test.each([
  [{}, /^unauthenticated: no credential/],
  [{ absence: 'no header' }, /^unauthenticated: no header$/],
  [certs('other'), /^unknown_caller: no agent in the policy has .*other.*identity$/],
  [{ ...certs('other'), absence: 'no header' }, /^unknown_caller: .*; no header$/],
  [certs('both'), /^unauthenticated: a.both must also present client both of issuer idp$/],
  [{ ...certs('both'), ...token('other') }, /^unauthenticated: a.both must .*idp; no agent .*client other[^;]*$/],
  [{ ...certs('cert'), ...token('token') }, /^unknown_caller: .*two agents.* is a.cert; .* is a.token$/],
  [token('shared', { team: ['red', 'blue'] }), /^unknown_caller: .*two agents.*a.red or a.blue/],
  [token('shared', { team: 'green' }), /^unknown_caller: the token's claim team/],
  [{ ...certs('cert'), secrets: [{ digest: digestSecret('x') }] }, /^unauthenticated: an API key/],
  [{ secrets: [{ user: 'v', digest: one }] }, /^unauthenticated: a Basic password/],
])('nobody is proved by %j', (credentials, expected) => expect(verdict(who(credentials))).toMatch(expected))

test('only listed credentials lend scopes or count as proofs', () => {
  const listed = { ...certs('both'), ...token('both') }
  expect(who(listed)).toMatchObject({ token: listed.token, proofs: [listed.workloads[0], listed.token] })
  expect(who({ ...certs('cert'), ...token('other') })).toMatchObject({
    token: undefined,
    proofs: certs('cert').workloads,
  })
  expect(who({ secrets: [{ digest: one }] }).proofs).toEqual([])
})

test.each([
  [{ spiffe: id('both') }, identities['a/both'], true],
  [identities['a/both'], { spiffe: id('both') }, false],
  [identities['a/key'], { apiKey: [two] }, true],
  [identities['a/red'], { oauth: oauth('shared', { team: 'red', site: 1 }) }, true],
  [identities['a/red'], identities['a/blue'], false],
])('whether %j follows from %j', (weaker, stronger, implied) => expect(isImpliedBy(weaker, stronger)).toBe(implied))
