// The edits that people make to a policy. Each changes `document`, and may take a value from `donor`.
import { SETS, someSets } from './people.js'
import { SCOPES, skillsIn, tryToCompile } from './policies.js'

const DATES = [undefined, '2030-06-14', '2030-06-15', '2031-01-01']

/** The moments at which a decision can differ: now, and after each date. */
export const LATER = ['2030-06-17', '2031-01-03'].map(Date.parse)

export function editsOf({ pick, chance }, document, donor) {
  const keyOf = (object) => pick(Object.keys(object))
  const anyOf = (object) => object[keyOf(object)] ?? {}
  const served = Object.keys(document.agents).filter((name) => document.agents[name].skills.x)
  const agent = (name = pick(served)) => [document.agents[name], donor.agents[name] ?? document.agents[name]]
  const skill = () => agent().map(({ skills }) => skills.x)
  const take = ([ours, theirs], ...keys) => {
    for (const key of keys) ours[key] = theirs[key]
  }
  const rule = (kind) => [anyOf(document[kind]), anyOf(donor[kind])]
  const rename = (rules) => {
    const name = keyOf(rules)
    if (name) rules[`${name}-renamed`] = rules[name]
    delete rules[name]
    return rules[`${name}-renamed`] ?? {}
  }
  const drop = (kind) => () => delete document[kind][keyOf(document[kind])]
  const add = (kind) => () =>
    Object.assign(document[kind], { added: structuredClone(pick(Object.values(donor[kind]))) })

  return {
    'add an allow': add('allow'),
    'add a deny': add('deny'),
    'drop an allow': drop('allow'),
    'drop a deny': drop('deny'),
    'drop a never': drop('never'),
    'drop a require': drop('require'),
    from: () => take(rule('allow'), 'from'),
    to: () => take(rule('allow'), 'to'),
    for: () => Object.assign(anyOf(document.allow), { for: chance(0.5) ? document.tenants : [pick(document.tenants)] }),
    crossTenant: () => Object.assign(anyOf(document.allow), { crossTenant: chance(0.8) }),
    'until of an allow': () => Object.assign(anyOf(document.allow), { until: pick(DATES) }),
    'until of a deny': () => Object.assign(anyOf(document.deny), { until: pick(DATES) }),
    'rename and drop until': () => delete rename(document.allow).until,
    'hide an allow until tomorrow': () => {
      document.allow.hidden = anyOf(donor.allow)
      const { from, to } = document.allow.hidden
      document.deny.hiding = { from, to, until: '2030-06-15' }
    },
    'narrow a ban': () => {
      const [ban] = rule(pick(['deny', 'never']))
      ban.from &&= [pick(Object.keys(document.agents))]
    },
    groups: () => take([document.groups, donor.groups], keyOf(document.groups)),
    limits: () => take([document.limits, donor.limits], keyOf(document.limits)),
    maxVisits: () => take(agent(), 'maxVisits'),
    startsChains: () => Object.assign(agent()[0], { startsChains: true, unsafeRestart: true }),
    dispatch: () => Object.assign(agent()[0], { dispatch: pick(['by-skill', 'free-text']) }),
    identity: () => take(agent(keyOf(document.agents)), 'identity', 'scopes'),
    mayCall: () => take(skill(), 'mayCall'),
    'scopes of a skill': () => take(skill(), 'scopes'),
    threshold: () => Object.assign(anyOf(document.require), { when: { amount: { above: pick([50, 200]) } } }),
    'add a skill': () => Object.assign(agent()[0].skills, { z: { mayCall: ['*'] } }),
    'add a guarded skill': () =>
      Object.assign(agent()[0].skills, { z: pick([{ scopes: ['large'] }, { inputs: { amount: 'number' } }]) }),
    'add a token': () => {
      const name = keyOf(document.agents)
      document.agents[name].identity.oauth = { issuer: 'corp', client: name }
      delete document.agents[name].scopes
    },
    'add an agent': () => {
      const identity = { spiffe: 'spiffe://corp.test/new' }
      const role = chance(0.5) ? { startsChains: true } : { skills: { x: { mayCall: ['*'] } } }
      document.agents[`${pick(document.tenants)}/new`] = { identity, scopes: SCOPES, ...role }
    },
    'move a tenant to its own file': () => {
      document.confined = [...new Set([...(document.confined ?? []), pick(document.tenants)])]
    },
    'add an entitlement': () => {
      const { from, to } = anyOf(document.allow)
      const all = Object.values(document.entitlements ?? {})
      document.entitlements = { ...document.entitlements, [`e${all.length}`]: { from, to, scopes: [pick(SCOPES)] } }
    },
    rename: () => ['allow', 'deny', 'never', 'require'].map((kind) => rename(document[kind])),
  }
}

/** For a document that `withPeople` made. */
export function peopleEditsOf(random, document) {
  const { pick, chance } = random
  const anyOf = (object) => pick(Object.values(object)) ?? {}
  const narrow = (kind) => () =>
    Object.assign(anyOf(document[kind]), { people: chance(0.6) ? someSets(random) : undefined })
  const oauth = () => pick(Object.values(document.agents).filter(({ skills }) => !skills.x)).identity.oauth ?? {}
  return {
    'people of an allow': narrow('allow'),
    'people of a deny': narrow('deny'),
    'people of a never': narrow('never'),
    'people of a require': narrow('require'),
    'redefine a set': () => Object.assign(document.people, { [pick(Object.keys(document.people))]: pick(SETS) }),
    'widen a set': () => {
      for (const [name, set] of Object.entries(document.people))
        if (chance(0.7)) document.people[name] = set.subjects ? SETS[5] : SETS[0]
    },
    'grant to more people': () => {
      document.allow.more = { ...anyOf(document.allow), people: someSets(random), for: [pick(document.tenants)] }
    },
    'whose tokens': () => Object.assign(oauth(), chance(0.5) ? { forPeople: chance(0.5) } : { issuer: 'partner' }),
  }
}

/** The same policy with `unsafeObserve` on some targets, and with fewer rules, so that it has something to let through. */
export function withObserved({ pick, chance }, plain) {
  const document = structuredClone(plain)
  for (const agent of Object.values(document.agents)) if (chance(0.3)) agent.unsafeObserve = true
  for (const [name, server] of Object.entries(document.mcpServers)) {
    server.unsafeObserve = chance(0.7)
    if (chance(0.2)) document.never.whole = { from: [pick(Object.keys(document.agents))], reaches: [name] }
  }
  for (const name of Object.keys(document.allow).slice(1)) if (chance(0.25)) delete document.allow[name]
  // An open target multiplies the paths that a walk must take.
  document.limits.maxHops = Math.min(document.limits.maxHops, 3)
  return document
}

/** For a document that `withObserved` made. */
export function observeEditsOf({ pick }, { agents, mcpServers }) {
  const [{ tools }] = Object.values(mcpServers)
  return {
    unsafeObserve: () => {
      const party = pick(Object.values({ ...agents, ...mcpServers }))
      party.unsafeObserve = !party.unsafeObserve
    },
    'list a tool': () =>
      Object.assign(tools, { z: pick([{}, { scopes: ['large'] }, { inputs: { amount: 'number' } }]) }),
  }
}

/** The same policy with some tenants in files of their own, where they may be, and a few entitlements. */
export function withTenantFiles(random, document) {
  let edited = document
  for (const name of [...Array(4).fill('move a tenant to its own file'), 'add an entitlement', 'add an entitlement']) {
    const next = structuredClone(edited)
    editsOf(random, next, next)[name]()
    if (tryToCompile(next).policy) edited = next
  }
  return edited
}

export const MARKS = ['m0', 'm1']
const someMarks = ({ pick }) => pick([['m0'], ['m1'], MARKS])
const someWithin = ({ pick }) => pick([undefined, undefined, '30m', '1h', '2h'])
const entriesIn = ({ agents, mcpServers }) =>
  Object.values({ ...agents, ...mcpServers }).flatMap(({ skills, tools }) => Object.values(skills ?? tools))

/** The same policy with marks on some skills, `after` on each `never`, and a `deny` that may hold in its place. */
export function withMarks(random, plain) {
  const { pick, chance } = random
  const document = structuredClone(plain)
  const entries = entriesIn(document)
  for (const entry of entries) entry.marks = MARKS.filter(() => chance(0.25))
  for (const mark of MARKS) pick(entries).marks.push(mark)
  for (const [name, never] of Object.entries(document.never)) {
    Object.assign(never, { after: someMarks(random), within: someWithin(random) })
    if (chance(0.2)) continue
    const mostly = (own, other) => (chance(0.8) ? own : other)
    document.deny[`before-${name}`] = {
      from: pick([
        ['*'],
        never.from,
        Object.keys(document.agents)
          .filter(() => chance(0.5))
          .concat(never.from[0]),
      ]),
      to: mostly(never.reaches, pick(Object.values(document.allow)).to),
      after: mostly(never.after, someMarks(random)),
      within: mostly(never.within, someWithin(random)),
      until: mostly(undefined, '2031-01-01'),
    }
  }
  return document
}

/** For a document that `withMarks` made: totals, first inputs, an approval and an engine, on skills with inputs. */
export function withGuards(random, marked) {
  const { pick } = random
  const document = structuredClone(marked)
  const startedAt = document.allow.a0.to
  const isStart = (name) => startedAt.some((pattern) => pattern.startsWith(name))
  const agents = Object.entries(document.agents).filter(([name]) => isStart(name) || random.chance(0.6))
  for (const [, agent] of agents) agent.dispatch = 'by-skill'
  for (const entry of entriesIn({ ...document, agents: Object.fromEntries(agents) }))
    entry.inputs = { amount: 'number' }
  const typed = () =>
    skillsIn(document)
      .flatMap(({ name, inputs }) => (inputs && random.chance(0.6) ? name : []))
      .concat(startedAt)
  const to = () => pick(Object.values(document.allow)).to
  document.people = { p0: pick(SETS), p1: pick(SETS), p2: pick(SETS) }
  document.totals = {
    order: { to: typed(), sum: 'amount', max: pick([100, 'first.amount']), startedAt },
    daily: { to: to(), max: 2, per: pick(['caller', 'tenant']), every: '1d' },
  }
  Object.assign(document.require, {
    same: { to: typed(), equal: { amount: 'first.amount' }, startedAt },
    eyes: { to: to(), after: pick([undefined, someMarks(random)]), approval: { by: someSets(random) } },
    risk: { to: to(), ask: ['opa'], scopes: ['read'] },
  })
  return document
}

/** For a document that `withGuards` made. */
export function memoryEditsOf(random, document) {
  const { pick, chance } = random
  const { totals, require: rules } = document
  const total = () => pick(Object.values(totals)) ?? {}
  const marked = () =>
    pick([document.deny, document.never, rules].flatMap(Object.values).filter(({ after }) => after)) ?? {}
  const skill = () => pick(skillsIn(document)).name
  const set = (entry, changes) => Object.assign(entry ?? {}, changes)
  return {
    marks: () => set(pick(entriesIn(document)), { marks: pick([[], someMarks(random)]) }),
    after: () => set(marked(), { after: someMarks(random) }),
    within: () => set(marked(), { within: someWithin(random) }),
    'targets after marks': () => set(marked().to ? marked() : {}, chance(0.5) ? { to: [skill()] } : {}),
    'add an after': () => set(pick([...Object.values(document.deny), rules.risk]), { after: someMarks(random) }),
    'drop a total': () => delete totals[pick(Object.keys(totals))],
    max: () => set(totals.order, { max: pick([50, 200, 'first.amount']) }),
    count: () => set(totals.daily, { max: pick([1, 3]) }),
    per: () => set(totals.daily, { per: pick(['person', 'caller', 'tenant']), every: pick(['1h', '1d']) }),
    'targets of a total': () => set(total(), { to: pick([['*'], [skill()]]) }),
    startedAt: () => set(pick([totals.order, rules.same]), { startedAt: pick([['*'], [skill()]]) }),
    'drop an equal': () => set(rules.same, { equal: undefined }),
    approvers: () => set(rules.eyes, { approval: { by: someSets(random) } }),
    'redefine approvers': () => set(document.people, { [pick(Object.keys(document.people))]: pick(SETS) }),
    'drop an approval': () => set(rules.eyes, { approval: undefined, scopes: ['read'] }),
    ask: () => set(rules.risk, { ask: pick([undefined, ['other'], ['opa', 'other']]) }),
    'drop a skill': () => delete pick(Object.values(document.agents)).skills.y,
  }
}
