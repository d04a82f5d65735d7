import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { hosted, main, startChild } from './child.js'

export { main }

const TIMEOUT_MS = 45_000
const resultOf = (code, stdout, stderr) => ({ code, stdout, stderr, output: stdout + stderr })

let host
let turn = Promise.resolve()

/** Runs `hopward` to its end. `output` is both streams together. Any option but `cwd` and `env` gets a new process. */
export function hopward(args, { cwd = process.cwd(), env = process.env, ...options } = {}) {
  if (!hosted || Object.keys(options).length > 0) return inNewProcess(args, { cwd, env, ...options })
  turn = turn.then(() => inHost({ args, cwd, env }))
  return turn
}

const inNewProcess = (args, options) =>
  new Promise((resolve) => {
    execFile(process.execPath, [main, ...args], { timeout: TIMEOUT_MS, ...options }, (error, stdout, stderr) => {
      resolve(resultOf(error ? error.code : 0, stdout, stderr))
    })
  })

async function inHost(command) {
  if (!host?.child.connected) host = startChild()
  const { child, closed, ask } = host
  const mark = randomUUID()
  const readToMark = (stream) =>
    new Promise((resolve) => {
      let text = ''
      const done = () => {
        stream.off('data', add)
        resolve(text.replace(mark, ''))
      }
      const add = (chunk) => {
        text += chunk
        if (text.endsWith(mark)) done()
      }
      stream.setEncoding('utf8').on('data', add)
      closed.then(done)
    })
  const output = Promise.all([child.stdout, child.stderr].map(readToMark))
  const timer = setTimeout(() => child.kill('SIGKILL'), TIMEOUT_MS)
  const code = await ask('run', command)
  await ask('mark', mark)
  const [stdout, stderr] = await output
  clearTimeout(timer)
  return resultOf(code, stdout, stderr)
}
