import { compilePolicy } from '../../dist/policy/compile.js'
import { decide } from '../../dist/policy/decide.js'
import { factsOf } from '../../dist/policy/described-call.js'

const FILES = {
  'root.yaml': `version: 1
tenants: [shop]
groups: { fronts: shop/front }
agents:
  shop/front: { identity: { oauth: { issuer: corp, client: portal, claims: { sub: front, groups: shop } } }, startsChains: true }
`,
  'bank.tenant.yaml': `agents:
  bank/teller: { identity: { spiffe: spiffe://corp.test/teller }, startsChains: true }
  bank/pay:
    dispatch: by-skill
    skills: { charge: { inputs: { amount: number } }, audit: { scopes: approved }, ask: {} }
allow:
  open: { from: "*", to: bank/pay, crossTenant: true }
require:
  large: { to: bank/pay/charge, when: { amount: { above: 100 } }, scopes: approved }
`,
  'guest.tenant.yaml': `allow:
  inside: { from: guest/*, to: guest/* }
agents:
  guest/app: { startsChains: true, scopes: approved, webhooks: https://guest.test/in }
  guest/desk: { skills: { ask: { scopes: approved } } }
`,
}

/** A root file and two tenant files, with this text added to each. Null removes a file. */
export const sourcesWith = (added = {}) =>
  Object.keys({ ...FILES, ...added })
    .filter((name) => added[name] !== null)
    .sort()
    .map((name) => ({ name, bytes: Buffer.from((FILES[name] ?? '') + (added[name] ?? '')) }))

export const textOf = (name) => FILES[name]

export function policyWith(added) {
  const { policy, problems } = compilePolicy(sourcesWith(added))
  if (!policy) throw new Error(JSON.stringify(problems))
  return policy
}

export const judge = (policy, path, call) =>
  decide(policy, factsOf(policy, { path: path.split(' '), scopes: [], ...call }, 0))

export const outcome = (policy, path, call) => judge(policy, path, call).reason ?? 'allow'
