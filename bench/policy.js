// Measures `check`, `diff`, a reload and a decision on large policies. Exits with 1 if one of them misses its target.
import { spawnSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { cpus, loadavg, tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { stringify } from 'yaml'
import { compilePolicy } from '../dist/policy/compile.js'
import { decide } from '../dist/policy/decide.js'
import { factsOf, outcomeOf } from '../dist/policy/described-call.js'
import { largePolicy, starter, unrelatedRules, withPeople, worker } from './large-policy.js'

const main = fileURLToPath(new URL('../dist/main.js', import.meta.url))
const reload = fileURLToPath(new URL('reload.js', import.meta.url))
const ROUNDS = Number(process.env.ROUNDS ?? 3)
const COMMANDS = ['check old', 'diff old changed', 'diff old deeper', 'reload old changed']
const PEAK_MEMORY = new URL('peak-memory.js', import.meta.url).href
const sourcesOf = (files) =>
  Object.entries(files).map(([name, data]) => ({
    name,
    bytes: Buffer.from(stringify(data, { aliasDuplicateObjects: false })),
  }))

function report(what, figure, unit, target) {
  const missed = figure >= target
  console.log(
    `${what.padEnd(44)} ${figure.toFixed(2).padStart(7)} ${unit.padEnd(2)}  ${missed ? 'MISSES' : 'under'} ${target}`,
  )
  if (missed) process.exitCode = 1
}

function compile(files) {
  const { policy, problems } = compilePolicy(sourcesOf(files))
  if (!policy) throw new Error(`The generated policy is unsound: ${JSON.stringify(problems.slice(0, 3))}`)
  return policy
}

/** The least time in seconds and peak memory in MiB of three runs, each in a new process. */
function measure(cwd, script, words) {
  const runs = Array.from({ length: ROUNDS }, () => {
    const start = performance.now()
    const { status, output } = spawnSync(process.execPath, ['--import', PEAK_MEMORY, script, ...words], {
      cwd,
      stdio: ['ignore', 'ignore', 'inherit', 'pipe'],
    })
    if (status !== 0) throw new Error(`${words.join(' ')} ended with ${status}`)
    return [(performance.now() - start) / 1000, Number(output[3]) / 1024]
  })
  return [0, 1].map((at) => Math.min(...runs.map((run) => run[at])))
}

function measureCommands(files, commands = COMMANDS) {
  const changed = structuredClone(files)
  changed['t3.yaml'].allow.opened = { from: ['t3/*'], to: ['t7/*'], crossTenant: true, why: 'Merger' }
  changed['t0.yaml'].deny.closed = { from: ['*'], to: [worker(0, 1)] }
  const deeper = structuredClone(files)
  deeper['company.yaml'].limits.maxHops += 1

  const cwd = mkdtempSync(join(tmpdir(), 'hopward-bench-'))
  try {
    for (const [folder, policy] of Object.entries({ old: files, changed, deeper })) {
      mkdirSync(join(cwd, folder))
      for (const { name, bytes } of sourcesOf(policy)) writeFileSync(join(cwd, folder, name), bytes)
    }
    return commands.map((command) => measure(cwd, command.startsWith('reload') ? reload : main, command.split(' ')))
  } finally {
    rmSync(cwd, { recursive: true })
  }
}

/** First and delegated calls in one tenant, of which about half are refused. */
function callsIn(policy) {
  const skills = [...policy.parties.get(worker(1, 0)).skills.values()]
  const paths = skills.flatMap(({ name, mayCall }) => [
    [starter(1, 0), name],
    [starter(2, 0), name],
    [starter(1, 0), name, `${worker(1, 30)}/skill-0`],
    ...[...mayCall].filter((next) => !next.includes('*')).map((next) => [starter(1, 0), name, next]),
  ])
  return paths.map((path) => factsOf(policy, { path, scopes: ['read', 'write'] }, Date.now()))
}

/** The median of 21 rounds, in microseconds. */
function timeDecision(policy, calls) {
  const rounds = Array.from({ length: 21 }, () => {
    const start = performance.now()
    for (let at = 0; at < 20_000; at++) decide(policy, calls[at % calls.length])
    return (performance.now() - start) / 20
  })
  return rounds.sort((a, b) => a - b)[10]
}

const files = largePolicy()
const policy = compile(files)
const agents = [...policy.parties.values()].filter(({ kind }) => kind === 'agent')
const skills = agents.reduce((sum, agent) => sum + agent.skills.size, 0)
console.log(`${agents.length} agents, ${skills} skills, ${policy.tenants.length} tenants, ${policy.rules.length} rules`)
const [small, large] = [files, largePolicy(200)].map((one) => measureCommands(one))
for (const [at, command] of COMMANDS.entries()) {
  const [[seconds, memory], [secondsAtTen, memoryAtTen]] = [small[at], large[at]]
  report(`${command}, ${memory.toFixed(0)} MiB`, seconds, 's', command.startsWith('check') ? 2 : 10)
  report(`  ten times the agents, ${secondsAtTen.toFixed(1)} s`, secondsAtTen / seconds, '×', 15)
  report(`  ten times the agents, ${memoryAtTen.toFixed(0)} MiB`, memoryAtTen / memory, '×', 15)
}

for (const [at, [seconds]] of measureCommands(withPeople(files), COMMANDS.slice(0, 2)).entries())
  report(`${COMMANDS[at]}, 48 sets, ${seconds.toFixed(1)} s`, seconds / small[at][0], '×', 10)

for (const count of [1000, 10_000]) {
  const grown = compile({ ...files, 'unrelated.yaml': unrelatedRules(count) })
  const calls = callsIn(grown)
  for (const kind of ['allowed', 'refused']) {
    const alike = calls.filter((facts) => (outcomeOf(decide(grown, facts)) === 'allow') === (kind === 'allowed'))
    report(`a decision, ${kind}, ${count} unrelated rules`, timeDecision(grown, alike), 'µs', 5)
  }
}
console.log(`Node ${process.version}, ${cpus().length} cores, load average ${loadavg()[0].toFixed(1)}`)
