// The skills that a rule's patterns cover, and what they declare.
import { entry, unique } from '../core/collections.js'
import { quote, suggest } from '../core/text.js'
import type { Party, Skill } from './model.js'
import type { InputType } from './schema.js'

export type Mistake = readonly [message: string, fix?: string]
export type FindSkills = (patterns: readonly string[]) => Skill[]

/** The index is built at its first use, since most policies never need it. */
export function skillFinder(parties: ReadonlyMap<string, Party>): FindSkills {
  let byPattern: Map<string, Skill[]> | undefined
  const index = () => {
    const built = new Map<string, Skill[]>()
    for (const party of parties.values()) {
      for (const skill of party.skills.values()) {
        for (const pattern of skill.patterns) entry(built, pattern, () => []).push(skill)
      }
    }
    return built
  }
  return (patterns) => {
    byPattern ??= index()
    return unique(patterns.flatMap((pattern) => byPattern?.get(pattern) ?? []))
  }
}

export const isNumeric = (type: InputType) => type === 'number' || type === 'integer'

function inputFix(input: string, declared: Iterable<string>): string {
  const choice = suggest(input, declared)
  return choice ? `${choice} (or declare it in \`inputs\`)` : 'declare it in `inputs`'
}

/** The first of the listed skills that lacks this input, or whose type for it `typeMistake` objects to. */
export function inputMistake(
  skills: readonly Skill[],
  input: string,
  typeMistake: (type: InputType, skill: Skill) => Mistake | undefined,
): Mistake | undefined {
  for (const skill of skills) {
    if (skill.unlisted) continue
    const declared = new Map(skill.inputs)
    const type = declared.get(input)
    const mistake: Mistake | undefined = type
      ? typeMistake(type, skill)
      : [`${skill.name} has no input ${quote(input)}`, inputFix(input, declared.keys())]
    if (mistake) return mistake
  }
  return undefined
}
