import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, readFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'

export const PROXY_CORE = '0'
export const LOAD_CORE = '1'
const TICK_MICROSECONDS = 1e6 / Number(execFileSync('getconf', ['CLK_TCK']))

const running = new Set()
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL')
})
process.on('SIGINT', () => process.exit(130))

let nextPort = 31_000 - (process.pid % 500) * 40

export async function freePort() {
  const probe = createServer().listen(nextPort++, '127.0.0.1')
  if (
    await once(probe, 'listening').then(
      () => false,
      () => true,
    )
  )
    return freePort()
  const { port } = probe.address()
  await once(probe.close(), 'close')
  return port
}

/** Starts a server with all its threads on one core, and waits until it listens. */
export async function startPinned(core, port, command, args) {
  const startedAt = performance.now()
  const child = spawn('taskset', ['-c', core, command, ...args], { stdio: ['ignore', 'ignore', 'pipe'] })
  running.add(child)
  let errors = ''
  child.stderr.on('data', (text) => {
    errors = (errors + text).slice(-2000)
  })
  for (;;) {
    if (child.exitCode !== null) throw new Error(`${command} ended: ${errors}`)
    const socket = connect(port, '127.0.0.1')
    const listening = await once(socket, 'connect').then(
      () => true,
      () => false,
    )
    socket.destroy()
    if (listening) break
    await sleep(10)
  }
  const proc = (file) => readFileSync(`/proc/${child.pid}/${file}`, 'utf8')
  return {
    port,
    pid: child.pid,
    startedAt,
    /** User and system time of all threads. */
    cpuMicroseconds() {
      const [user, system] = proc('stat').split(') ')[1].split(' ').slice(11, 13)
      return (Number(user) + Number(system)) * TICK_MICROSECONDS
    },
    /** The same by the scheduler's finer count, which leaves out threads that have ended. */
    cpuMilliseconds: () =>
      readdirSync(`/proc/${child.pid}/task`).reduce(
        (sum, thread) => sum + Number.parseInt(proc(`task/${thread}/schedstat`), 10) / 1e6,
        0,
      ),
    /** Resident memory without mapped files, such as the store's. */
    memoryKiB: () => Number(/RssAnon:\s*(\d+)/.exec(proc('status'))[1]),
    pause: () => child.kill('SIGSTOP'),
    resume: () => child.kill('SIGCONT'),
    async stop() {
      running.delete(child)
      child.kill('SIGCONT')
      child.kill('SIGTERM')
      await once(child, 'exit')
    },
  }
}

export const quantile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1) + 0.5)]
export const median = (values) => quantile(values, 0.5)
