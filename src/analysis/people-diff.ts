// Changes to who the people are, and to whose tokens an agent takes.
import { plural } from '../core/text.js'
import type { Party, PeopleSet, Policy } from '../policy/model.js'
import { ANY_CLIENT, clientLabel, isForPeople } from '../policy/token-agents.js'
import { isWithin } from './people-sets.js'
import { type Setting, showList } from './settings-diff.js'

const MAX_SHOWN = 10

export const diffPeople = (before: Policy, after: Policy): Setting[] => [
  ...diffSets(before, after),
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
    const widens = (admits && !isWithin(is, was)) || (barred && !isWithin(was, is))
    return { subject: `people.${is.name}`, what: 'members', before: showSet(was, is), after: showSet(is, was), widens }
  })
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

/** Tokens that an agent takes although its own identity has not changed, or as a new agent for people. */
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
  const yields = ({ byCredential }: Policy) =>
    byCredential.get(label)?.some((other) => isForPeople(other) && (!other.confined || other.tenant === agent.tenant))
  return !oauth.forPeople && yields(before) && !yields(after) ? gain("tokens that could be a person's", label) : []
}
