import type { Command } from 'commander'
import { formatProblem, type Problem } from '../core/problem.js'
import { Refusal } from '../core/refusal.js'
import { plural } from '../core/text.js'
import { compilePolicy } from '../policy/compile.js'
import { outcomeOf, runTests, type TestResult } from '../policy/described-call.js'
import { readPolicyFiles } from '../policy/read.js'

export function registerCheck(program: Command): void {
  program
    .command('check')
    .description("check a policy's schema and names, and run its tests")
    .argument('<policies>', 'a policy file or folder')
    .option('--json', 'print JSON')
    .action(async (path: string, options: { json?: boolean }) => {
      const { policy, ...found } = compilePolicy(await readPolicyFiles(path))
      const results = policy ? runTests(policy, Date.now()) : []
      const failures = results.filter(({ passed }) => !passed)
      const problems = [...found.problems, ...found.testProblems, ...failures.map(testFailure)]
      const tests = { passed: results.length - failures.length, failed: failures.length }
      const ok = problems.length === 0
      process.exitCode = ok ? 0 : 1

      if (options.json) return console.log(JSON.stringify({ ok, policy: policy?.hash, problems, tests }, null, 2))
      for (const problem of problems) console.log(`${formatProblem(problem)}\n`)
      const passed = `${plural(tests.passed, 'test')} passed`
      console.log(ok ? `Policy ${policy?.hash} is valid: ${passed}.` : `${plural(problems.length, 'problem')}.`)
    })
}

function testFailure({ test, decision }: TestResult): Problem {
  const cause =
    decision instanceof Refusal
      ? (decision.fields.rule ?? decision.fields.detail ?? decision.message)
      : decision.rules[0]?.id
  const name = test.name ?? test.path.join(' > ')
  return { ...test.place, message: `test ${name}: expected ${test.expect}, got ${outcomeOf(decision)} (${cause})` }
}
