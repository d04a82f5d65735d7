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

/** `allow`, or the reason for refusing a send or a tool call. */
export function outcome(document, { now, caller, scopes, chain, target, skill, inputs }) {
  const { agents, mcpServers, limits } = document
  const party = agents[target] ?? mcpServers[target]
  if (!party) return 'not_found'

  const isTool = target in mcpServers
  const offered = party.skills ?? party.tools
  const needed = skill !== undefined && (isTool || party.dispatch === 'by-skill') ? [skill] : Object.keys(offered)
  const callers = [...(chain.upstream ?? []), caller]
  const rules = (section) => Object.values(document[section]).filter((rule) => inForce(rule, now))
  const covers = (patterns, id) => matches(document, patterns, target, id)

  const ends = [tenantOf(caller), tenantOf(target)]
  const allowing = (id) =>
    rules('allow').filter(
      (rule) =>
        matches(document, rule.from, caller) && covers(rule.to, id) && (ends[0] === ends[1] || rule.crossTenant),
    )
  const others = callers.map(tenantOf).filter((tenant) => !ends.includes(tenant))
  const grants = (id) => allowing(id).some((rule) => others.every((tenant) => rule.for?.includes(tenant)))
  const forbids = (section) =>
    rules(section).some(
      (rule) =>
        callers.some((name) => matches(document, rule.from, name)) &&
        needed.some((id) => covers(rule.to ?? rule.reaches, id)),
    )

  // An agent exists for a caller that may use it in some chain, even if not in this one.
  if (!party.public && Object.keys(offered).flatMap(allowing).length === 0) return 'not_found'
  if (forbids('deny')) return 'denied'

  const delegated = chain.ticket === 'live'
  if (chain.ticket === 'none' && !agents[caller].startsChains) return 'chain_required'
  if (chain.ticket === 'invalid' || chain.ticket === 'expired') return 'chain_invalid'
  if (chain.hops + (isTool ? 0 : 1) > limits.maxHops) return 'chain_too_deep'
  if (callers.filter((name) => name === target).length + 1 > (party.maxVisits ?? limits.maxVisits)) return 'chain_loop'
  if (delegated && chain.calls >= limits.maxCallsPerChain) return 'chain_budget'

  if (needed.length === 0 || !needed.every((id) => id in offered && grants(id))) return 'not_allowed'
  const mayCall = delegated && chain.serving.flatMap((id) => agents[caller].skills[id].mayCall)
  if (delegated && !needed.every((id) => covers(mayCall, id))) return 'not_delegable'
  if (forbids('never')) return 'denied'

  if (needed.some((id) => offered[id].inputs && typeof inputs?.amount !== 'number')) return 'bad_input'
  const held = agents[caller].identity.oauth ? scopes : agents[caller].scopes
  const extra = rules('require').filter(
    ({ to, when }) => needed.some((id) => covers(to, id)) && inputs.amount > when.amount.above,
  )
  const wanted = [...needed.map((id) => offered[id]), ...extra].flatMap((entry) => entry.scopes ?? [])
  return wanted.every((scope) => held.includes(scope)) ? 'allow' : 'missing_scope'
}
