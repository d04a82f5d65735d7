import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { entry, main } from './cli.js'

const preload = fileURLToPath(new URL('time-preload.cjs', import.meta.url))

/** Runs `hopward serve` as a child process, and resolves once it listens. */
export async function startGateway(configFile, env = {}) {
  // A coverage report is wanted for the modules that it names.
  const script = env.NODE_V8_COVERAGE ? main : entry
  const child = spawn(process.execPath, ['--require', preload, script, 'serve', '--config', configFile], {
    env: { ...process.env, ...env },
    stdio: ['pipe', 'pipe', 'pipe', 'ipc'],
  })
  const closed = once(child, 'close')
  const logs = []
  const stdout = []
  createInterface(child.stdout).on('line', (line) => stdout.push(line))

  const { adminPort } = await new Promise((resolve, reject) => {
    createInterface(child.stderr).on('line', (line) => {
      const log = line.startsWith('{') ? JSON.parse(line) : { message: line }
      logs.push(log)
      if (log.message === 'listening') resolve(log)
    })
    closed.then(() => reject(new Error(`The gateway ended:\n${logs.map((log) => JSON.stringify(log)).join('\n')}`)))
  })

  const answers = []
  child.on('message', (id) => answers[id]())
  /** Runs a command of time-preload.cjs, unless the gateway ends first. */
  function ask(command, argument) {
    const answer = new Promise((resolve) => child.send({ id: answers.push(resolve) - 1, command, argument }, () => {}))
    return Promise.race([answer, closed])
  }

  const admin = (path) => fetch(`http://127.0.0.1:${adminPort}${path}`)
  const metrics = async () => (await admin('/metrics')).text()

  return {
    child,
    logs,
    stdout,
    admin,
    metrics,
    /** The sum of the samples of one metric that carry these labels. */
    async metric(name, labels = {}) {
      const wanted = Object.entries(labels).map(([label, value]) => `${label}="${value}"`)
      return (await metrics())
        .split('\n')
        .filter((line) => line.split(/[{ ]/)[0] === name && wanted.every((label) => line.includes(label)))
        .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0)
    },
    /** Puts this process's clock so many milliseconds ahead of the real one. Tests use `world.advanceClock`. */
    setClockAhead: (ms) => ask('setClockAhead', ms),
    /** Resolves once it has read its files and acted on what they hold. */
    pollFiles: () => ask('pollFiles'),
    async stop(signal = 'SIGKILL') {
      child.kill(signal)
      const [code] = await closed
      return code
    },
  }
}
