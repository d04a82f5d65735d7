import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { hosted, startChild } from './child.js'

/** Each gateway leaves a few monitors behind in its process. */
const GATEWAYS_PER_HOST = 12
const STOP_MS = 500
const idleHosts = []

/** Runs `hopward serve` in a child process, and resolves once it listens. */
export async function startGateway(configFile, { HOPWARD_TEST_CLOCK_AHEAD: ahead = 0, ...env } = {}) {
  const args = ['serve', '--config', configFile]
  // A coverage report is wanted for the modules that it names, and libraries keep what they read of the environment.
  const inHost = hosted && !env.NODE_V8_COVERAGE
  const reusable = inHost && Object.keys(env).length === 0
  const host = (reusable && idleHosts.pop()) || {
    ...startChild({ HOPWARD_TEST_CLOCK_AHEAD: ahead, ...env }, inHost ? undefined : args),
    served: 0,
  }
  const { child, closed, ask } = host
  if (host.served++ > 0) await ask('setClockAhead', ahead)
  const logs = []
  const stdout = []
  const readers = [createInterface(child.stdout).on('line', (line) => stdout.push(line)), createInterface(child.stderr)]

  const { adminPort } = await new Promise((resolve, reject) => {
    readers[1].on('line', (line) => {
      const log = line.startsWith('{') ? JSON.parse(line) : { message: line }
      logs.push(log)
      if (log.message === 'listening') resolve(log)
    })
    closed.then(() => reject(new Error(`The gateway ended:\n${logs.map((log) => JSON.stringify(log)).join('\n')}`)))
    const command = { args, cwd: process.cwd(), env: { ...process.env, ...env } }
    if (inHost) ask('run', command).then((code) => code && child.kill())
  })

  async function stop(signal = 'SIGKILL') {
    child.kill(signal)
    const [code] = await closed
    return code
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
    /** Sets its wall clock off by so many milliseconds, as a time service might. No time passes. */
    setClockStep: (ms) => ask('setClockStep', ms),
    /** While set, look-ups that start, and waits for a turn at an issuer, do not time out. */
    setPatient: (patient) => ask('setPatient', patient),
    /** Resolves once it has read its files and acted on what they hold. */
    pollFiles: () => ask('pollFiles'),
    stop,
    /** Like `stop`, at the end of a test, so that the process can serve the next one if it stops in good order. */
    async release() {
      if (!reusable || !child.connected || child.stdout.destroyed || host.served >= GATEWAYS_PER_HOST) return stop()
      const mark = JSON.stringify({ message: 'released' })
      const drained = new Promise((resolve) => readers[1].on('line', (line) => line === mark && resolve(true)))
      ask('stop').then(() => ask('mark', `${mark}\n`))
      if (!(await Promise.race([drained, sleep(STOP_MS)]))) return stop()
      for (const reader of readers) reader.close()
      // Whoever still holds this gateway must not reach the next one.
      Object.assign(this, { child: { connected: false }, stop() {}, release() {} })
      idleHosts.push(host)
    },
  }
}
