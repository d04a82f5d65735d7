import { entry, unique } from '../core/collections.js'
import { tenantOf } from '../core/names.js'
import { credentialsOf } from './identify.js'
import { checkIdentities } from './identity-clashes.js'
import type { Merged, Written } from './merge.js'
import type { Entitlement, Limits, Party, RateLimit, Skill } from './model.js'
import { type Names, patternsOf, SERVER_SECTIONS } from './patterns.js'
import { ANY_UNLISTED, RESOURCE } from './resources.js'
import type { Entry, SkillEntry } from './schema.js'
import { ANY_CLIENT } from './token-agents.js'
import { covers, parsed } from './uri-range.js'

type AnySkill = Partial<SkillEntry & { uri: string; under: string }>

interface Shared {
  readonly limits: Limits
  readonly rateLimits: readonly RateLimit[]
  readonly entitlements: readonly Entitlement[]
}

/** Gives the entries whose `from` has one of some patterns, in their order. */
function finder<T extends { readonly from: readonly string[] }>(entries: readonly T[]) {
  const index = new Map<string, number[]>()
  for (const [at, { from }] of entries.entries()) for (const pattern of from) entry(index, pattern, () => []).push(at)
  return (patterns: readonly string[]) =>
    unique(patterns.flatMap((pattern) => index.get(pattern) ?? []))
      .sort((a, b) => a - b)
      .flatMap((at) => entries[at] ?? [])
}

const NO_CALLS: ReadonlySet<string> = new Set()

export function compileParties(merged: Merged, names: Names, { limits, rateLimits, entitlements }: Shared) {
  const [limitsOf, entitlementsOf] = [finder(rateLimits), finder(entitlements)]
  const parties = new Map<string, Party>()
  const byCredential = new Map<string, Party[]>()

  const common = (name: string, { file, path }: Written<unknown>) => {
    const mistake = names.tenantMistake(tenantOf(name))
    if (mistake) file.report(path, ...mistake)
    const patterns = patternsOf(name)
    const confined = merged.owners.has(file)
    return { name, tenant: tenantOf(name), place: file.place(path), patterns, confined, rateLimits: limitsOf(patterns) }
  }

  const skillsOf = (party: string, { value: entries, file, path }: Written<Record<string, AnySkill>>, prefix = '') => {
    const patterns = patternsOf(party)
    return Object.entries(entries).map(([key, value]): [string, Skill] => {
      const id = prefix + key
      const name = `${party}/${id}`
      const uri = value.uri ?? value.under
      const mayCall = names.resolve('target', { value: value.mayCall ?? [], file, path: [...path, key, 'mayCall'] })
      const skill = {
        id,
        name,
        place: file.place([...path, key]),
        patterns: [name].concat(patterns),
        scopes: value.scopes ?? [],
        public: value.public ?? false,
        mayCall: mayCall.length > 0 ? new Set(mayCall) : NO_CALLS,
        inputs: Object.entries(value.inputs ?? {}),
        marks: unique(value.marks ?? []).sort(),
        requirements: [],
        totals: [],
        firstInputs: undefined,
        chainLifetime: value.chainLifetime,
        outlivesTask: value.outlivesTask ?? false,
        unlisted: id === ANY_UNLISTED,
        range: uri === undefined ? undefined : { uri, subtree: value.under !== undefined },
      }
      return [id, skill]
    })
  }

  for (const [name, written] of merged.agents) {
    const { value, file, path } = written
    checkAgent(name, written)
    checkAnyClient(written, merged.owners.has(file))
    const agent: Party = {
      ...common(name, written),
      kind: 'agent',
      identity: value.identity,
      scopes: value.scopes,
      startsChains: value.startsChains,
      public: value.public || Object.values(value.skills).some((skill) => skill.public),
      webhooks: value.webhooks,
      entitlements: entitlementsOf(patternsOf(name)),
      bySkill: value.dispatch === 'by-skill',
      maxVisits: value.maxVisits ?? limits.maxVisits,
      sharedSessions: false,
      observed: value.unsafeObserve,
      skills: new Map(skillsOf(name, { value: value.skills, file, path: [...path, 'skills'] })),
    }
    parties.set(name, agent)
    for (const key of unique(credentialsOf(value.identity).flatMap(({ keys }) => keys))) {
      entry(byCredential, key, () => []).push(agent)
    }
  }
  checkIdentities([...parties.values()], ({ name }, message, fix) => {
    const written = merged.agents.get(name)
    written?.file.report([...written.path, 'identity'], message, fix)
  })

  for (const [name, written] of merged.mcpServers) {
    const { value, file, path } = written
    const skills = new Map([
      ...SERVER_SECTIONS.flatMap(([section, prefix]) =>
        skillsOf(name, { value: value[section], file, path: [...path, section] }, prefix),
      ),
      ...(value.unsafeObserve
        ? skillsOf(name, { value: { [ANY_UNLISTED]: {} }, file, path: [...path, 'unsafeObserve'] })
        : []),
    ])
    checkRanges([...skills.values()], written)
    parties.set(name, {
      ...common(name, written),
      kind: 'server',
      identity: {},
      scopes: [],
      startsChains: false,
      public: [...skills.values()].some((tool) => tool.public),
      webhooks: [],
      entitlements: [],
      bySkill: true,
      maxVisits: limits.maxVisits,
      sharedSessions: value.sharedSessions,
      observed: value.unsafeObserve,
      skills,
    })
  }
  return { parties, byCredential }
}

function checkAgent(name: string, { value: agent, file, path }: Written<Entry<'agents'>>): void {
  const skills = Object.entries(agent.skills)
  if (agent.identity.oauth && agent.scopes.length > 0) {
    file.report(
      [...path, 'scopes'],
      `${name} has an oauth identity, so its scopes come from its token`,
      'grant them at the issuer and remove this line',
    )
  }
  if (agent.identity.oauth && agent.identity.basic) {
    file.report([...path, 'identity'], 'oauth and basic both need the Authorization header', 'keep one of them')
  }
  if (agent.startsChains && skills.length > 0 && !agent.unsafeRestart) {
    file.report(
      [...path, 'startsChains'],
      `${name} has skills, so it could drop its ticket and start a chain afresh`,
      'give the part that starts chains its own identity, or accept the risk with `unsafeRestart: true`',
    )
  }
  for (const [id, skill] of skills) {
    if (agent.dispatch === 'by-skill' || Object.keys(skill.inputs).length === 0) continue
    file.report(
      [...path, 'skills', id, 'inputs'],
      `inputs cannot bind ${name}, because a free-text agent may act on the text instead`,
      'set `dispatch: by-skill` if the agent runs only the skill that it is handed',
    )
  }
}

function checkAnyClient({ value: { identity }, file, path }: Written<Entry<'agents'>>, confined: boolean): void {
  if (identity.oauth?.client !== ANY_CLIENT) return
  const where = [...path, 'identity', 'oauth', 'client']
  if (!identity.oauth.forPeople) {
    file.report(
      where,
      'client "*" would admit every machine of the issuer',
      'add `forPeople: true`, or name the client',
    )
  }
  if (confined) {
    const fix = 'name the client, or define this agent in a root file'
    file.report(where, `client "*" in a tenant file would take other tenants' clients too`, fix)
  }
}

/** A URI has many spellings, so an exception inside a wider entry could be got round. */
function checkRanges(skills: readonly Skill[], { file, path }: Written<unknown>): void {
  const resources = skills.flatMap(({ id, range }) =>
    range ? [{ id, range, asParsed: { ...range, uri: parsed(range.uri) } }] : [],
  )
  for (const inner of resources) {
    const outer = resources.find(
      (other) =>
        other !== inner && (covers(other.range, inner.range.uri) || covers(other.asParsed, inner.asParsed.uri)),
    )
    if (!outer) continue
    const where = [...path, 'resources', inner.id.slice(RESOURCE.length)]
    file.report(where, `${inner.id} lies within ${outer.id}`, 'narrow one of them, so that each URI has one entry')
  }
}
