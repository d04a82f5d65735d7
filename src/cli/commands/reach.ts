import type { Command } from 'commander'
import { type Access, accessOf, byImportance } from '../../analysis/access.js'
import { onlyIn } from '../../analysis/people-terms.js'
import { Reach, type Reached } from '../../analysis/reach.js'
import { unique } from '../../core/collections.js'
import { splitName } from '../../core/names.js'
import { quote, suggest } from '../../core/text.js'
import { unknownSet } from '../../policy/described-call.js'
import { entryFor } from '../../policy/lookup.js'
import type { Policy } from '../../policy/model.js'
import { ANY_UNLISTED } from '../../policy/resources.js'
import { type AccessFormat, printAccess } from '../output/access.js'
import { type FormatOptions, formatOptions } from '../output/formats.js'
import { loadPolicy, partyNamed, policiesOption } from '../policy-source.js'

type Options = FormatOptions<AccessFormat> & {
  policies: string
  compromised?: boolean
  midChain?: boolean
  people?: string[]
}

const accessIn = (ways: Reached['ways']): Access[] => ways.map(([target, path]) => accessOf(target, path))

function accessCommand(program: Command, name: string): Command {
  const [format, json] = formatOptions('table', 'csv', 'mermaid')
  return program
    .command(name)
    .addOption(policiesOption())
    .option(
      '--people <sets>',
      'only for a person who is in these sets, and in no others',
      (names, before: string[] = []) => [...before, ...names.split(',').map((one) => one.trim())],
    )
    .addOption(format)
    .addOption(json)
}

function reachFor(policy: Policy, names: readonly string[] | undefined): Reach {
  const sets = names?.map((name) => {
    const set = policy.people.sets.get(name)
    if (set) return set
    throw new Error(unknownSet(policy, name))
  })
  const issuers = unique(sets?.map(({ issuer }) => issuer) ?? [])
  if (issuers.length > 1) throw new Error(`a person has one issuer, and these sets are of ${issuers.join(' and ')}`)
  return new Reach(policy, Date.now(), undefined, sets && onlyIn(policy, sets))
}

const forPerson = ({ people }: Options) => (people ? ` for a person in ${people.join(' and ')}` : '')

export function registerWhoCan(program: Command): void {
  accessCommand(program, 'who-can')
    .description('list the first callers that can reach a target, the agents in mid-chain, and the paths')
    .option('--mid-chain', 'list the agents in mid-chain in JSON and CSV too')
    .argument('<target>', 'tenant/agent/skill, tenant/agent, tenant/* or "*"')
    .action(async (target: string, options: Options) => {
      const policy = await loadPolicy(options.policies)
      const typed = policy.tenants.includes(target) ? `${target}/*` : target.replace(/^([^/]+\/[^/]+)\/\*$/, '$1')
      const wildcards = ['*', ...policy.tenants.map((tenant) => `${tenant}/*`)]
      const { skill: id } = splitName(typed)
      const party = typed.includes('*') && id !== ANY_UNLISTED ? undefined : partyNamed(policy, typed)
      if (!party && !wildcards.includes(typed))
        throw new Error(`${quote(target)} matches nothing: ${suggest(typed, wildcards)}`)
      // An observed server has one entry for all its unlisted tools.
      const pattern = (party && id !== undefined && entryFor(party, id)?.name) || typed

      const reach = reachFor(policy, options.people)
      const skills = unique(
        reach.graph
          .nodesMatching(pattern)
          .flatMap((node) => node.skills.filter(({ patterns }) => patterns.includes(pattern))),
      )
      const all = reach.firstCallers.flatMap(({ name }) => {
        const reached = reach.from(name)
        return skills.flatMap((skill) => reached.waysTo(skill.name).map((path) => accessOf(skill.name, path)))
      })
      // Scripts read each row of JSON and CSV as a first caller's.
      const withRelays = options.midChain || (options.format !== 'json' && options.format !== 'csv')
      const relayed = withRelays
        ? [...reach.relaysTo(new Set(skills.map(({ name }) => name)))].flatMap(([caller, reached]) =>
            accessIn(reached).map((access) => ({ ...access, caller })),
          )
        : undefined
      const nobody = `Nobody can reach ${target}${forPerson(options)}.`
      printAccess(policy, all.sort(byImportance), options.format, nobody, relayed?.sort(byImportance))
    })
}

export function registerReach(program: Command): void {
  accessCommand(program, 'reach')
    .description('list what an agent can reach: by the chains that it starts, and while serving each skill')
    .argument('<caller>', 'tenant/agent, or tenant/agent/skill')
    .option('--compromised', "merge all the agent's skills, as one that holds a ticket for each could")
    .action(async (caller: string, options: Options) => {
      const policy = await loadPolicy(options.policies)
      const agent = partyNamed(policy, caller)
      const reach = reachFor(policy, options.people)
      const oneSkill = splitName(caller).skill !== undefined && !options.compromised
      const started = oneSkill ? reach.search([]) : reach.from(agent.name)
      const all = options.compromised
        ? accessIn([...started.ways, ...started.newsIn(reach.whileServing(agent))])
        : [
            started.ways,
            ...reach.graph.nodesMatching(caller).map((node) => reach.whileServing(agent, node).ways),
          ].flatMap(accessIn)
      printAccess(policy, all.sort(byImportance), options.format, `${caller} can reach nothing${forPerson(options)}.`)
    })
}
