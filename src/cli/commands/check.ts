import type { Command } from 'commander'
import { byPlace, checkPolicy } from '../../analysis/check.js'
import type { SourceFile } from '../../core/files/yaml-file.js'
import { formatProblem, type Problem } from '../../core/problem.js'
import { oneLine, plural, printable } from '../../core/text.js'
import { compilePolicy } from '../../policy/compile.js'
import { confinedDenies } from '../../policy/fallback.js'
import { readPolicyFiles } from '../../policy/read.js'
import { readableDenies } from '../../policy/readable-denies.js'
import { type FormatOptions, formatOptions, print, printJson } from '../output/formats.js'
import { requireOneUsualPath, usualPolicies } from '../policy-source.js'

export function registerCheck(program: Command): void {
  const [format, json] = formatOptions('text', 'github')
  program
    .command('check')
    .description("check a policy's schema and names, prove its never rules, and run its tests")
    .argument('[policies]', 'a policy file or folder', usualPolicies())
    .option('--strict', 'fail on lints too')
    .addOption(format)
    .addOption(json)
    .action(
      async (path: string, options: FormatOptions<'text' | 'github'> & { strict?: boolean }, command: Command) => {
        if (command.args.length === 0) requireOneUsualPath('after `check`')
        const files = await readPolicyFiles(path)
        const { policy, ...compiled } = compilePolicy(files)
        const found = policy && checkPolicy(policy, Date.now())
        const problems = [...compiled.problems, ...compiled.testProblems, ...(found?.problems ?? [])].sort(byPlace)
        const lints = found?.lints ?? []
        const fallback = policy ? undefined : fallbackOf(files)
        const passed = found?.tests.filter((result) => result.passed).length ?? 0
        const proved = found?.nevers.filter(({ breach }) => !breach).length ?? 0
        const tests = { passed, failed: (found?.tests.length ?? 0) - passed }
        const never = { proved, broken: (found?.nevers.length ?? 0) - proved }
        const ok = problems.length === 0 && !(options.strict && lints.length > 0)
        process.exitCode = ok ? 0 : 1
        if (options.format === 'json')
          return printJson({ ok, policy: policy?.hash, problems, lints, tests, never, fallback })

        const show =
          options.format === 'github'
            ? annotation
            : (problem: Problem, severity: string) => `${formatProblem(problem, severity)}\n`
        for (const problem of problems) print(show(problem, 'error'))
        for (const lint of lints)
          print(show({ ...lint, message: `${lint.message} [${lint.lint}]` }, options.strict ? 'error' : 'warning'))
        const counts = [
          plural(files.length, 'file'),
          `${plural(proved, 'never rule')} proved`,
          `${plural(passed, 'test')} passed`,
          plural(lints.length, 'lint'),
        ]
        print(
          ok
            ? `Policy ${policy?.hash} is valid: ${counts.join(', ')}.`
            : `${plural(problems.length, 'problem')}, ${plural(lints.length, 'lint')}.${policy ? ` A gateway would still load it, as policy ${policy.hash}.` : ''}`,
        )
        if (fallback) print(describeFallback(fallback))
      },
    )
}

/** Only a gateway knows its last good policy, and so which of these rules are new to it. */
function fallbackOf(files: readonly SourceFile[]) {
  const { denies, skipped } = confinedDenies(readableDenies(files))
  return {
    denies: denies.map(({ name, place: { file, line }, notes }) => ({
      id: `deny.${name}`,
      file,
      line,
      note: notes.join('; ') || undefined,
    })),
    skipped,
  }
}

const MAX_LISTED = 20

function describeFallback({ denies, skipped }: ReturnType<typeof fallbackOf>): string {
  const some = (lines: string[]) =>
    lines.length > MAX_LISTED
      ? [...lines.slice(0, MAX_LISTED), `  and ${lines.length - MAX_LISTED} more: see --json`]
      : lines
  const adding = denies.length > 0 ? ', and add these deny rules where they name what that policy has:' : '.'
  const lines = [
    `A gateway would not start with these files. A running one would keep its last good policy${adding}`,
    ...some(denies.map(({ id, file, line, note }) => `  ${id} (${file}:${line})${note ? `: ${note}` : ''}`)),
    ...(skipped.length > 0 ? ['It would skip:'] : []),
    ...some(skipped.map(({ id, file, line, why }) => `  ${id ?? 'part of a file'} (${file}:${line}): ${why}`)),
  ]
  return printable(lines.map(oneLine).join('\n'))
}

/** A GitHub Actions workflow command. */
function annotation({ file, line, column, message, fix }: Problem, severity: string): string {
  const data = (text: string) => text.replace(/[%\r\n]/g, encodeURIComponent)
  const property = (text: string) => data(text).replace(/[:,]/g, encodeURIComponent)
  return `::${severity} file=${property(file)},line=${line},col=${column}::${data(fix ? `${message}\nfix: ${fix}` : message)}`
}
