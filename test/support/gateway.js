import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { main } from './cli.js'

/** Runs `hopward serve` as a child process, and resolves once it listens. */
export async function startGateway(configFile, env = {}) {
  const child = spawn(process.execPath, [main, 'serve', '--config', configFile], { env: { ...process.env, ...env } })
  const closed = once(child, 'close')
  const logs = []
  const stdout = []
  createInterface(child.stdout).on('line', (line) => stdout.push(line))

  const { adminPort } = await new Promise((resolve, reject) => {
    createInterface(child.stderr).on('line', (line) => {
      const entry = line.startsWith('{') ? JSON.parse(line) : { message: line }
      logs.push(entry)
      if (entry.message === 'listening') resolve(entry)
    })
    closed.then(() => reject(new Error(`The gateway ended:\n${logs.map((entry) => JSON.stringify(entry)).join('\n')}`)))
  })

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
    async stop(signal = 'SIGKILL') {
      child.kill(signal)
      const [code] = await closed
      return code
    },
  }
}
