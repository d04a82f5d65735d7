// `startedAt` and `first.NAME`, which `require` rules and totals share.

import { unique } from '../core/collections.js'
import type { Path } from '../core/files/schema-issues.js'
import type { Written } from './merge.js'
import type { FirstInput, Skill } from './model.js'
import type { Names } from './patterns.js'
import type { InputType } from './schema.js'
import { type FindSkills, inputMistake, type Mistake } from './skill-index.js'

const FIRST = 'first.'

/** Resolves a rule's `startedAt`, and notes on those skills what a chain must keep of a first call to them. */
export function readStart(
  { value, file, path }: Written<{ startedAt?: string[] | undefined }>,
  names: Names,
  findSkills: FindSkills,
) {
  const startedAt = names.resolve('target', { value: value.startedAt ?? [], file, path: [...path, 'startedAt'] })
  const skills = findSkills(startedAt)
  for (const skill of skills) skill.firstInputs ??= []

  const firstInput = (
    written: string,
    where: Path,
    typeMistake: (type: InputType, skill: Skill) => Mistake | undefined,
  ): FirstInput => {
    const first = written.slice(FIRST.length)
    const mistake: Mistake | undefined = value.startedAt
      ? inputMistake(skills, first, typeMistake)
      : [`${written} needs startedAt`, 'add `startedAt` with the skills at which such a chain may start']
    if (mistake) file.report([...path, ...where], ...mistake)
    for (const skill of skills) skill.firstInputs = unique([...(skill.firstInputs ?? []), first])
    return { first }
  }
  return { startedAt, firstInput }
}
