import { entry, unique } from '../core/collections.js'
import { splitName } from '../core/names.js'
import { type Held, heldAt } from '../policy/entitlements.js'
import type { Party, Policy, Skill } from '../policy/model.js'
import { matchWebhook } from '../policy/webhooks.js'
import { type Setting, showList } from './settings-diff.js'

/** Skills at which one caller holds the same. `skill` stands for all of them. */
interface Place {
  readonly label: string
  readonly target: Party
  readonly skill: Skill
}

const show = (items: readonly string[]) => showList(new Set(items))

const HAS: Record<Held, (held: readonly string[], one: string) => boolean> = {
  scopes: (held, scope) => held.includes(scope),
  webhooks: (held, url) => matchWebhook(held, url) !== undefined,
}

/**
 * Where each caller's scopes and webhooks count, by effect, so that a rename is nothing. An edit to the agent's own
 * lists alone is left to `diffSettings`.
 */
export function diffEntitlements(before: Policy, after: Policy): Setting[] {
  const settings: Setting[] = []
  const known = new Map<string, Place[]>()
  const matching = new Map<string, Party[]>()
  for (const party of after.parties.values())
    for (const one of party.patterns) entry(matching, one, () => []).push(party)

  for (const [name, is] of after.parties) {
    const old = before.parties.get(name)
    const was = old ?? { ...is, entitlements: [] }
    const withNewLists = { ...was, scopes: is.scopes, webhooks: is.webhooks }
    const moved = was.confined !== is.confined
    if (!moved && was.entitlements.length + is.entitlements.length === 0) continue
    const named = [...was.entitlements, ...is.entitlements].flatMap(({ to }) => to)
    const patterns = unique([...named, `${is.tenant}/*`, '*']).sort()
    const places = entry(known, JSON.stringify(patterns), () => placesOf(matching, new Set(patterns)))

    for (const what of ['scopes', 'webhooks'] as const) {
      const changes = new Map<string, { labels: string[]; setting: Omit<Setting, 'what'> }>()
      for (const { label, target, skill } of places) {
        const [had = [], listsAlone = [], has = []] = [was, withNewLists, is].map((side) =>
          heldAt(side, what, target, skill),
        )
        if (show(has) === show(had) || show(has) === show(listsAlone)) continue
        const widens = has.some((one) => !HAS[what](had, one))
        const setting = { subject: name, before: show(had), after: show(has), widens }
        entry(changes, JSON.stringify(setting), () => ({ labels: [], setting })).labels.push(label)
      }
      for (const { labels, setting } of changes.values())
        settings.push({ ...setting, what: `${what} at ${show(labels)}` })
    }
  }
  return settings
}

/** For each pattern, a skill that no narrower one of them matches. The same patterns match all such skills. */
function placesOf(matching: ReadonlyMap<string, readonly Party[]>, patterns: ReadonlySet<string>): Place[] {
  return [...patterns].flatMap((pattern) => {
    for (const target of matching.get(splitName(pattern).agent) ?? []) {
      for (const skill of target.skills.values()) {
        if (skill.patterns.find((one) => patterns.has(one)) !== pattern) continue
        return [{ label: pattern === '*' ? 'other tenants' : pattern, target, skill }]
      }
    }
    return []
  })
}
