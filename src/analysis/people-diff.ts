// Changes to who the people are, and to whose tokens an agent takes.
import { unique } from '../core/collections.js'
import { plural } from '../core/text.js'
import type { Party, PeopleSet, Policy } from '../policy/model.js'
import { ANY_CLIENT, clientLabel, isForPeople } from '../policy/token-agents.js'
import { issuerOfPeople, isWithin } from './people-sets.js'
import { isKeptBy } from './rule-changes.js'
import { type Setting, showList } from './settings-diff.js'

const MAX_SHOWN = 10

export const diffPeople = (before: Policy, after: Policy, now: number): Setting[] => [
  ...diffSets(before, after),
  ...liftedElsewhere(before, after, now),
  ...[...after.parties.values()].flatMap((agent) => newTokens(before, after, agent)),
]

function diffSets(before: Policy, after: Policy): Setting[] {
  return [...after.people.sets.values()].flatMap((is) => {
    const was = before.people.sets.get(is.name)
    if (!was || was.key === is.key) return []
    const admits = [...after.rules.filter(({ kind }) => kind === 'allow'), ...after.requirements].some(({ people }) =>
      people.includes(is),
    )
    const barred = before.rules.some(({ kind, people }) => kind !== 'allow' && people.includes(was))
    const approves = after.requirements.some(({ approvers }) => approvers.includes(is))
    const widens = ((admits || approves) && !isWithin(is, was)) || (barred && !isWithin(was, is))
    return { subject: `people.${is.name}`, what: 'members', before: showSet(was, is), after: showSet(is, was), widens }
  })
}

/**
 * A ban holds by every entry under `issuers` for its set's provider. The policy does not say which entries those are, so
 * the search takes them for strangers, and would not see such a ban go.
 */
function liftedElsewhere(before: Policy, after: Policy, now: number): Setting[] {
  const issuers = unique([...after.parties.values()].flatMap((agent) => issuerOfPeople(agent) ?? []))
  const bans = after.rules.filter(({ kind }) => kind !== 'allow')
  return before.rules.flatMap((rule) =>
    (rule.kind === 'deny' && now < rule.until ? rule.people : []).flatMap((set) => {
      const others = issuers.filter((issuer) => issuer !== set.issuer)
      if (others.length === 0 || isKeptBy(bans, { ...rule, people: [set] })) return []
      const what = `${set.name} by way of ${showList(others)}, if that is the provider of ${set.issuer}`
      return { subject: rule.id, what, before: 'denied', after: 'not always denied', widens: true }
    }),
  )
}

/** A long list is shown by the subjects that the `other` lacks. */
function showSet({ issuer, claims = [], subjects }: PeopleSet, other: PeopleSet): string {
  if (!subjects)
    return `${claims.map(([path, value]) => `${path} = ${JSON.stringify(value)}`).join(' and ')} at ${issuer}`
  if (subjects.size <= MAX_SHOWN) return `${showList(subjects)} at ${issuer}`
  const own = [...subjects].filter((subject) => !other.subjects?.has(subject))
  const more = own.length > MAX_SHOWN ? ` and ${own.length - MAX_SHOWN} more` : ''
  const named = own.length > 0 ? `, with ${showList(own.slice(0, MAX_SHOWN))}${more}` : ''
  return `${plural(subjects.size, 'subject')} at ${issuer}${named}`
}

/** Tokens that an agent newly takes although its own identity looks no wider, or as a new agent for people. */
function newTokens(before: Policy, after: Policy, agent: Party): Setting[] {
  const { oauth } = agent.identity
  if (!oauth) return []
  const gain = (what: string, now: string): Setting[] => [
    { subject: agent.name, what, before: 'none', after: now, widens: true },
  ]
  const label = clientLabel(oauth)
  if (!before.parties.has(agent.name)) return oauth.forPeople ? gain('forPeople', label) : []
  if (oauth.client === ANY_CLIENT) {
    const freed = [...before.parties.values()].flatMap(({ identity: { oauth: old } }) =>
      old?.issuer === oauth.issuer && !after.byCredential.has(clientLabel(old)) ? old.client : [],
    )
    return freed.length > 0 ? gain('clients that no other agent names now', showList(new Set(freed))) : []
  }
  const peers = ({ byCredential }: Policy) =>
    byCredential.get(label)?.filter((other) => !other.confined || other.tenant === agent.tenant) ?? []
  if (oauth.forPeople) {
    const named = new Set(peers(after).map(machineSubject))
    const freed = peers(before).flatMap((other) => machineSubject(other) ?? [])
    const left = freed.filter((subject) => !named.has(subject))
    return left.length > 0 ? gain("tokens that could be a machine's", `${label} with sub ${showList(left)}`) : []
  }
  const was = before.parties.get(agent.name)
  const settles = machineSubject(agent) !== undefined && was?.identity.oauth && machineSubject(was) === undefined
  const yields = (policy: Policy) => peers(policy).some(isForPeople)
  return settles || (yields(before) && !yields(after)) ? gain("tokens that could be a person's", label) : []
}

/** An agent that lists a `sub` takes that subject's tokens even where they could be a person's. */
function machineSubject({ identity: { oauth } }: Party): string | undefined {
  const subject = oauth?.forPeople ? undefined : oauth?.claims.sub
  return typeof subject === 'string' ? subject : undefined
}
