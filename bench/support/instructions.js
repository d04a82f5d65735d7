import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { openConnection, socketCalls } from './load.js'
import { median } from './programs.js'
import { pathOf, startHopward } from './site.js'

const WARM_UP = 30_000
const COUNTED = 1000
/** The median leaves out a count during which V8 compiled something, or made a full collection. */
const COUNTS = 5

export const thousands = (count) => `${Math.round(count / 1000)},000`

/** By name, the instructions of a new gateway's main thread for each request. They depend little on what else runs. */
export async function countInstructions(name, agent, requests, options) {
  const file = pathOf(`${name}.callgrind`)
  const flags = [
    '--tool=callgrind',
    '--instr-atstart=no',
    '--fair-sched=yes',
    '--separate-threads=yes',
    `--callgrind-out-file=${file}`,
  ]
  const server = await startHopward(name, agent.port, { ...options, under: ['valgrind', ...flags] })
  const control = (...args) => execFileSync('callgrind_control', [...args, String(server.pid)], { stdio: 'ignore' })
  const all = Object.values(requests)
  for (const request of [...all, ...all]) await socketCalls(server.port, request, WARM_UP / 2)
  control('--instr=on')
  // valgrind now translates all the code afresh, which can stall the first calls until they time out.
  const { call, close } = await openConnection(server.port)
  for (let round = 0; round < 100; round++) for (const request of all) await call(request)
  close()
  const refused = await server.refusals()
  let dumps = 0
  const perCall = {}
  for (const [label, request] of Object.entries(requests)) {
    await socketCalls(server.port, request, COUNTED / 2)
    const totals = []
    while (totals.length < COUNTS) {
      control('--zero')
      await socketCalls(server.port, request, COUNTED)
      control('--dump')
      totals.push(Number(/^(?:summary|totals): (\d+)/m.exec(readFileSync(`${file}.${++dumps}-01`, 'utf8'))[1]))
    }
    perCall[label] = median(totals) / COUNTED
  }
  if ((await server.refusals()) > refused) throw new Error('some calls were refused')
  await server.stop()
  return perCall
}
