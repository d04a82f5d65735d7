// npm run bench [-- NAME...]. Needs Linux, two cores, and the programs below on PATH.
import { execFileSync, spawnSync } from 'node:child_process'
import { cpus, loadavg } from 'node:os'
import { bursts } from './bursts.js'
import { instructions, kinds, remembers, startup } from './calls.js'
import { combined } from './combined.js'
import { floods, idleCloses, streamCosts } from './connections.js'
import { grpcDataFrame, grpcOpenStreams, grpcReplies, grpcThroughput } from './grpc.js'
import { hashChain } from './hash-chain.js'
import { fairness, pressure, shapes } from './large.js'
import { latency, reload } from './latency.js'
import { listCalls, listMemory } from './lists.js'
import { sizes, soak, streams } from './memory.js'
import { LOAD_CORE } from './support/programs.js'
import { startAgent } from './support/rivals.js'
import { mtls, people, rivals, scale, store } from './throughput.js'
import { verify } from './verify.js'

function fail(message) {
  console.error(message)
  process.exit(2)
}

const missing = ['wrk', 'haproxy', 'nginx', 'taskset', 'valkey-server', 'valgrind'].filter(
  (program) => spawnSync(program, ['-v']).error,
)
if (missing.length > 0) fail(`Not on PATH: ${missing.join(', ')}. docs/performance.md says what to install.`)

const BENCHMARKS = {
  rivals,
  instructions,
  kinds,
  remembers,
  startup,
  hashChain,
  verify,
  mtls,
  scale,
  people,
  store,
  latency,
  reload,
  streams,
  sizes,
  shapes: () => shapes(),
  pressure: () => pressure(),
  fairness,
  combined: () => combined(),
  listCalls,
  listMemory,
  grpcThroughput,
  grpcReplies,
  grpcOpenStreams,
  grpcDataFrame,
  floods,
  bursts,
  streamCosts: () => streamCosts(),
  idleCloses,
  soak,
}
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS)
const unknown = names.find((name) => !Object.hasOwn(BENCHMARKS, name))
if (unknown) fail(`There is no benchmark ${unknown}. Choose from ${Object.keys(BENCHMARKS).join(', ')}.`)

// The load and the agent share one core, and each proxy has the other to itself.
execFileSync('taskset', ['--all-tasks', '--pid', '--cpu-list', LOAD_CORE, String(process.pid)])
console.log(`Node ${process.version} on ${cpus()[0].model}, load average ${loadavg()[0].toFixed(1)}`)
const agent = await startAgent()
for (const name of names) await BENCHMARKS[name](agent)
await agent.stop()
