import { existsSync } from 'node:fs'
import { relative } from 'node:path'
import { type Command, Option } from 'commander'
import { splitName } from '../core/names.js'
import { quote, suggest } from '../core/text.js'
import { compileOrThrow } from '../policy/compile.js'
import { mistakeInPeople, unknownSet } from '../policy/described-call.js'
import { entryFor } from '../policy/lookup.js'
import type { Party, Policy } from '../policy/model.js'
import { readPolicyFiles } from '../policy/read.js'
import { filesInGit } from './git-files.js'

/** `hopward init` starts a project off with a single file. */
export const usualPolicies = () => (!existsSync('policies') && existsSync('policy.yaml') ? 'policy.yaml' : 'policies')

/** Either default would leave the other unread. */
export function requireOneUsualPath(how: string): void {
  if (existsSync('policies') && existsSync('policy.yaml')) {
    throw new Error(`both policies and policy.yaml are here, and only one would be read: give its path ${how}`)
  }
}

/** Before a command acts on the default of `--policies`. */
export function checkDefaultPolicies(command: Command): void {
  // Only a bare revision makes `diff` look there.
  const isUnused = command.name() === 'diff' && command.args.every((one) => one.includes(':') || existsSync(one))
  if (!isUnused) requireOneUsualPath('with --policies')
}

export const policiesOption = () =>
  new Option('-p, --policies <path>', 'a policy file or folder').default(usualPolicies())

export const loadPolicy = async (path: string) => compileOrThrow(await readPolicyFiles(path))

/** `source` is a path, `REVISION:PATH`, or a revision in which to look at `usualPath`. */
export async function loadVersion(source: string, usualPath: string): Promise<Policy> {
  if (existsSync(source)) return loadPolicy(source)
  return compileOrThrow(filesInGit(source.includes(':') ? source : `${source}:./${relative('.', usualPath)}`, source))
}

/** The agent or server in a name that a person typed, whose skill, if it has one, is checked too. */
export function partyNamed(policy: Policy, name: string): Party {
  const { agent, skill } = splitName(name)
  const party = policy.parties.get(agent)
  const unknown = (what: string, known: Iterable<string>) =>
    new Error([`the policy has no ${quote(name)}`, suggest(what, known)].filter(Boolean).join(': '))
  if (!party) throw unknown(agent, policy.parties.keys())
  if (skill !== undefined && !entryFor(party, skill)) throw unknown(skill, party.skills.keys())
  return party
}

export const addWords = (value: string, earlier: string[] = []) => [
  ...earlier,
  ...value.split(/[\s,]+/).filter(Boolean),
]

/** `--scopes a,b`, `--scopes "a b"` and a repeated option all work. */
export const scopesOption = (description: string) => new Option('--scopes <scopes>', description).argParser(addWords)

/** Takes its names as `--scopes` does. */
export const peopleOption = (description: string) => new Option('--people <sets>', description).argParser(addWords)

/** The sets that a person typed, for a chain that starts at `path[0]`. */
export function setsNamed(policy: Policy, path: readonly string[], names: readonly string[] | undefined) {
  const people = names?.map((name) => {
    const set = policy.people.sets.get(name)
    if (!set) throw new Error(unknownSet(policy, name))
    return set
  })
  const mistake = mistakeInPeople(policy, { path, people })
  if (mistake) throw new Error(mistake)
  return people
}
