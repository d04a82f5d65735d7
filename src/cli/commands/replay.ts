import type { Command } from 'commander'
import { Replay } from '../../analysis/replay.js'
import { formatPlace } from '../../core/problem.js'
import { plural } from '../../core/text.js'
import { keysOption, loadKeys } from '../keys-option.js'
import { print, printJson, table } from '../output/formats.js'
import { loadPolicy, policiesOption } from '../policy-source.js'
import { readLogs } from '../read-logs.js'

function headline({ replayed, changed, cannotTell }: Replay['totals']): string {
  const calls = `${plural(replayed, 'call')} replayed`
  if (cannotTell === 0) return `${calls}, and ${changed} would change.`
  return `${calls}: ${changed - cannotTell} would change, and for ${cannotTell} the log cannot tell.`
}

export function registerReplay(program: Command): void {
  program
    .command('replay')
    .description('judge the calls in an audit log again, under a candidate policy')
    .argument('<audit...>', 'audit logs, oldest first: plain, .gz, or - for standard input')
    .addOption(policiesOption())
    .addOption(keysOption())
    .option('--json', 'print JSON')
    .action(async (paths: string[], options: { policies: string; keys?: string[]; json?: boolean }) => {
      const keys = await loadKeys(options.keys)
      const replay = new Replay(await loadPolicy(options.policies), keys)
      await readLogs(
        paths,
        (line) => replay.add(line),
        () => `${replay.totals.replayed} calls replayed`,
      )
      const { totals, changes, observed, needKeys, dependent } = replay
      if (totals.unreadable > 0 && totals.replayed + totals.withoutFacts === 0) {
        throw new Error(`no line of ${paths.join(', ')} is an audit record`)
      }
      process.exitCode = totals.changed > 0 ? 1 : 0
      const unusedGrants = replay.unusedGrants.map(({ id, place }) => ({ id, at: formatPlace(place) }))
      const unknownSets = [...replay.unknownSets].map(([set, calls]) => ({ set, calls }))
      if (options.json)
        return printJson({
          ...totals,
          observed: observed || undefined,
          needKeys: needKeys || undefined,
          dependent: dependent || undefined,
          changes,
          unusedGrants,
          unknownSets,
        })

      const rows = changes.map(({ count, before, after, chain, target, operation, rule, example, unknownSets }) => [
        String(count),
        before,
        unknownSets ? `${after} (${unknownSets.join(', ')} unknown)` : after,
        [...chain, target].join(' → '),
        operation ?? '',
        rule ?? '',
        example,
      ])
      const blocks = [
        headline(totals),
        rows.length > 0 && table(['calls', 'was', 'would be', 'path', 'operation', 'rule', 'example'], rows),
        totals.notListed > 0 && `${totals.notListed} of them are of further kinds, which are not listed.`,
        needKeys > 0 &&
          `For ${plural(needKeys, 'call')}, the log does not say whether a text is on this policy's lists. ${keys.advice}`,
        dependent > 0 &&
          `For ${plural(dependent, 'call')}, the outcome depends on whether an earlier cannot_tell call counts toward a total, a mark or a budget.`,
        observed > 0 && `${plural(observed, 'call')} would pass only because of unsafeObserve.`,
        ...unknownSets.map(
          ({ set, calls }) =>
            `For ${plural(calls, 'call')}, the log does not say whether the person is in ${set}, and a new chain may fare otherwise.`,
        ),
        unknownSets.length > 0 &&
          'As on a gateway, an unknown set holds for deny and never only, and a call with no person is in no set. A shadow policy tests real tokens.',
        unusedGrants.length > 0 &&
          table(
            ['grant never used here', 'at'],
            unusedGrants.map(({ id, at }) => [id, at]),
          ),
        totals.withoutFacts > 0 && `${plural(totals.withoutFacts, 'record')} had no call for a policy to judge.`,
        totals.unreadable > 0 && `${plural(totals.unreadable, 'line')} could not be read as audit records.`,
      ]
      print(blocks.filter(Boolean).join('\n\n'))
    })
}
