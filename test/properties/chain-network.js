import { identityOf } from '../support/puppet-world.js'

export const FIRST_CALLERS = ['retail/portal', 'acme/app']
/** The first caller that calls for people. The other has machines' tokens with the same subjects. */
export const WEB_APP = FIRST_CALLERS[0]
export const SUBJECTS = ['u-1', 'u-2']
export const SERVERS = { 'core/notes': {}, 'core/clock': { sharedSessions: true } }
export const SKILLS = { work: {}, linger: { outlivesTask: true } }
export const TOOL = 'use'

/**
 * Who calls which agent. The bots call each other and acme has two, so that paths of different order and length
 * have the same set of tenants. Every caller may use the servers.
 */
export const CALLS = {
  'retail/portal': ['acme/bot', 'acme/desk', 'globex/bot', 'core/planner'],
  'acme/app': ['acme/bot', 'core/planner'],
  'acme/bot': ['globex/bot', 'core/planner', 'core/memory'],
  'acme/desk': ['core/planner'],
  'globex/bot': ['acme/bot', 'core/planner', 'core/memory'],
  'core/planner': ['core/memory'],
  'core/memory': [],
}

const TENANTS = ['retail', 'acme', 'globex', 'core']

/**
 * The policy, less the links in `withdrawn`: each `{ by, from, to }`, by `allow`, `mayCall`, `deny` or `never`. By
 * `payers` a link is left to that set of people, and by `subject` it is denied to the link's `person`.
 */
export function policyWithout(withdrawn) {
  const policy = {
    version: 1,
    tenants: TENANTS,
    limits: { maxHops: 8, maxCallsPerChain: 10_000, chainLifetime: '1h' },
    agents: {},
    mcpServers: {},
    people: { payers: { issuer: 'corp', claims: { groups: 'payers' } } },
    allow: {},
    deny: {},
    never: {},
  }
  for (const [name, settings] of Object.entries(SERVERS))
    policy.mcpServers[name] = { tools: { [TOOL]: {} }, ...settings }
  for (const [from, agents] of Object.entries(CALLS)) {
    const targets = (...ways) =>
      [...agents, ...Object.keys(SERVERS)].filter(
        (to) => !withdrawn.some((link) => ways.includes(link.by) && link.from === from && link.to === to),
      )
    const skills = Object.entries(SKILLS).map(([id, skill]) => [id, { ...skill, mayCall: targets('mayCall') }])
    // Public, so that a caller who has lost its rule hears why, and not that there is no such agent.
    const serving = { public: true, dispatch: 'by-skill', skills: Object.fromEntries(skills) }
    policy.agents[from] = {
      identity: from === WEB_APP ? { oauth: { ...identityOf(from).oauth, forPeople: true } } : identityOf(from),
      ...(FIRST_CALLERS.includes(from) ? { startsChains: true } : serving),
    }
    policy.allow[from.replace('/', '-')] = { from, to: targets('allow', 'payers'), crossTenant: true, for: TENANTS }
  }
  for (const [at, { by, from, to, person }] of withdrawn.entries()) {
    if (by === 'deny') policy.deny[`link-${at}`] = { from, to }
    if (by === 'never') policy.never[`link-${at}`] = { from, reaches: to }
    if (by === 'payers') policy.allow[`link-${at}`] = { from, to, people: 'payers', crossTenant: true, for: TENANTS }
    if (by === 'subject') {
      policy.people.listed = { issuer: 'corp', subjects: [person] }
      policy.deny[`link-${at}`] = { from, to, people: 'listed' }
    }
  }
  return policy
}
