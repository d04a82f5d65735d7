import { unique } from '../core/collections.js'
import { credentialsOf, isImpliedBy } from '../policy/identify.js'
import { opensResources } from '../policy/lookup.js'
import type { Entitlement, Party, Policy, RateLimit, Requirement, Rule, Skill } from '../policy/model.js'
import { setNames } from '../policy/people.js'
import type { Condition, Identity } from '../policy/schema.js'
import { formatAfter, holdsAsSoon } from './after.js'
import { holdsForAllOf } from './people-sets.js'
import { changedRules, isKeptBy, startsAsNarrowly, unmatched } from './rule-changes.js'

/** A changed term of access, which a list of who reaches what would not show. */
export interface Setting {
  /** An agent, a skill, a rule, or `limits`. */
  readonly subject: string
  readonly what: string
  readonly before: string
  readonly after: string
  /** Whether something may now pass that did not. */
  readonly widens: boolean
}

export const NONE = 'none'
export const showList = (items: Iterable<string>) => [...items].sort().join(', ') || NONE
const showDuration = (milliseconds: number) =>
  milliseconds % 60_000 === 0 ? `${milliseconds / 60_000}m` : `${milliseconds / 1000}s`
const isSubset = <T>(some: readonly T[], all: readonly T[]) => some.every((one) => all.includes(one))

const isAlike = (one: unknown, other: unknown) => JSON.stringify(one) === JSON.stringify(other)

/** Compares the two sides of one subject, a term at a time. */
function comparer<T>(subject: string, before: T, after: T, into: Setting[]) {
  return <V>(what: string, get: (side: T) => V, show: (value: V) => string, widens: (was: V, is: V) => boolean) => {
    const [was, is] = [get(before), get(after)]
    const shown = { before: show(was), after: show(is) }
    // Two values may be shown alike, as a digest is cut short.
    if (shown.before !== shown.after || (!isAlike(was, is) && widens(was, is)))
      into.push({ subject, what, ...shown, widens: widens(was, is) })
  }
}
const raised = <V>(was: V, is: V) => is > was
const grown = <V>(was: readonly V[], is: readonly V[]) => !isSubset(is, was)
const shrunk = <V>(was: readonly V[], is: readonly V[]) => !isSubset(was, is)

/** A key of something new, which the access gained would not show. */
const turnedOn = (subject: string, what: string): Setting => ({
  subject,
  what,
  before: NONE,
  after: 'true',
  widens: true,
})

export const seenOnCards = (agent: string, skills: readonly string[]): Setting => ({
  ...turnedOn(agent, 'newly sees on cards'),
  after: showList(skills),
})

export function diffSettings(before: Policy, after: Policy): Setting[] {
  const settings: Setting[] = []
  const limit = comparer('limits', before.limits, after.limits, settings)
  for (const name of ['maxHops', 'maxVisits', 'maxCallsPerChain'] as const)
    limit(name, (side) => side[name], String, raised)
  limit('chainLifetime', (side) => side.chainLifetime, showDuration, raised)

  for (const [name, party] of after.parties) {
    const old = before.parties.get(name)
    if (old) diffParty([before, old], [after, party], settings)
    else {
      for (const key of ['public', 'sharedSessions'] as const) if (party[key]) settings.push(turnedOn(name, key))
      if (party.observed) settings.push(turnedOn(name, 'unsafeObserve'))
    }
    for (const [id, skill] of party.skills) {
      const oldSkill = old?.skills.get(id)
      if (oldSkill) diffSkill(oldSkill, skill, settings)
      else {
        if (skill.public) settings.push(turnedOn(skill.name, 'public'))
        if (skill.outlivesTask) settings.push(turnedOn(skill.name, 'outlivesTask'))
      }
    }
  }
  for (const { name, confined } of after.parties.values()) {
    const show = (isConfined: boolean) => (isConfined ? 'a tenant file' : 'a root file')
    if (before.parties.get(name)?.confined === !confined)
      settings.push({
        subject: name,
        what: 'defined in',
        before: show(!confined),
        after: show(confined),
        widens: !confined,
      })
  }
  diffRules(before, after, settings)
  diffRateLimits(before, after, settings)
  return settings
}

function diffParty(before: [Policy, Party], after: [Policy, Party], into: Setting[]): void {
  const term = comparer(after[1].name, before[1], after[1], into)
  term(
    'kind',
    (side) => side.kind,
    String,
    () => true,
  )
  term('identity', (side) => side.identity, showIdentity, admitsMore)
  term('held scopes', (side) => side.scopes, showList, grown)
  term('webhooks', (side) => side.webhooks, showList, grown)
  term('startsChains', (side) => side.startsChains, String, raised)
  term('public', (side) => side.public, String, raised)
  term('sharedSessions', (side) => side.sharedSessions, String, raised)
  term('unsafeObserve', (side) => side.observed, String, raised)
  if (before[1].observed && after[1].observed)
    term('unlisted resources', opensResources, (isOpen) => (isOpen ? 'open' : 'refused'), raised)
  term(
    'dispatch',
    (side) => side.bySkill,
    (bySkill) => (bySkill ? 'by-skill' : 'free-text'),
    // One lets a caller in with fewer skills. The other lets the agent use every mayCall in each call.
    (_, bySkill) => bySkill || new Set([...after[1].skills.values()].map(({ mayCall }) => showList(mayCall))).size > 1,
  )
  const inherited = [before, after].every(([policy, party]) => party.maxVisits === policy.limits.maxVisits)
  if (!inherited) term('maxVisits', (side) => side.maxVisits, String, raised)

  const { kind, name, skills } = after[1]
  if (kind === 'server' || skills.size === 0) return
  for (const gone of before[1].skills.values()) {
    const terms = skills.has(gone.id) ? [] : droppedTerms(before[0], gone, [...skills.values()])
    if (terms.length === 0) continue
    into.push({
      subject: name,
      what: `needed for ${gone.id} in a send to all skills`,
      before: showList(terms),
      after: NONE,
      widens: true,
    })
  }
}

/** What a skill that is gone asked of every send that needed all its agent's skills. */
function droppedTerms(before: Policy, gone: Skill, kept: readonly Skill[]): string[] {
  const scopes = gone.scopes.filter((scope) => !kept.some((skill) => skill.scopes.includes(scope)))
  const inputs = gone.inputs.filter((input) => !kept.some((skill) => skill.inputs.some((one) => isAlike(one, input))))
  const isBySkill = ({ to, webhooks }: Entitlement) => webhooks.length > 0 && kept.some(({ name }) => to.includes(name))
  const marks = gone.marks.filter((mark) => !kept.some((skill) => skill.marks.includes(mark)))
  const totals = gone.totals.filter(({ key }) => !kept.some((skill) => skill.totals.some((one) => one.key === key)))
  const startsAt = ({ startedAt }: Pick<Requirement, 'startedAt'>, { patterns }: Skill) =>
    patterns.some((pattern) => startedAt.includes(pattern))
  const starts = [...before.requirements, ...before.totals].filter(
    (rule) => !startsAt(rule, gone) && kept.every((skill) => startsAt(rule, skill)),
  )
  return [
    ...marks.map((mark) => `mark ${mark}`),
    ...totals.map(({ id }) => id),
    ...starts.map(({ id }) => `a place in the startedAt of ${id}`),
    ...scopes.map((scope) => `scope ${scope}`),
    ...inputs.map(([name]) => `input ${name}`),
    ...gone.requirements.map(({ text }) => text),
    ...(before.entitlements.some(isBySkill) ? ['an entitlement to its webhook'] : []),
  ]
}

function showIdentity(identity: Identity): string {
  const shown = credentialsOf(identity).map(({ label, keys }) =>
    keys.includes(label)
      ? label
      : `${label} (${showList(keys.map((key) => key.replace(/^(.{19})\S*/, '$1…').trim()))})`,
  )
  const claims = Object.entries(identity.oauth?.claims ?? {}).map(
    ([path, value]) => `${path} = ${JSON.stringify(value)}`,
  )
  return [...shown, ...(identity.oauth?.forPeople ? ['forPeople'] : []), ...claims.sort()].join(' and ') || NONE
}

function admitsMore(was: Identity, is: Identity): boolean {
  const secrets = ({ apiKey = [], basic }: Identity) => [...apiKey, ...(basic?.password ?? [])]
  if (credentialsOf(is).length === 0) return false
  return (
    credentialsOf(was).length === 0 ||
    // Its issuer now decides which scopes it holds.
    (!was.oauth && is.oauth !== undefined) ||
    !isImpliedBy(was, is) ||
    (secrets(was).length > 0 && grown(secrets(was), secrets(is)))
  )
}

/** An unlisted tool declares no inputs, so a rule that must read one refuses the call. */
const lacksInputs = ({ unlisted, totals, requirements, firstInputs = [] }: Skill) =>
  unlisted === true &&
  (firstInputs.length > 0 || totals.some(({ sum }) => sum) || requirements.some(({ equal }) => equal.length > 0))

function diffSkill(before: Skill, after: Skill, into: Setting[]): void {
  const term = comparer(after.name, before, after, into)
  term('scopes', (side) => side.scopes, showList, shrunk)
  term(
    'inputs',
    (side) => side.inputs.map(([name, type]) => `${name}: ${type}`),
    showList,
    (was, is) => shrunk(was, is) || (lacksInputs(before) && is.length > 0),
  )
  term('marks', (side) => side.marks, showList, shrunk)
  term('public', (side) => side.public, String, raised)
  term('outlivesTask', (side) => side.outlivesTask, String, raised)
  // A free-text agent serves all its skills at once, so an entry that moves to this one makes no new route.
  if (before.outlivesTask && after.outlivesTask)
    term('mayCall after its task', (side) => [...side.mayCall], showList, grown)
  term(
    'uri',
    ({ range }) => (range ? `${range.subtree ? 'under ' : ''}${range.uri}` : NONE),
    String,
    () => true,
  )
  const lifetime = (value: number | undefined) => (value === undefined ? 'default' : showDuration(value))
  term(
    'chainLifetime',
    (side) => side.chainLifetime,
    lifetime,
    (was, is) => was === undefined || is === undefined || is > was,
  )
  const stillAsked = (was: Requirement, all: readonly Requirement[]) => all.some((is) => asksAsMuch(is, was))
  const showRequire = (all: readonly Requirement[]) => {
    const [side, other] = all === before.requirements ? ['old', after] : ['new', before]
    const theirs = other.requirements.flatMap(setsOf)
    return showList(
      all.map((rule) => {
        const { text } = rule
        // The text names a set, and does not show who is in it.
        const edited = setsOf(rule).filter(({ name, key }) =>
          theirs.some((set) => set.name === name && set.key !== key),
        )
        return edited.length > 0 ? `${text} (${edited.map(({ name }) => `${side} ${name}`).join(', ')})` : text
      }),
    )
  }
  term(
    'require',
    (side) => side.requirements,
    showRequire,
    (was, is) => !was.every((one) => stillAsked(one, is)),
  )
}

const setsOf = ({ people, approvers }: Requirement) => unique([...people, ...approvers])

/** Whether `is` matches every call that `was` matched, and asks for all that it asked. */
function asksAsMuch(is: Requirement, was: Requirement): boolean {
  const old = new Map(was.when)
  return (
    isSubset(was.scopes, is.scopes) &&
    holdsForAllOf(was.people, is.people) &&
    holdsForAllOf(was.approvers, is.approvers) &&
    isSubset(was.ask, is.ask) &&
    was.equal.every((pair) => is.equal.some((other) => isAlike(pair, other))) &&
    startsAsNarrowly(is, was) &&
    holdsAsSoon(is, was) &&
    is.when.every(([input, condition]) => implies(old.get(input) ?? {}, condition))
  )
}

function implies(was: Condition, is: Condition): boolean {
  return (
    (is.above === undefined || (was.above !== undefined && was.above >= is.above)) &&
    (is.below === undefined || (was.below !== undefined && was.below <= is.below)) &&
    (!is.oneOf || (was.oneOf !== undefined && isSubset(was.oneOf, is.oneOf))) &&
    (!is.notOneOf || (was.notOneOf !== undefined && isSubset(is.notOneOf, was.notOneOf)))
  )
}

/** What rules grant today shows as access. This is the rest: when they end, and which guards were changed. */
function diffRules(before: Policy, after: Policy, into: Setting[]): void {
  const { added, removed } = changedRules(before, after)
  const [old, current] = [removed, added].map((rules) => new Map(rules.map((rule) => [rule.id, rule])))
  const guards = after.rules.filter(({ kind }) => kind === 'never')
  const forSets = ({ people }: Rule) => (people.length > 0 ? ` for ${setNames(people)}` : '')
  const showGuard = (rule: Rule | undefined) =>
    rule
      ? `${showList(rule.from)} never reaches ${showList(rule.to)}${forSets(rule)} ${formatAfter(rule)}`.trimEnd()
      : NONE
  for (const id of unique([...removed, ...added].map((rule) => rule.id))) {
    const [was, is] = [old?.get(id), current?.get(id)]
    if (id.startsWith('never.')) {
      const loosened = () => was !== undefined && !isKeptBy(guards, was)
      comparer(id, was, is, into)('rule', (side) => side, showGuard, loosened)
    } else if (was && is && was.until !== is.until && was.after.length + is.after.length === 0) {
      const widens = is.kind === 'allow' ? is.until > was.until : is.until < was.until
      const [written, rewritten] = [was.untilWritten ?? NONE, is.untilWritten ?? NONE]
      into.push({ subject: id, what: 'until', before: written, after: rewritten, widens })
    }
  }
}

function diffRateLimits(before: Policy, after: Policy, into: Setting[]): void {
  const show = (limit: RateLimit | undefined) => {
    if (!limit) return NONE
    const caps = [
      limit.requests && `${limit.requests} every ${showDuration(limit.every)}`,
      limit.streams !== undefined && `${limit.streams} streams`,
    ]
    return `${caps.filter(Boolean).join(', ')} for each ${limit.per} of ${showList(limit.from)}`
  }
  const loosened = (was: RateLimit | undefined, is: RateLimit | undefined) => {
    if (!was || !is) return !is
    const rose = (cap: 'requests' | 'streams') =>
      (is[cap] ?? Number.POSITIVE_INFINITY) > (was[cap] ?? Number.POSITIVE_INFINITY)
    return (
      rose('requests') ||
      rose('streams') ||
      // A window that is no multiple of the old one can end inside it, and let two bursts through.
      is.every % was.every !== 0 ||
      shrunk(was.from, is.from) ||
      // A caller's count lies within its tenant's. A person's lies within neither, as they may use many callers.
      (is.per !== was.per && !(was.per === 'caller' && is.per === 'tenant'))
    )
  }
  const { added, removed } = unmatched(before.rateLimits, after.rateLimits, show)
  for (const id of unique([...removed, ...added].map((limit) => limit.id))) {
    comparer(id, removed, added, into)('limit', (limits) => limits.find((limit) => limit.id === id), show, loosened)
  }
}
