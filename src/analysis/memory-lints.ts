// Lints for marks, totals, `startedAt` and approvals.
import { unique } from '../core/collections.js'
import type { Policy, Requirement, Rule, Total } from '../policy/model.js'
import { setNames } from '../policy/people.js'
import { isNumeric } from '../policy/skill-index.js'
import { settersOfMarks } from './guards.js'
import { type Lint, lint } from './lint.js'
import type { CallNode } from './path.js'
import type { Reach } from './reach.js'
import type { State } from './search.js'

export function memoryLints(policy: Policy, grants: Reach, now: number): Lint[] {
  const { rules, requirements, totals } = policy
  const marked = [...rules.filter(({ until }) => now < until), ...requirements].filter(({ after }) => after.length > 0)
  return [
    ...unusedMarks(policy),
    ...requirements.flatMap((rule) => (rule.approvers.length > 0 ? selfApproval(grants, rule) : [])),
    ...[...requirements, ...totals].flatMap((rule) => (rule.startedAt.length > 0 ? neverStarted(grants, rule) : [])),
    ...totals.flatMap((total) => (total.per === 'person' ? nobodyToCharge(grants, total) : [])),
    ...totals.flatMap((total) => forgottenSum(grants, total)),
    ...[...marked, ...totals.filter(({ per }) => per === 'chain')].flatMap((rule) => resetByRestart(grants, rule)),
  ]
}

const nodesAt = ({ graph }: Reach, patterns: readonly string[]) =>
  new Set<CallNode>(patterns.flatMap((pattern) => graph.nodesMatching(pattern)))

/** Enough of the chains that can call one of these targets to stand for all. */
function chainsAt(reach: Reach, patterns: readonly string[]): State[] {
  const targets = nodesAt(reach, patterns)
  return reach.states.filter((state) => reach.graph.callsFrom(state).nodes.some((node) => targets.has(node)))
}

function unusedMarks(policy: Policy): Lint[] {
  if (policy.marks.size === 0) return []
  const named = new Set([...policy.rules, ...policy.requirements].flatMap(({ after }) => after))
  return [...settersOfMarks(policy)].flatMap(([mark, [skill]]) =>
    named.has(mark) || !skill
      ? []
      : lint('unused', skill.place, `no rule names the mark ${mark}`, 'name it in an `after`, or remove it'),
  )
}

function selfApproval(grants: Reach, { id, place, to, approvers }: Requirement): Lint[] {
  const chains = chainsAt(grants, to)
  const strangers = unique(chains.flatMap(({ need }) => need.issuer ?? [])).filter((issuer) =>
    approvers.some((set) => set.issuer !== issuer),
  )
  const untold = (why: string, fix: string) =>
    lint('self-approval', place, `self-approval cannot be told for ${id}: ${why}`, fix)
  const issuers = unique(approvers.map(({ issuer }) => issuer)).join(' or ')
  const lints = strangers.map((issuer) =>
    untold(
      `a chain's person can be of the issuer ${issuer}, and ${setNames(approvers)} is of ${issuers}`,
      `make sure that no approver can also sign in at ${issuer}, or keep its people from this call`,
    ),
  )
  const restart = 'a restart can drop the person who asked'
  const fix = 'keep agents with unsafeRestart from this call'
  return chains.some(({ dropped }) => dropped) ? [...lints, untold(restart, fix)] : lints
}

function neverStarted(grants: Reach, { id, place, startedAt }: Requirement | Total): Lint[] {
  const isListed = ({ skills }: CallNode) =>
    skills.every(({ patterns }) => patterns.some((one) => startedAt.includes(one)))
  const starts = ({ hops }: State) => hops === 0
  if (grants.states.filter(starts).some((state) => grants.graph.callsFrom(state).nodes.some(isListed))) return []
  const message = `no chain can start at ${startedAt.join(' or ')}, so ${id} refuses every call that it matches`
  return [
    lint('dead', place, message, 'name a skill that a first caller may call, and all the skills of a free-text agent'),
  ]
}

function nobodyToCharge(grants: Reach, { id, place, to }: Total): Lint[] {
  const chains = chainsAt(grants, to)
  if (chains.length === 0 || chains.some(({ need }) => need.issuer !== undefined)) return []
  const message = `no chain that ${id} matches can have a person, so it refuses them all`
  return [lint('no-person', place, message, "give the chain's first caller `forPeople: true`, or change `per`")]
}

/** `max: first.amount` at a target that has an amount of its own is seldom meant as a number of calls. */
function forgottenSum(grants: Reach, { id, place, to, sum, max }: Total): Lint[] {
  if (sum !== undefined || typeof max === 'string') return []
  const leaf = (name: string) => name.split('.').at(-1)
  const [input] =
    [...nodesAt(grants, to)]
      .flatMap(({ skills }) => skills.flatMap(({ inputs }) => [...inputs]))
      .find(([name, type]) => isNumeric(type) && leaf(name) === leaf(max.first)) ?? []
  if (input === undefined) return []
  const message = `${id} has no sum, so it allows first.${max.first} calls, each with any ${input}`
  return [lint('no-sum', place, message, `add \`sum: ${input}\``)]
}

function resetByRestart(grants: Reach, rule: Rule | Requirement | Total): Lint[] {
  const restarting = grants.firstCallers.filter(({ skills }) => skills.size > 0)
  const targets = new Set([...nodesAt(grants, rule.to)].flatMap(({ skills }) => skills.map(({ name }) => name)))
  const isCalled = (name: string) => grants.states.some(({ hops, node }) => hops > 0 && node.party.name === name)
  const names = restarting
    .map(({ name }) => name)
    .filter((name) => isCalled(name) && [...grants.from(name).keys()].some((skill) => targets.has(skill)))
  // A chain that starts elsewhere is refused, unless the agent can make that first call itself.
  const mayStart = (name: string) =>
    !('startedAt' in rule) ||
    rule.startedAt.length === 0 ||
    'after' in rule ||
    [...nodesAt(grants, rule.startedAt)].some(({ skills }) => skills.some((one) => grants.from(name).has(one.name)))
  return names
    .filter(mayStart)
    .map((name) =>
      lint(
        'restart',
        rule.place,
        `${name} can restart a chain, and so get past ${rule.id} with no marks and nothing spent`,
        `remove unsafeRestart from ${name}, or keep it from this target`,
      ),
    )
}
