// The options by which `explain` is told a call's inputs, and what its chain has already done.
import { type Command, Option } from 'commander'
import { isNegative, toDecimal } from '../core/decimal.js'
import { duration } from '../core/files/fields.js'
import { numberOf } from '../core/json.js'
import { quote } from '../core/text.js'
import { APPROVAL_STATES } from '../policy/facts.js'
import { type History, mistakeInHistory, skillsAt } from '../policy/history.js'
import type { Policy } from '../policy/model.js'
import { addWords } from './policy-source.js'

export interface HistoryOptions {
  marks?: string[]
  recentMark?: string[]
  spent?: string[]
  first?: string[]
  vetoedBy?: string[]
  approval?: History['approval']
}

export const pairsOption = (flags: string, description: string) =>
  new Option(flags, `${description}; may be repeated`).argParser((one, all: string[] = []) => [...all, one])

export function addHistoryOptions(command: Command): void {
  const options = [
    new Option('--marks <marks>', "marks that the chain bears, besides its path's").argParser(addWords),
    pairsOption('--recent-mark <mark=age>', 'a mark that another chain of the first caller bore, such as 10m ago'),
    pairsOption('--spent <total=amount>', 'what a total already stands at'),
    pairsOption('--first <name=value>', 'an input of the first call'),
    new Option('--vetoed-by <engines>', 'the engines that refuse the call').argParser(addWords),
    new Option('--approval <state>', 'what an approver decided').choices(APPROVAL_STATES),
  ]
  for (const option of options) command.addOption(option.conflicts('decision'))
}

function readPairs<Value>(
  usage: string,
  pairs: readonly string[] | undefined,
  read: (text: string, name: string) => Value | undefined,
): Record<string, Value> | undefined {
  const entries = pairs?.map((pair) => {
    const [, name, text = ''] = /^([^=]+)=(.*)$/s.exec(pair) ?? []
    const value = name === undefined ? undefined : read(text, name)
    if (value === undefined) throw new Error(`${usage}, not ${quote(pair)}`)
    return [name, value]
  })
  return entries && Object.fromEntries(entries)
}

/** The inputs of a call to `step`. */
export function readInputs(policy: Policy, step: string | undefined, option: string, pairs?: readonly string[]) {
  const types = new Map(skillsAt(policy, step).flatMap(({ inputs }) => inputs))
  return readPairs(`${option} takes name=value`, pairs, (text, name) =>
    types.get(name) === 'string' ? text : scalarOf(text.trim()),
  )
}

/** As the gateway would read it in a call. Anything but JSON is text. */
function scalarOf(text: string): unknown {
  try {
    const value: unknown = JSON.parse(text)
    return typeof value === 'number' ? numberOf(text) : value
  } catch {
    return text
  }
}

export function readHistory(policy: Policy, path: readonly string[], options: HistoryOptions): History {
  const history = {
    marks: options.marks,
    recentMarks: readPairs(
      '--recent-mark takes mark=age, such as untrusted=10m',
      options.recentMark,
      (text) => duration.safeParse(text).data,
    ),
    spent: readPairs('--spent takes total=amount, such as daily=250', options.spent, (text) => {
      const amount = toDecimal(text.trim())
      return amount && !isNegative(amount) ? amount : undefined
    }),
    first: readInputs(policy, path[1], '--first', options.first),
    vetoedBy: options.vetoedBy,
    approval: options.approval,
  }
  const mistake = mistakeInHistory(policy, path, history)
  if (mistake) throw new Error(mistake[1])
  return history
}
