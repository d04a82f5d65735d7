import { splitName } from '../core/names.js'
import { Refusal } from '../core/refusal.js'
import { quote, suggest } from '../core/text.js'
import { type Allow, decide } from './decide.js'
import type { ChainFacts, Ending, Facts } from './facts.js'
import { factsOfHistory, type History } from './history.js'
import { pickInputs } from './inputs.js'
import { skillsNeeded } from './lookup.js'
import type { PeopleSet, Policy, PolicyTest } from './model.js'
import { someoneIn } from './people.js'

/** A call as a person writes it down: the first caller, then each call. The last one is judged. */
export interface DescribedCall extends History {
  readonly path: readonly string[]
  readonly scopes: readonly string[]
  /** The sets that the chain's person is in. A first caller with `forPeople` has a person even without any. */
  readonly people?: readonly PeopleSet[] | undefined
  /** The person's, for `person.sub` and for sets of `subjects`. */
  readonly subject?: string | undefined
  readonly inputs?: Readonly<Record<string, unknown>>
  readonly webhook?: string | undefined
  /** Delegated calls made so far. Default: those on the path. */
  readonly calls?: number | undefined
  /** Of the last caller's ticket. A first caller has none, and can only be `revoked`, in a follow-up. */
  readonly ended?: Ending | undefined
}

/** Why `ended` cannot apply to this path. */
export function mistakeInEnding({ path, ended }: Pick<DescribedCall, 'path' | 'ended'>): string | undefined {
  if (path.length > 2 || ended === undefined || ended === 'revoked') return undefined
  return `a first caller holds no ticket, so its work cannot be ${ended}`
}

export const ENDING_FIX = 'add the call that is made with the ticket to the path, or use revoked'

/** Why no chain from this first caller has such a person. */
export function mistakeInPeople(
  { parties }: Pick<Policy, 'parties'>,
  { path: [name = ''], people = [], subject }: Pick<DescribedCall, 'path' | 'people' | 'subject'>,
): string | undefined {
  const first = parties.get(name)
  if ((people.length === 0 && subject === undefined) || !first?.startsChains) return undefined
  const { oauth } = first.identity
  if (!oauth?.forPeople) return `the identity of ${name} lacks forPeople, so its chains have no person`
  const foreign = people.find(({ issuer }) => issuer !== oauth.issuer)
  return foreign && `${foreign.name} is for people of ${foreign.issuer}, and those of ${name} are of ${oauth.issuer}`
}

/** Why a name that a person typed is no set. */
export const unknownSet = ({ people: { sets } }: Policy, name: string) =>
  `the policy has no set of people ${quote(name)}: ${suggest(name, sets.keys()) ?? 'it defines none'}`

/** The facts that the gateway would gather for the last call of the path. */
export function factsOf(policy: Policy, call: DescribedCall, now: number): Facts {
  const { path, scopes, people, subject, inputs, webhook, calls, ended } = call
  const steps = path.map((step) => {
    const { agent, skill } = splitName(step)
    const party = policy.parties.get(agent)
    return { agent, skill, needed: party ? skillsNeeded(party, skill) : [] }
  })
  const target = steps.pop()
  const caller = steps.pop()
  if (!target || !caller) throw new Error('a path needs the first caller and at least one call')
  const mistake = mistakeInEnding(call)
  if (mistake) throw new Error(`${mistake}: ${ENDING_FIX}`)

  const oauth = policy.parties.get(path[0] ?? '')?.identity.oauth
  const hasPerson = people !== undefined || subject !== undefined || oauth?.forPeople
  const named = subject === undefined ? {} : { issuer: oauth?.issuer ?? '', subject }
  const chain: ChainFacts =
    steps.length === 0
      ? { ticket: 'none', hops: 0 }
      : {
          ticket: 'live',
          hops: steps.length,
          upstream: steps.map(({ agent }) => agent),
          serving: caller.needed.map(({ id }) => id),
          calls: calls ?? steps.length - 1,
          ended,
        }
  return {
    now,
    intent: 'work',
    caller: caller.agent,
    scopes,
    chain,
    person: hasPerson ? { ...someoneIn(policy, people ?? []), ...named } : undefined,
    target: target.agent,
    skill: target.skill,
    inputs: pickInputs(target.needed, inputs),
    webhook,
    revokedTask: (steps.length === 0 && ended === 'revoked') || undefined,
    ...factsOfHistory(policy, path, call, now),
  }
}

/** The first call before the last that would be refused whatever its token and inputs. */
export function firstBrokenLink(policy: Policy, path: readonly string[], now: number, people?: readonly PeopleSet[]) {
  for (let length = 2; length < path.length; length++) {
    const facts = {
      ...factsOf(policy, { path: path.slice(0, length), scopes: [], people }, now),
      intent: 'manage',
    } as const
    const first = decide(policy, facts)
    const decision = first instanceof Refusal ? decide(policy, { ...facts, scopes: first.fields.scopes ?? [] }) : first
    if (decision instanceof Refusal) return { step: path[length - 1], reason: decision.reason }
  }
  return undefined
}

export const outcomeOf = (decision: Allow | Refusal) => (decision instanceof Refusal ? decision.reason : 'allow')

export interface TestResult {
  readonly test: PolicyTest
  readonly decision: Allow | Refusal
  readonly passed: boolean
}

export function runTests(policy: Policy, now: number): TestResult[] {
  return policy.tests.map((test) => {
    const decision = decide(policy, factsOf(policy, test, now))
    return { test, decision, passed: outcomeOf(decision) === test.expect }
  })
}
