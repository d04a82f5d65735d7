// What a test or a question says that its chain has already done.
import { unique } from '../core/collections.js'
import { splitName } from '../core/names.js'
import { quote, suggest } from '../core/text.js'
import type { APPROVAL_STATES, Facts } from './facts.js'
import { hasType, pickInputs } from './inputs.js'
import { skillsNeeded } from './lookup.js'
import type { Policy, Skill } from './model.js'
import { someoneIn } from './people.js'

export interface History {
  /** Besides those that the path's earlier calls set. */
  readonly marks?: readonly string[] | undefined
  /** How long ago another chain of the same first caller bore each mark, in milliseconds. */
  readonly recentMarks?: Readonly<Record<string, number>> | undefined
  /** By the total's name, as decimals. */
  readonly spent?: Readonly<Record<string, string>> | undefined
  /** The inputs of the path's first call. */
  readonly first?: Readonly<Record<string, unknown>> | undefined
  /** The engines that refuse. All others let the call pass. */
  readonly vetoedBy?: readonly string[] | undefined
  readonly approval?: (typeof APPROVAL_STATES)[number] | undefined
}

export function skillsAt({ parties }: Pick<Policy, 'parties'>, step = ''): readonly Skill[] {
  const { agent, skill } = splitName(step)
  const party = parties.get(agent)
  return party ? skillsNeeded(party, skill) : []
}

export const totalName = ({ id }: { id: string }) => id.slice('totals.'.length)

const renamed = <From, To>(
  values: Readonly<Record<string, From>> = {},
  change: (name: string, value: From) => [string, To],
) => nonEmpty(Object.entries(values).map(([name, value]) => change(name, value)))

const nonEmpty = <Value>(entries: readonly (readonly [string, Value])[]) =>
  entries.length > 0 ? Object.fromEntries(entries) : undefined

/** What the store, the engines and the approvers would say of the path's last call. */
export function factsOfHistory(policy: Policy, path: readonly string[], history: History, now: number): Partial<Facts> {
  const earlier = path.slice(1, -1).flatMap((step) => skillsAt(policy, step))
  const marks = unique([...earlier.flatMap((skill) => skill.marks), ...(history.marks ?? [])])
  const rules = skillsAt(policy, path.at(-1)).flatMap(({ requirements }) => requirements)
  const { agent: target, skill } = splitName(path[1] ?? '')
  const approvers = rules.flatMap((rule) => rule.approvers)
  return {
    marks: marks.length > 0 ? marks : undefined,
    recentMarks: renamed(history.recentMarks, (mark, ago) => [mark, now - ago]),
    spent: renamed(history.spent, (name, amount) => [`totals.${name}`, amount]),
    first:
      path.length > 2 || history.first
        ? { target, skill, inputs: pickInputs(skillsAt(policy, path[1]), history.first) }
        : undefined,
    engines: nonEmpty(
      rules.flatMap(({ ask }) => ask.map((name) => [name, !history.vetoedBy?.includes(name)] as const)),
    ),
    approvals: history.approval && [
      { decision: history.approval === 'approved' ? 'approve' : 'reject', by: anApprover(policy, approvers) },
    ],
  }
}

/** Someone in these sets who is not the chain's person, since no subject has a space at its end. */
export const anApprover = (policy: Policy, sets: Parameters<typeof someoneIn>[1]) => ({
  ...someoneIn(policy, sets),
  subject: 'an approver ',
})

export type HistoryMistake = readonly [key: keyof History, message: string]

/** The first name in it that the policy lacks. A test with such a name would prove nothing. */
export function mistakeInHistory(
  policy: Pick<Policy, 'parties' | 'marks' | 'totals' | 'requirements'>,
  path: readonly string[],
  history: History,
): HistoryMistake | undefined {
  const firstSkills = skillsAt(policy, path[1])
  const declared = new Map(firstSkills.flatMap(({ inputs }) => inputs))
  const given = pickInputs(firstSkills, history.first)
  const stray = Object.keys(history.first ?? {}).filter(
    (key) => ![...declared.keys()].some((name) => name.startsWith(`${key}.`)),
  )
  const names = [
    ['marks', history.marks, [...policy.marks], 'nothing sets the mark'],
    ['recentMarks', Object.keys(history.recentMarks ?? {}), [...policy.marks], 'nothing sets the mark'],
    ['spent', Object.keys(history.spent ?? {}), policy.totals.map(totalName), 'the policy has no total'],
    ['vetoedBy', history.vetoedBy, policy.requirements.flatMap(({ ask }) => ask), 'no rule asks the engine'],
    ['first', stray, [...declared.keys()], `${path[1]} has no input`],
  ] as const
  for (const [key, written = [], known, lack] of names) {
    const name = written.find((one) => !known.includes(one))
    if (name !== undefined) return [key, [`${lack} ${quote(name)}`, suggest(name, known)].filter(Boolean).join(': ')]
  }
  const [name, type] = [...declared].find(([one, as]) => stray.includes(one) && !hasType(given?.[one], as)) ?? []
  return name === undefined ? undefined : ['first', `the input ${quote(name)} of ${path[1]} is of type ${type}`]
}
