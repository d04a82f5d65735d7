// The policy language as the manual states it. It reads the document as written, and shares no code with the gateway.

const split = new Map()
/** Remembered, since the walks take the same few names apart millions of times. */
export function partsOf(name) {
  let parts = split.get(name)
  if (!parts) {
    const [tenant, agent, skill] = name.split('/')
    parts = { tenant, agent: agent === undefined ? tenant : `${tenant}/${agent}`, skill }
    split.set(name, parts)
  }
  return parts
}
export const tenantOf = (name) => partsOf(name).tenant

export function matches(document, patterns, party, skill) {
  return patterns.some((pattern) =>
    pattern.startsWith('group:')
      ? matches(document, document.groups[pattern.slice('group:'.length)], party, skill)
      : ['*', `${tenantOf(party)}/*`, party, `${party}/*`, `${party}/${skill}`].includes(pattern),
  )
}

export const inForce = ({ until }, now) =>
  !until || now <= Date.parse(until.includes('T') ? until : `${until}T23:59:59.999Z`)

/** Whether the person of a chain's first token is in a set. Undefined where the token left out what would tell. */
export function isIn(token, { issuer, claims, subjects }) {
  if (token?.issuer !== issuer) return false
  if (subjects) return subjects.includes(token.subject)
  const answers = Object.entries(claims).map(([name, value]) =>
    token.withheld.includes(name) ? undefined : [token.claims[name]].flat().includes(value),
  )
  return answers.includes(false) ? false : answers.includes(undefined) ? undefined : true
}

/** What the rules say of one call, made by the last of `callers`. Without `isMarked`, no rule with `after` holds. */
function rulesOn(document, now, token, callers, target, skill, isMarked = () => false) {
  const { agents, mcpServers } = document
  const party = agents[target] ?? mcpServers[target]
  const caller = callers.at(-1)
  const listed = party.skills ?? party.tools
  const isObserved = party.unsafeObserve && callers.every((name) => tenantOf(name) === tenantOf(target))
  const isUnlisted = party.unsafeObserve && target in mcpServers && skill !== undefined && !(skill in listed)
  const offered = isUnlisted && isObserved ? { ...listed, [skill]: {} } : listed
  const isBySkill = target in mcpServers || party.dispatch === 'by-skill'
  const needed = skill !== undefined && (isBySkill || !(skill in offered)) ? [skill] : Object.keys(offered)
  const rules = (section) =>
    Object.values(document[section] ?? {}).filter((rule) => inForce(rule, now) && (!rule.after || isMarked(rule)))
  const covers = (patterns, id) => matches(document, patterns, target, id)

  const surely = ({ people }) => !people || people.some((name) => isIn(token, document.people[name]))
  const perhaps = ({ people }) => !people || people.some((name) => isIn(token, document.people[name]) !== false)

  const ends = [tenantOf(caller), tenantOf(target)]
  const allowing = (id) =>
    rules('allow').filter(
      (rule) =>
        matches(document, rule.from, caller) && covers(rule.to, id) && (ends[0] === ends[1] || rule.crossTenant),
    )
  const others = callers.map(tenantOf).filter((tenant) => !ends.includes(tenant))
  const grants = (id) =>
    allowing(id).some((rule) => surely(rule) && others.every((tenant) => rule.for?.includes(tenant)))
  const delegates = (serving, id) => serving.some((own) => covers(agents[caller].skills[own].mayCall, id))
  return {
    offered,
    needed,
    lacks: (serving) =>
      needed.flatMap((id) =>
        Object.entries({ entry: isUnlisted, allow: !grants(id), mayCall: serving && !delegates(serving, id) })
          .filter(([, isLacking]) => isLacking)
          .map(([what]) => `${what} ${caller} ${target}/${id}`),
      ),
    // An agent exists for a caller that may use it in some chain, even if not in this one.
    isVisible: () =>
      party.public ||
      (party.unsafeObserve && ends[0] === ends[1] && (target in mcpServers || Object.keys(listed).length > 0)) ||
      Object.keys(listed).some((id) => allowing(id).length > 0),
    isGranted: () =>
      needed.length > 0 &&
      needed.every((id) => id in offered && (grants(id) || (isObserved && allowing(id).length === 0))),
    isDelegable: (serving) => (isObserved && serving.length > 0) || needed.every((id) => delegates(serving, id)),
    forbids: (section, isMeant = () => true) =>
      rules(section).some(
        (rule) =>
          isMeant(rule) &&
          perhaps(rule) &&
          callers.some((name) => matches(document, rule.from, name)) &&
          (needed.length > 0 ? needed : [undefined]).some((id) => covers(rule.to ?? rule.reaches, id)),
      ),
    requires: (id, amount) =>
      rules('require').filter(({ to, when }) => covers(to, id) && (!when || isUnlisted || amount > when.amount.above)),
    totals: () => Object.entries(document.totals ?? {}).filter(([, { to }]) => needed.some((id) => covers(to, id))),
    surely,
  }
}

/** The refusal of the first earlier link that no longer passes `deny`, `allow`, `mayCall` or `never`. */
function linkRefusal(document, now, token, callers, links) {
  let serving
  for (const [at, skill] of links.entries()) {
    const link = rulesOn(document, now, token, callers.slice(0, at + 1), callers[at + 1], skill ?? undefined)
    if (link.forbids('deny')) return 'denied'
    if (!link.isGranted()) return 'not_allowed'
    if (serving && !link.isDelegable(serving)) return 'not_delegable'
    if (link.forbids('never')) return 'denied'
    serving = link.needed
  }
  return undefined
}

/** All that an allowed call and the calls before it did without. */
export function lacking(document, { now, caller, chain, target, skill }, token) {
  const callers = [...(chain.upstream ?? []), caller]
  let serving
  const earlier = (chain.links ?? []).flatMap((named, at) => {
    const link = rulesOn(document, now, token, callers.slice(0, at + 1), callers[at + 1], named ?? undefined)
    const lacks = link.lacks(serving)
    serving = link.needed
    return lacks
  })
  const stillServed = chain.serving?.filter((id) => !chain.ended || document.agents[caller].skills[id].outlivesTask)
  return [...earlier, ...rulesOn(document, now, token, callers, target, skill).lacks(stillServed)]
}

/** `allow`, or the reason for refusing a send or a tool call. `token` is that of the chain's person. */
export function outcome(document, facts, token) {
  const { now, caller, scopes, chain, target, skill, inputs, revokedTask, unlistedSkills = [] } = facts
  const { agents, mcpServers, limits } = document
  const party = agents[target] ?? mcpServers[target]
  if (!party) return 'not_found'

  const isTool = target in mcpServers
  const callers = [...(chain.upstream ?? []), caller]
  const call = rulesOn(document, now, token, callers, target, skill, (rule) => bears(facts, isTool, rule))
  const { offered, needed } = call
  if (!call.isVisible()) return 'not_found'
  if (call.forbids('deny')) return 'denied'

  const delegated = chain.ticket === 'live'
  if (chain.ticket === 'none' && !agents[caller].startsChains) return 'chain_required'
  if (chain.ticket === 'invalid' || chain.ticket === 'expired') return 'chain_invalid'
  if (revokedTask || chain.ended === 'revoked') return 'revoked'
  // After its answer, only a skill that says so works on. After a cancel, none does.
  const worksOn = (id) => !chain.ended || (chain.ended === 'finished' && agents[caller].skills[id].outlivesTask)
  const serving = chain.serving?.filter(worksOn)
  if (chain.ended && serving.length === 0) return 'chain_ended'
  if (chain.hops + (isTool ? 0 : 1) > limits.maxHops) return 'chain_too_deep'
  if (callers.filter((name) => name === target).length + 1 > (party.maxVisits ?? limits.maxVisits)) return 'chain_loop'
  if (delegated && chain.calls >= limits.maxCallsPerChain) return 'chain_budget'

  const withdrawn = linkRefusal(document, now, token, callers, chain.links ?? [])
  if (withdrawn) return withdrawn
  if (!call.isGranted()) return 'not_allowed'
  const agentChooses = !isTool && (party.dispatch !== 'by-skill' || skill === undefined)
  if (agentChooses && unlistedSkills.some((id) => !(id in offered))) return 'not_allowed'
  if (delegated && !call.isDelegable(serving)) return 'not_delegable'
  if (call.forbids('never')) return 'denied'

  if (needed.some((id) => offered[id].inputs && typeof inputs?.amount !== 'number')) return 'bad_input'
  if (call.totals().some(([, { sum }]) => sum && !(inputs?.amount >= 0 && needed.some((id) => offered[id].inputs))))
    return 'bad_input'
  const isOwnCounted = !document.confined?.includes(tenantOf(caller)) || tenantOf(caller) === tenantOf(target)
  const entitled = (id) =>
    Object.values(document.entitlements ?? {})
      .filter(({ from, to }) => matches(document, from, caller) && matches(document, to, target, id))
      .flatMap((entitlement) => entitlement.scopes)
  const held = (id) =>
    agents[caller].identity.oauth ? scopes : [...(isOwnCounted ? agents[caller].scopes : []), ...entitled(id)]
  const wanted = (id) => [offered[id], ...call.requires(id, inputs?.amount)].flatMap((entry) => entry.scopes ?? [])
  if (!needed.every((id) => wanted(id).every((scope) => held(id).includes(scope)))) return 'missing_scope'
  const demands = needed.flatMap((id) => call.requires(id, inputs?.amount))
  if (!demands.every(call.surely)) return 'missing_person'

  const marked = rulesOn(document, now, token, callers, target, skill, () => true)
  const waitsForMarks = ({ after }) => after
  const needsMarks = () =>
    ['deny', 'never'].some((section) => marked.forbids(section, waitsForMarks)) ||
    needed.some((id) => marked.requires(id, inputs?.amount).some(waitsForMarks))
  return (
    chainRefusal(document, facts, token, demands, call.totals(), needsMarks) ??
    outsideRefusal(document, facts, token, demands) ??
    'allow'
  )
}

/** Generated windows are in minutes. */
function bears({ now, chain, marks = [], recentMarks = {} }, isTool, { after, within }) {
  const minutes = within ? Number.parseInt(within, 10) : isTool && chain.ticket === 'none' ? 60 : 0
  const isRecent = (mark) => minutes > 0 && now - recentMarks[mark] < minutes * 60_000
  return [after].flat().every((mark) => marks.includes(mark) || isRecent(mark))
}

/** Generated amounts have at most two decimals. */
const cents = (amount) => Math.round(Number(amount) * 100)

/** `facts.owner` is the text whose digest is the input of that name. */
function chainRefusal(document, facts, token, demands, totals, needsMarks) {
  const { chain, inputs, spent = {}, bareFollowUp } = facts
  if (!token && totals.some(([, { per }]) => per === 'person')) return 'missing_person'

  const first = facts.first ?? (chain.ticket === 'none' ? facts : undefined)
  const startsRight = ({ startedAt }) => {
    if (!startedAt || !first) return !startedAt
    const { needed, offered } = rulesOn(document, facts.now, token, [facts.caller], first.target, first.skill)
    return needed.length > 0 && needed.every((id) => id in offered && matches(document, startedAt, first.target, id))
  }
  const firstAmount = first?.inputs?.amount
  const isEqual = ({ equal = {} }) =>
    (!equal.amount || (firstAmount !== undefined && inputs.amount === firstAmount)) &&
    (!equal.owner || facts.owner === token?.subject)
  const maxOf = ({ max }) => (max === 'first.amount' ? firstAmount : max)
  if (!demands.every((rule) => startsRight(rule) && isEqual(rule))) return 'not_matching'
  if (!totals.every(([, total]) => startsRight(total) && maxOf(total) !== undefined)) return 'not_matching'

  const charged = bareFollowUp ? [] : totals
  if (facts.foreignStore && (charged.length > 0 || needsMarks())) return 'unavailable'
  const isOver = ([name, total]) =>
    cents(spent[`totals.${name}`] ?? 0) + cents(total.sum ? inputs.amount : 1) > cents(maxOf(total))
  return charged.some(isOver) ? 'over_total' : undefined
}

/** Each of `facts.approvals` also has its approver's `token`. */
function outsideRefusal({ people }, { engines = {}, approvals = [] }, person, demands) {
  const answers = demands.flatMap(({ ask = [] }) => ask).map((engine) => engines[engine])
  if (answers.includes(false)) return 'vetoed'
  if (answers.includes(undefined)) return 'unavailable'

  const needs = demands.flatMap(({ approval }) => approval ?? [])
  if (needs.length > 0 && approvals.some(({ decision }) => decision === 'reject')) return 'approval_rejected'
  const others = approvals.filter(({ token }) => token.issuer !== person?.issuer || token.subject !== person.subject)
  const isGiven = ({ by }) => others.some(({ token }) => by.some((name) => isIn(token, people[name])))
  return needs.every(isGiven) ? undefined : 'approval_pending'
}
