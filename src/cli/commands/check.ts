import type { Command } from 'commander'
import { byPlace, checkPolicy } from '../../analysis/check.js'
import type { Lint } from '../../analysis/lints.js'
import { formatProblem, type Problem } from '../../core/problem.js'
import { plural } from '../../core/text.js'
import { compilePolicy } from '../../policy/compile.js'
import { readPolicyFiles, unreadPolicyFiles } from '../../policy/read.js'
import { type FormatOptions, formatOptions, print, printJson } from '../output/formats.js'
import { usualPolicies } from '../policy-source.js'

export function registerCheck(program: Command): void {
  const [format, json] = formatOptions('text', 'github')
  program
    .command('check')
    .description("check a policy's schema and names, prove its never rules, and run its tests")
    .argument('[policies]', 'a policy file or folder', usualPolicies())
    .option('--strict', 'fail on lints too')
    .addOption(format)
    .addOption(json)
    .action(async (path: string, options: FormatOptions<'text' | 'github'> & { strict?: boolean }) => {
      const files = await readPolicyFiles(path)
      const { policy, ...compiled } = compilePolicy(files)
      const found = policy && checkPolicy(policy, Date.now())
      const problems = [...compiled.problems, ...compiled.testProblems, ...(found?.problems ?? [])].sort(byPlace)
      const lints = [...(await unreadPolicyFiles(path)).map(unread), ...(found?.lints ?? [])]
      const passed = found?.tests.filter((result) => result.passed).length ?? 0
      const proved = found?.nevers.filter(({ breach }) => !breach).length ?? 0
      const tests = { passed, failed: (found?.tests.length ?? 0) - passed }
      const never = { proved, broken: (found?.nevers.length ?? 0) - proved }
      const ok = problems.length === 0 && !(options.strict && lints.length > 0)
      process.exitCode = ok ? 0 : 1
      if (options.format === 'json') return printJson({ ok, policy: policy?.hash, problems, lints, tests, never })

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
    })
}

const unread = (file: string): Lint => ({
  file,
  line: 1,
  column: 1,
  source: '',
  lint: 'unread',
  message: 'this file is in a sub-folder, so it is not part of the policy',
  fix: 'move it up beside the others, or into a folder named examples',
})

/** A GitHub Actions workflow command. */
function annotation({ file, line, column, message, fix }: Problem, severity: string): string {
  const data = (text: string) => text.replace(/[%\r\n]/g, encodeURIComponent)
  const property = (text: string) => data(text).replace(/[:,]/g, encodeURIComponent)
  return `::${severity} file=${property(file)},line=${line},col=${column}::${data(fix ? `${message}\nfix: ${fix}` : message)}`
}
