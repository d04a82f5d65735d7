// The narrowest lines that give observed calls what they lacked.
import { compareText, entry, unique } from '../../core/collections.js'
import type { PersonFacts } from '../../policy/facts.js'
import type { Lack } from '../../policy/observe.js'
import type { Observation } from './observations.js'

export interface Addition {
  readonly what: Lack['what']
  readonly caller: string
  readonly target: string
  readonly skill: string
  /** For `mayCall`: the caller's skill that gets the entry. */
  readonly serving: string | undefined
  /** For `allow`: who made the calls, unless one of them had no person. */
  readonly people: readonly Pick<PersonFacts, 'issuer' | 'subject'>[] | undefined
  readonly calls: number
}

export type SkillLack = Lack & { readonly skill: string }

/** Only work shows that a skill is needed: a call's own, or that of a call earlier in its chain. */
export const lacksOfWork = ({ facts, lacks }: Observation) =>
  lacks.filter((lack): lack is SkillLack => lack.skill !== undefined && (facts.intent === 'work' || !!lack.link))

export function additionsFor(observations: readonly Observation[], forAnyPerson: boolean): Addition[] {
  const lines = new Map<string, { lack: SkillLack; serving?: string; own: Observation[]; later: Observation[] }>()
  const keyOf = ({ what, caller, target, skill }: SkillLack, serving?: string) =>
    JSON.stringify([target, skill, what === 'entry' ? '' : caller, what, serving])
  const found = observations.flatMap((observation) => lacksOfWork(observation).map((lack) => ({ lack, observation })))
  // An agent that serves several skills at once needs the entry on one, so those with no choice go first.
  found.sort((a, b) => (a.lack.serving?.length ?? 0) - (b.lack.serving?.length ?? 0))
  for (const { lack, observation } of found) {
    const serving = lack.serving?.find((id) => lines.has(keyOf(lack, id))) ?? lack.serving?.[0]
    const line = entry(lines, keyOf(lack, serving), () => ({ lack, ...(serving && { serving }), own: [], later: [] }))
    line[lack.link ? 'later' : 'own'].push(observation)
  }

  return [...lines]
    .sort(([a], [b]) => compareText(a, b))
    .map(([, { lack, serving, own, later }]) => ({
      what: lack.what,
      caller: lack.caller,
      target: lack.target,
      skill: lack.skill,
      serving,
      people: lack.what === 'allow' && !forAnyPerson ? peopleOf([...own, ...later]) : undefined,
      // A log may begin after a chain did, and then only the chain's later calls show the first.
      calls: unique(own.length > 0 ? own : later).reduce((sum, { count }) => sum + count, 0),
    }))
}

function peopleOf(observations: readonly Observation[]): Addition['people'] {
  const people = new Map<string, { issuer: string; subject: string }>()
  for (const { facts } of observations) {
    if (!facts.person) return undefined
    const { issuer, subject } = facts.person
    people.set(JSON.stringify([issuer, subject]), { issuer, subject })
  }
  return [...people].sort(([a], [b]) => compareText(a, b)).map(([, person]) => person)
}
