import fc from 'fast-check'
import { compilePolicy } from '../../dist/policy/compile.js'
import { runsOf } from '../support/thoroughness.js'
import { tenantOf } from './model.js'

export const NOW = Date.parse('2030-06-15T12:00:00Z')
export const SCOPES = ['read', 'write', 'large']
const TENANTS = ['red', 'green', 'blue']

const oneOf = (values) => fc.constantFrom(...values)
const some = (values, minLength, maxLength) => fc.uniqueArray(oneOf(values), { minLength, maxLength })
const percent = (chance) => fc.nat(99).map((roll) => roll < chance)
const sometimes = (chance, value) => fc.tuple(percent(chance), value).map(([yes, it]) => (yes ? it : undefined))
const named = (prefix, values) => Object.fromEntries(values.map((value, at) => [`${prefix}${at}`, value]))
const each = (keys, entry) => fc.record(Object.fromEntries(keys.map((key, at) => [key, entry(key, at)])))

export { tenantOf }

/** Who exists. It is drawn first, so that every name in a rule matches something. */
const casts = fc
  .array(fc.tuple(oneOf(['red', 'red', ...TENANTS]), oneOf([['x'], ['x', 'y'], ['x', 'y']])), {
    minLength: 6,
    maxLength: 9,
  })
  .map((drawn) => {
    const skills = Object.fromEntries(drawn.map(([tenant, ids], at) => [`${tenant}/n${at}`, at < 2 ? [] : ids]))
    const [server, ...agents] = Object.keys(skills).reverse()
    const wide = ['*', ...new Set(agents.map((name) => `${tenantOf(name)}/*`)), 'group:g0', 'group:g1']
    const served = Object.keys(skills).slice(2)
    const exact = served.flatMap((name) => [name, `${name}/*`, ...skills[name].map((id) => `${name}/${id}`)])
    return { skills, server, agents, exact, callers: [...wide, ...agents], targets: [...wide, ...exact] }
  })

const until = sometimes(20, oneOf(['2030-06-14', '2030-06-15', '2030-06-15T11:00:00Z', '2031-01-01']))
const scopes = sometimes(20, some(SCOPES, 1, 2))
const inputs = sometimes(25, fc.constant({ amount: 'number' }))

function agentEntry(cast, name) {
  const ids = cast.skills[name]
  return fc.tuple(percent(35), percent(70), percent(12)).chain(([oauth, bySkill, restarts]) =>
    fc.record({
      identity: fc.constant(
        oauth ? { oauth: { issuer: 'corp', client: name } } : { spiffe: `spiffe://corp.test/${name}` },
      ),
      scopes: oauth ? fc.constant(undefined) : some(SCOPES, 1, 3),
      startsChains: fc.constant(ids.length === 0 || restarts),
      unsafeRestart: fc.constant(ids.length > 0 && restarts),
      public: percent(25),
      dispatch: fc.constant(bySkill ? 'by-skill' : 'free-text'),
      maxVisits: sometimes(25, oneOf([1, 2])),
      skills: each(ids, () =>
        fc.record({ scopes, inputs: bySkill ? inputs : fc.constant(undefined), mayCall: some(cast.targets, 1, 3) }),
      ),
    }),
  )
}

const denyRule = (cast) => fc.record({ from: some(cast.callers, 1, 1), to: some(cast.exact, 1, 2), until })

const allowRule = (from, to) =>
  fc.record({ from, to, crossTenant: percent(65), for: sometimes(65, some(TENANTS, 1, 3)), until })

function documentOf(cast) {
  // Anyone may call the narrow rules' targets and few may call the wide ones', or nearly all would be one hop away.
  const workers = cast.agents.filter((name) => cast.skills[name].length > 0)
  const starters = cast.agents.filter((name) => cast.skills[name].length === 0)
  const rules = fc.tuple(
    fc.array(allowRule(some(starters, 1, 2), some(cast.exact, 1, 2)), { minLength: 2, maxLength: 3 }),
    fc.array(allowRule(some(workers, 1, 3), some(cast.targets, 2, 5)), { minLength: 4, maxLength: 9 }),
    fc.array(allowRule(some(cast.callers, 1, 2), some(cast.targets, 1, 2)), { maxLength: 2 }),
  )
  const never = fc.record({ from: some(cast.callers, 1, 2), reaches: some(cast.exact, 1, 1) })
  return fc
    .record({
      version: fc.constant(1),
      tenants: fc.constant(TENANTS),
      limits: fc.record({
        maxHops: oneOf([1, 2, 3, 4, 4, 5, 5, 5]),
        maxVisits: oneOf([1, 2]),
        maxCallsPerChain: oneOf([1, 2, 3, 100, 100, 100]),
      }),
      groups: each(['g0', 'g1'], () => some(cast.agents, 1, 3)),
      agents: each(cast.agents, (name) => agentEntry(cast, name)),
      mcpServers: each([cast.server], (name) =>
        fc.record({ tools: each(cast.skills[name], () => fc.record({ scopes, inputs })) }),
      ),
      allow: rules.map((kinds) => named('a', kinds.flat())),
      deny: fc.array(denyRule(cast), { maxLength: 2 }).map((all) => named('d', all)),
      never: fc.array(never, { minLength: 1, maxLength: 2 }).map((all) => named('n', all)),
    })
    .map((drawn) => {
      const document = JSON.parse(JSON.stringify(drawn))
      for (const skill of Object.values(document.agents).flatMap(({ skills }) => Object.values(skills))) {
        // About a third of them, without a further draw.
        if (skill.mayCall.length === 2) skill.outlivesTask = true
      }
      const typed = skillsIn(document).filter((skill) => skill.inputs)
      const require = typed.map(({ name }) => ({ to: [name], when: { amount: { above: 100 } }, scopes: ['large'] }))
      return { ...document, require: named('r', require) }
    })
}

export const skillsIn = ({ agents, mcpServers }) =>
  Object.entries({ ...agents, ...mcpServers }).flatMap(([party, { skills, tools }]) =>
    Object.entries(skills ?? tools).map(([id, skill]) => ({ ...skill, party, id, name: `${party}/${id}` })),
  )

/** Policies as their authors write them, each with one more `deny` rule that it could take. */
export const cases = fc.noBias(casts.chain((cast) => fc.record({ document: documentOf(cast), deny: denyRule(cast) })))

/** Two unrelated policies about the same agents, and rolls with which to choose what one takes from the other. */
export const pairs = fc.noBias(
  casts.chain((cast) =>
    fc.record({ document: documentOf(cast), donor: documentOf(cast), seed: fc.integer({ min: 0, max: 2 ** 30 }) }),
  ),
)

/** Checks the property on the same generated policies in every run. */
export const forPolicies = (seed, numRuns, property) =>
  fc.assert(
    fc.property(cases, ({ document, deny }) => void property(document, deny)),
    { seed, numRuns: runsOf(numRuns), endOnFailure: true },
  )

/** A document's `confined` lists the tenants whose agents stand in a tenant file. */
function filesOf({ confined = [], ...document }, at) {
  const agentsOf = (fits) =>
    Object.fromEntries(Object.entries(document.agents ?? {}).filter(([name]) => fits(tenantOf(name))))
  const root = { ...document, tenants: document.tenants?.filter((tenant) => !confined.includes(tenant)) }
  return [
    [`${at}.json`, confined.length > 0 ? { ...root, agents: agentsOf((tenant) => !confined.includes(tenant)) } : root],
    ...confined.map((name) => [`${name}.tenant.json`, { agents: agentsOf((tenant) => tenant === name) }]),
  ].map(([name, data]) => ({ name, bytes: Buffer.from(JSON.stringify(data)) }))
}

export const tryToCompile = (...documents) => compilePolicy(documents.flatMap(filesOf))

export function compile(...documents) {
  const { policy, problems } = tryToCompile(...documents)
  if (!policy) throw new Error(`The generated policy is unsound: ${JSON.stringify(problems)}`)
  return policy
}
