import { writeFile } from 'node:fs/promises'
import type { Command } from 'commander'
import { checkPolicy } from '../../analysis/check.js'
import { diffPolicies } from '../../analysis/diff.js'
import { reportPage } from '../../console/page.js'
import { formatProblem, ProblemsError } from '../../core/problem.js'
import { plural } from '../../core/text.js'
import { compilePolicy } from '../../policy/compile.js'
import { outcomeOf } from '../../policy/described-call.js'
import { readPolicyFiles } from '../../policy/read.js'
import { print } from '../output/formats.js'
import { loadVersion, policiesOption } from '../policy-source.js'

export function registerReport(program: Command): void {
  program
    .command('report')
    .description('write one offline HTML file for a review or an audit')
    .addOption(policiesOption())
    .requiredOption('--out <file>', 'where to write; it must end in .html')
    .option('--against <old>', 'an older policy, as for diff: adds the access gained and lost')
    .action(async ({ policies, out, against }: { policies: string; out: string; against?: string }) => {
      // A slip of the hand must not overwrite a policy.
      if (!/\.html?$/i.test(out)) throw new Error('--out must end in .html')
      const { policy, problems, testProblems } = compilePolicy(await readPolicyFiles(policies))
      if (!policy) throw new ProblemsError(problems)
      const generatedAt = Date.now()
      const found = checkPolicy(policy, generatedAt)
      const findings = {
        ...found,
        problems: [...testProblems, ...found.problems],
        tests: found.tests.map(({ test, decision, passed }) => ({ test, outcome: outcomeOf(decision), passed })),
      }
      const old = against === undefined ? undefined : await loadVersion(against, policies)
      const comparison = old && { source: against ?? '', hash: old.hash, diff: diffPolicies(old, policy, generatedAt) }
      await writeFile(out, reportPage({ policy, generatedAt, source: policies, findings, comparison }))
      for (const problem of findings.problems) print(formatProblem(problem))
      print(`Wrote ${out}: policy ${policy.hash}, ${plural(findings.problems.length, 'problem')}.`)
      if (findings.problems.length > 0) print('After a fix, `hopward check` runs the same checks without a report.')
      process.exitCode = findings.problems.length > 0 ? 1 : 0
    })
}
