import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'

const beside = (name) => fileURLToPath(new URL(name, import.meta.url))

export const main = beside('../../dist/main.js')

/** Whether commands run in host.js. See bundle.js. */
export const hosted = Boolean(process.env.HOPWARD_TEST_BUNDLE)

// Background compiling and collecting cost a short-lived process more than they save.
const FRUGAL = ['--max-opt=1', '--no-wasm-tier-up', '--no-wasm-dynamic-tiering', '--single-threaded-gc']

/** A process that runs host.js or, given `args`, `hopward` itself. Either has time-preload.cjs. */
export function startChild(env, args) {
  const script = args ? [main, ...args] : [...FRUGAL, beside('run-bundle.cjs')]
  const child = spawn(process.execPath, ['--require', beside('time-preload.cjs'), ...script], {
    env: { ...process.env, ...env },
    stdio: ['pipe', 'pipe', 'pipe', 'ipc'],
  })
  const closed = once(child, 'close')
  const answers = []
  child.on('message', ({ id, result }) => answers[id](result))
  return {
    child,
    closed,
    /** Runs a command of host.js or time-preload.cjs. Gives the exit code instead if the process ends first. */
    ask(command, argument) {
      const answer = new Promise((resolve) =>
        child.send({ id: answers.push(resolve) - 1, command, argument }, () => {}),
      )
      return Promise.race([answer, closed.then(([code]) => code)])
    },
  }
}
