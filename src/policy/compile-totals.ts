import { compareText } from '../core/collections.js'
import { toDecimal } from '../core/decimal.js'
import { describeDuration, sha256 } from '../core/text.js'
import { readStart } from './compile-first-call.js'
import { type Merged, ownName, type Written } from './merge.js'
import type { Skill, Total } from './model.js'
import type { Names } from './patterns.js'
import type { Entry, InputType } from './schema.js'
import { type FindSkills, inputMistake, isNumeric, type Mistake } from './skill-index.js'

const notANumber =
  (input: string) =>
  (type: InputType, skill: Skill): Mistake | undefined =>
    isNumeric(type) ? undefined : [`${input} is a ${type} at ${skill.name}, and a total needs a number`]

/** Hangs each total on the skills that it covers. */
export function compileTotals(merged: Merged, names: Names, findSkills: FindSkills): Total[] {
  const sorted = [...merged.totals].sort(([a], [b]) => compareText(a, b))
  return sorted.map(([name, written]) => {
    const { value, file, path } = written
    const { sum, per, every } = value
    const to = names.resolve('target', { value: value.to, file, path: [...path, 'to'] })
    const skills = findSkills(to)
    const mistake = sum === undefined ? undefined : inputMistake(skills, sum, notANumber(sum))
    if (mistake) file.report([...path, 'sum'], ...mistake)
    checkTotal(written)
    const { startedAt, firstInput } = readStart(written, names, findSkills)
    const max =
      typeof value.max === 'string'
        ? firstInput(value.max, ['max'], notANumber(value.max))
        : // As it is written, since YAML rounds it to a double.
          (toDecimal(file.spellingAt([...path, 'max']) ?? '') ?? toDecimal(String(value.max)) ?? '0')
    const period = every === undefined ? '' : ` every ${describeDuration(every)}`
    const start = startedAt.length > 0 ? `, in chains that start at ${startedAt.toSorted().join(' or ')}` : ''
    const total: Total = {
      id: `totals.${name}`,
      key: sha256(JSON.stringify([ownName(String(path.at(-1)), merged.owners.get(file)), sum, per])).slice(0, 16),
      place: file.place(path),
      to,
      sum,
      max,
      per,
      every,
      startedAt,
      text: `${sum === undefined ? 'calls' : `the sum of ${sum}`} may reach ${typeof max === 'string' ? max : value.max} per ${per}${period}${start}`,
      why: value.why?.trim() || undefined,
    }
    for (const skill of skills) skill.totals.push(total)
    return total
  })
}

function checkTotal({ value: { sum, max, per, every }, file, path }: Written<Entry<'totals'>>): void {
  if (per !== 'chain' && every === undefined) {
    file.report([...path, 'per'], `a total per ${per} needs a period`, 'add one, such as `every: 1d`')
  }
  if (per === 'chain' && every !== undefined) {
    const fix = 'add `per: person`, `caller` or `tenant`, or remove this'
    file.report([...path, 'every'], 'a total per chain lasts as long as its chain, so it has no period', fix)
  }
  if (sum === undefined && typeof max === 'number' && !Number.isInteger(max)) {
    file.report([...path, 'max'], 'this total counts calls, so max is a whole number', 'add `sum` to add up an input')
  }
}
