// A diff as a report carries it: every row is counted, and as many are kept as a browser opens with ease.
import { type Access, rulesBehind } from '../analysis/access.js'
import { decidingRules } from '../analysis/deciding-rules.js'
import type { ChangedAccess, PolicyDiff } from '../analysis/diff.js'
import { formatNeed } from '../analysis/needs.js'
import { partsOf, stepsOf } from '../analysis/path.js'
import { callsAlong, firstRefused } from '../analysis/path-calls.js'
import { withoutPeople } from '../analysis/people-terms.js'
import { entry, unique } from '../core/collections.js'
import type { Policy } from '../policy/model.js'
import type { ChangeGroup, ChangeRow, ReportChanges } from './api.js'

/** For each of gained, lost and changed. Every group keeps one row, even beyond this. */
const MAX_ROWS = 2000

type Row = Access & Partial<Pick<ChangedAccess, 'what' | 'widens'>>

export function reportChanges(old: Policy, current: Policy, diff: PolicyDiff, now: number): ReportChanges {
  const edited = new Set([...diff.rules.added, ...diff.rules.removed])
  const rowOf = ({ caller, target, crossing, path, from = now }: Row, closed: boolean): ChangeRow => {
    const [allowing, other] = closed ? [old, current] : [current, old]
    const steps = stepsOf(path)
    const names = steps.map(({ name }) => name)
    const rules = partsOf(path)
      .slice(1)
      .flatMap((part) => rulesBehind(allowing, part, from).filter((rule) => part === path || edited.has(rule)))
    const people = formatNeed(path.people)
    // Where only the people differ, no one call is the cause.
    const judge = people === '' ? other : withoutPeople(other)
    // A path with a restart is several chains, which cannot be judged as one.
    const refused = steps.some(({ restart }) => restart)
      ? undefined
      : firstRefused(judge, callsAlong(judge, names, from))
    return {
      caller,
      target,
      crossing,
      steps: steps.map(({ name, restart }) => (restart ? `(restart) ${name}` : name)),
      people,
      rules: unique(rules),
      refused: refused && {
        under: closed ? 'new' : 'old',
        call: refused.call,
        reason: refused.refusal.reason,
        rule: decidingRules(other, refused.refusal)[0],
      },
    }
  }
  return {
    settings: diff.settings,
    rules: diff.rules,
    gained: grouped(diff.gained, (row) => rowOf(row, false)),
    lost: grouped(diff.lost, (row) => rowOf(row, true)),
    changed: grouped(diff.changed, (row) => rowOf(row, row.what?.includes('route closed') ?? false)),
  }
}

const tenantOf = (name: string) => name.slice(0, name.indexOf('/'))

function grouped(rows: readonly Row[], rowOf: (row: Row) => ChangeRow): ChangeGroup[] {
  const groups = new Map<string, Omit<ChangeGroup, 'count' | 'rows'> & { members: Row[] }>()
  for (const row of rows) {
    const { crossing, from, what = [], widens = false } = row
    const head = { callers: tenantOf(row.caller), targets: tenantOf(row.target), crossing, from, what, widens }
    entry(groups, JSON.stringify(head), () => ({ ...head, members: [] })).members.push(row)
  }
  const share = shareOf([...groups.values()].map(({ members }) => members.length))
  return [...groups.values()]
    .map(({ members, ...head }) => ({ ...head, count: members.length, rows: members.slice(0, share).map(rowOf) }))
    .sort((a, b) => Number(b.widens) - Number(a.widens) || Number(b.crossing) - Number(a.crossing))
}

/** The most rows that a group may keep. Small groups stay whole, so that a flood cannot hide a lone change. */
function shareOf(sizes: readonly number[]): number {
  let room = MAX_ROWS
  for (const [at, size] of sizes.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(room / (sizes.length - at))
    if (size > share) return Math.max(1, share)
    room -= size
  }
  return MAX_ROWS
}
