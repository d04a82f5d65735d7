import { existsSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import type { Command } from 'commander'
import { checkPolicy } from '../../analysis/check.js'
import { causeOf, decidingRules } from '../../analysis/deciding-rules.js'
import { diffPolicies } from '../../analysis/diff.js'
import type { ReportData } from '../../console/api.js'
import { NO_REPORT_PAGE, reportPage } from '../../console/page.js'
import { reportChanges } from '../../console/report-changes.js'
import { formatProblem, ProblemsError } from '../../core/problem.js'
import { Refusal } from '../../core/refusal.js'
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
      const data = await gather(policies, against).catch(async (error: unknown) => {
        if (existsSync(out)) await writeFile(out, NO_REPORT_PAGE)
        throw error
      })
      const { policy, findings } = data
      await writeFile(out, reportPage(data))
      for (const problem of findings.problems) print(formatProblem(problem))
      print(`Wrote ${out}: policy ${policy.hash}, ${plural(findings.problems.length, 'problem')}.`)
      if (findings.problems.length > 0) print('After a fix, `hopward check` runs the same checks without a report.')
      process.exitCode = findings.problems.length > 0 ? 1 : 0
    })
}

async function gather(source: string, against: string | undefined): Promise<ReportData> {
  const { policy, problems, testProblems } = compilePolicy(await readPolicyFiles(source))
  if (!policy) throw new ProblemsError(problems)
  const now = Date.now()
  const found = checkPolicy(policy, now)
  const tests = found.tests.map(({ test, decision, passed }) => ({
    test,
    passed,
    outcome: outcomeOf(decision),
    rules: decidingRules(policy, decision),
    cause: decision instanceof Refusal ? causeOf(decision) : undefined,
  }))
  const findings = { ...found, tests, testProblems, problems: [...testProblems, ...found.problems] }
  const data = { policy, generatedAt: now, source, findings }
  if (against === undefined) return data
  const old = await loadVersion(against, source)
  const changes = reportChanges(old, policy, diffPolicies(old, policy, now), now)
  return { ...data, comparison: { source: against, hash: old.hash, changes } }
}
