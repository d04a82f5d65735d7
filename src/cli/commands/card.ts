import type { Command } from 'commander'
import { allScopes, type CardView, cardView, publicCardView } from '../../analysis/cards.js'
import { Refusal } from '../../core/refusal.js'
import { factsOf } from '../../policy/described-call.js'
import type { Party } from '../../policy/model.js'
import { csv, type FormatOptions, formatOptions, print, printJson, table } from '../output/formats.js'
import { loadPolicy, partyNamed, peopleOption, policiesOption, scopesOption, setsNamed } from '../policy-source.js'

type Options = FormatOptions<'table' | 'csv'> & { policies: string; as?: string; scopes?: string[]; people?: string[] }

export function registerCard(program: Command): void {
  const [format, json] = formatOptions('table', 'csv')
  program
    .command('card')
    .description('show the skills and tools that a caller would be shown')
    .argument('[target]', 'tenant/agent (default: every one that the caller can see)')
    .option('--as <caller>', 'tenant/agent (default: the public)')
    .addOption(scopesOption("the token's scopes (default: all)"))
    .addOption(peopleOption("the sets that the caller's person is in (default: none)"))
    .addOption(policiesOption())
    .addOption(format)
    .addOption(json)
    .action(async (target: string | undefined, options: Options) => {
      const policy = await loadPolicy(options.policies)
      const caller = options.as === undefined ? undefined : partyNamed(policy, options.as)
      const scopes = options.scopes ?? allScopes(policy)
      if (options.people && !caller) throw new Error('--people needs --as: the public card is the same for everyone')
      const people = caller && setsNamed(policy, [caller.name], options.people)
      const viewOf = (party: Party) =>
        caller
          ? cardView(policy, factsOf(policy, { path: [caller.name, party.name], scopes, people }, Date.now()))
          : publicCardView(party)
      const views = (target === undefined ? [...policy.parties.values()] : [partyNamed(policy, target)]).map(viewOf)
      const cards = views.filter((view): view is CardView => view !== undefined && !(view instanceof Refusal))
      if (target !== undefined && cards.length === 0) process.exitCode = 1

      const rows = cards.flatMap((card) =>
        card.skills.length === 0
          ? [[card.target, '', '']]
          : card.skills.map((skill) => [card.target, skill.id, skill.scopes.join(' ')]),
      )
      const header = ['target', 'skill', 'scopes']
      const [first] = views
      const why = target !== undefined && first instanceof Refusal ? `: ${first.reason}` : ''
      if (options.format === 'json') printJson(cards)
      else if (options.format === 'csv') print(csv(header, rows))
      else print(rows.length > 0 ? table(header, rows) : `${options.as ?? 'The public'} is shown nothing${why}.`)
    })
}
