const SKILLS = 250
const WORKERS = 35
const STARTERS = 15

const range = (length) => Array.from({ length }, (_, at) => at)

/** A seeded choice below `limit` (Park and Miller's generator), so that every run measures the same policy. */
function seeded(seed) {
  let state = seed
  return (limit) => {
    state = (state * 48_271) % 2_147_483_647
    return state % limit
  }
}

export const tenant = (at) => `t${at}`
export const worker = (tenantAt, at) => `${tenant(tenantAt)}/worker-${at}`
export const starter = (tenantAt, at) => `${tenant(tenantAt)}/app-${at}`

/**
 * A company of 20 tenants, as policy documents by file name: 1,000 agents, of which 300 start chains and 700 serve
 * 5,000 skills, and an MCP server in each tenant. Calls go four deep, with cycles, wildcards and free-text agents.
 * Each tenant calls the next, and all call the first, which is a shared platform. `count` tenants scale all that.
 */
export function largePolicy(count = 20) {
  const pick = seeded(1)
  const tenants = range(count).map(tenant)
  const files = { 'company.yaml': { version: 1, tenants, limits: { maxHops: 4 } } }
  for (const at of range(count)) files[`${tenant(at)}.yaml`] = tenantFile(at, tenants, pick)
  return files
}

function tenantFile(at, tenants, pick) {
  const own = tenant(at)
  const around = (step) => (at + step + tenants.length) % tenants.length
  const spiffe = (name) => ({ spiffe: `spiffe://corp.test/${name}` })
  const bySkill = (index) => index % 7 !== 6
  const target = (tenantAt, index) => worker(tenantAt, index) + (bySkill(index) ? `/skill-${pick(7)}` : '')
  const mayCall = () => [
    ...range(pick(4)).map(() => target(at, pick(WORKERS))),
    ...(pick(5) === 0 ? [target(around(1), pick(5))] : []),
    ...(pick(5) === 0 ? [target(0, pick(5))] : []),
    ...(pick(3) === 0 ? [`${own}/db/tool-${pick(5)}`] : []),
    ...(pick(50) === 0 ? [`${own}/*`] : []),
  ]

  const agents = {}
  for (const index of range(STARTERS)) {
    const name = starter(at, index)
    agents[name] = { identity: { oauth: { issuer: 'corp', client: name } }, startsChains: true }
  }
  for (const index of range(WORKERS)) {
    const count = Math.floor((SKILLS + index) / WORKERS)
    const skills = range(count).map((id) => [
      `skill-${id}`,
      { scopes: [id % 2 ? 'write' : 'read'], mayCall: mayCall() },
    ])
    agents[worker(at, index)] = {
      identity: spiffe(worker(at, index)),
      scopes: index % 10 === 9 ? ['read'] : ['read', 'write'],
      dispatch: bySkill(index) ? 'by-skill' : 'free-text',
      skills: Object.fromEntries(skills),
    }
  }

  const workers = `group:${own}-workers`
  const front = (tenantAt) => range(5).map((index) => worker(tenantAt, index))
  const crossing = { from: [workers], crossTenant: true, why: 'Shared service' }
  const before = [tenant(around(-1)), tenant(around(-2))]
  const allow = {
    [`${own}-inside`]: { from: [workers], to: [`${own}/*`], for: at === 0 ? tenants : before },
    [`${own}-next`]: { ...crossing, to: front(around(1)), for: before },
    [`${own}-platform`]: { ...crossing, to: front(0), for: before },
  }
  for (const index of range(STARTERS)) {
    const to = index === 0 ? [`${own}/*`] : [...new Set(range(4).map(() => worker(at, pick(WORKERS))))]
    allow[`${own}-app-${index}`] = { from: [starter(at, index)], to }
  }

  return {
    version: 1,
    groups: { [`${own}-workers`]: range(WORKERS).map((index) => worker(at, index)) },
    agents,
    mcpServers: { [`${own}/db`]: { tools: Object.fromEntries(range(5).map((id) => [`tool-${id}`, {}])) } },
    allow,
    deny: { [`${own}-incident`]: { from: [worker(at, 20)], to: [`${own}/db`] } },
    // These hold, so that proving them takes a whole search.
    never: { [`${own}-stays-near`]: { from: [`${own}/*`], reaches: [`${tenant(around(10) || around(9))}/db`] } },
  }
}

/** Rules that have nothing to do with the first two tenants. */
export function unrelatedRules(count) {
  const pick = seeded(2)
  const rule = () => {
    const at = 2 + pick(18)
    return { from: [worker(at, pick(WORKERS))], to: [`${worker(at, pick(WORKERS))}/skill-${pick(7)}`] }
  }
  const rules = (share) => Object.fromEntries(range(Math.round(count * share)).map((at) => [`extra-${at}`, rule()]))
  return { version: 1, allow: rules(0.9), deny: rules(0.1) }
}

/**
 * The same company with people behind every app, and `count` sets. Each app's grant, each crossing and every seventh
 * worker names some of them.
 */
export function withPeople(plain, count = 48) {
  const pick = seeded(3)
  const files = structuredClone(plain)
  const names = range(count).map((at) => `set-${at}`)
  const some = () => [...new Set(range(1 + pick(3)).map(() => names[pick(count)]))]
  const members = (at) =>
    at % 4 ? { claims: { groups: `g${at}` } } : { subjects: range(50).map(() => `u-${pick(200)}`) }
  files['company.yaml'].people = Object.fromEntries(names.map((name, at) => [name, { issuer: 'corp', ...members(at) }]))
  for (const [at, own] of files['company.yaml'].tenants.entries()) {
    const file = files[`${own}.yaml`]
    for (const { identity } of Object.values(file.agents)) if (identity.oauth) identity.oauth.forPeople = true
    for (const [name, rule] of Object.entries(file.allow)) if (!name.endsWith('inside')) rule.people = some()
    file.require = Object.fromEntries(
      range(WORKERS / 7).map((index) => [`${own}-${index}`, { to: [worker(at, index * 7)], people: some() }]),
    )
    file.deny[`${own}-barred`] = { from: ['*'], to: [worker(at, 2), `${own}/db`], people: some() }
  }
  return files
}
