// Puts each addition into the file that defines what it is about, which a tenant's file may always hold.
import { entry } from '../../core/collections.js'
import { type Addition as Patch, withAdditions } from '../../core/files/yaml-edit.js'
import type { SourceFile } from '../../core/files/yaml-file.js'
import { tenantOf } from '../../core/names.js'
import type { Policy } from '../../policy/model.js'
import { PROMPT } from '../../policy/resources.js'
import type { Addition } from './additions.js'

type Mapping = Map<string, Patch>

/** An addition, and where it went. */
export interface Added extends Addition {
  readonly file: string
  /** For `allow`: the new rule, and the new sets of people that it names. */
  readonly rule?: string
  readonly sets?: readonly string[]
}

const within = (mapping: Mapping, ...path: string[]) =>
  path.reduce((outer, key) => entry(outer, key, () => new Map()) as Mapping, mapping)

const append = (mapping: Mapping, key: string, item: string) => (entry(mapping, key, () => []) as string[]).push(item)

const shortName = (party: string) => party.slice(tenantOf(party).length + 1)

/** Gives names that none of `names` has, even with its `@tenant` taken off. */
function namer(names: Iterable<string>) {
  const taken = new Set([...names].map((name) => name.replace(/@[^@]*$/, '')))
  return (stem: string) => {
    let name = stem
    for (let number = 2; taken.has(name); number++) name = `${stem}-${number}`
    taken.add(name)
    return name
  }
}

export function writeAdditions(files: readonly SourceFile[], policy: Policy, additions: readonly Addition[]) {
  const patches = new Map<string, Mapping>()
  const ruleName = namer(policy.rules.flatMap(({ kind, id }) => (kind === 'allow' ? id.slice('allow.'.length) : [])))
  const setName = namer(policy.people.sets.keys())
  const named = new Map<string, string>()

  function setsFor(file: string, patch: Mapping, people: NonNullable<Addition['people']>): string[] {
    const byIssuer = new Map<string, string[]>()
    for (const { issuer, subject } of people) entry(byIssuer, issuer, () => []).push(subject)
    return [...byIssuer].map(([issuer, subjects]) =>
      entry(named, JSON.stringify([file, issuer, subjects]), () => {
        const name = setName('learned-people')
        within(patch, 'people', name).set('issuer', issuer).set('subjects', subjects)
        return name
      }),
    )
  }

  const added = additions.map((addition): Added => {
    const { what, caller, target, skill, serving = '', people } = addition
    const file = policy.parties.get(what === 'mayCall' ? caller : target)?.place.file ?? ''
    const patch = entry(patches, file, () => new Map())
    if (what === 'mayCall') append(within(patch, 'agents', caller, 'skills', serving), 'mayCall', `${target}/${skill}`)
    else if (what === 'entry') {
      const path = skill.startsWith(PROMPT) ? ['prompts', skill.slice(PROMPT.length)] : ['tools', skill]
      within(patch, 'mcpServers', target, ...path)
    } else {
      const sets = people ? setsFor(file, patch, people) : []
      const name = entry(named, JSON.stringify({ caller, target, sets }), () =>
        ruleName(`learned-${shortName(caller)}-to-${shortName(target)}`),
      )
      const rule = within(patch, 'allow', name).set('from', caller)
      append(rule, 'to', `${target}/${skill}`)
      if (people) rule.set('people', sets)
      return { ...addition, file, rule: `allow.${name}`, sets }
    }
    return { ...addition, file }
  })

  const edit = (file: SourceFile, patch: Mapping | undefined) => (patch ? withAdditions(file, patch) : file)
  return { added, files: files.map((file) => edit(file, patches.get(file.name))) }
}
