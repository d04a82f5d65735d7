// Sets of people for generated policies, and everyone whom those sets can tell apart.
import { isIn } from './model.js'

/** Some lie within others, and one is of another issuer. */
export const SETS = [
  { issuer: 'corp', claims: { groups: 'a' } },
  { issuer: 'corp', claims: { groups: 'b' } },
  { issuer: 'corp', claims: { groups: 'a', senior: true } },
  { issuer: 'corp', subjects: ['u1'] },
  { issuer: 'corp', subjects: ['u2'] },
  { issuer: 'corp', subjects: ['u1', 'u2'] },
  { issuer: 'partner', claims: { groups: 'a' } },
]
export const SET_NAMES = ['p0', 'p1', 'p2']

const GROUPS = [[], ['a'], ['b'], ['a', 'b'], undefined]
export const TOKENS = ['corp', 'partner'].flatMap((issuer) =>
  ['u0', 'u1', 'u2'].flatMap((subject) =>
    GROUPS.flatMap((groups) =>
      [false, true].map((senior) => ({
        issuer,
        subject,
        claims: { groups, senior },
        withheld: groups ? [] : ['groups'],
      })),
    ),
  ),
)

/** A token for each kind of person who can start this agent's chains, or only `undefined` if they have no person. */
export function tokensAt(agent, ...documents) {
  const { oauth } = agent.identity
  if (!oauth?.forPeople) return [undefined]
  const sets = documents.flatMap(({ people = {} }) => Object.values(people))
  const kindOf = (token) => sets.map((set) => isIn(token, set)).join()
  return [...new Map(TOKENS.filter(({ issuer }) => issuer === oauth.issuer).map((one) => [kindOf(one), one])).values()]
}

export const someSets = ({ pick, chance }) => [...new Set([pick(SET_NAMES), ...(chance(0.3) ? [pick(SET_NAMES)] : [])])]

/** The same policy with three sets, people behind most first callers, and `people` on some rules of each kind. */
export function withPeople(random, plain) {
  const { pick, chance } = random
  const document = structuredClone(plain)
  document.people = Object.fromEntries(SET_NAMES.map((name) => [name, pick(SETS)]))
  for (const [client, agent] of Object.entries(document.agents)) {
    if (Object.keys(agent.skills).length > 0 || chance(0.15)) continue
    agent.identity = { oauth: { issuer: chance(0.9) ? 'corp' : 'partner', client, forPeople: true } }
    delete agent.scopes
  }
  const targets = Object.values(document.never).map(({ reaches }) => reaches)
  document.require.always = { to: pick(targets), people: someSets(random) }
  document.deny.some = { from: ['*'], to: pick(Object.values(document.allow)).to, people: someSets(random) }
  for (const [kind, share] of Object.entries({ allow: 0.4, deny: 0.5, never: 0.6, require: 0.5 })) {
    for (const rule of Object.values(document[kind])) if (chance(share)) rule.people = someSets(random)
  }
  return document
}

/** Whether the token's person meets what the analysis says that a path needs. */
export function meets(token, { issuer, among, outside }) {
  if (!token || !issuer) return !issuer
  const has = ({ issuer, claims, subjects }) =>
    isIn(token, { issuer, claims: claims && Object.fromEntries(claims), subjects: subjects && [...subjects] })
  return token.issuer === issuer && among.every((sets) => sets.some(has)) && outside.every((set) => has(set) === false)
}
