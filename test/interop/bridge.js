import { spawn } from 'node:child_process'
import { createInterface } from 'node:readline'
import { PassThrough } from 'node:stream'
import { fileURLToPath } from 'node:url'

const program = fileURLToPath(new URL('python/bridge.py', import.meta.url))

/** One Python process, started at first use, for all clients and agents on one SDK. It ends with the test worker. */
export function pythonBridge(variable, module) {
  const jobs = []
  let child

  function start() {
    if (!process.env[variable]) throw new Error(`Set ${variable} to a Python that has the A2A SDK. See README.md here.`)
    const started = spawn(process.env[variable], ['-B', program, module])
    let log = ''
    started.stderr.on('data', (chunk) => {
      log = (log + chunk).slice(-4000)
    })
    const fail = (cause) => {
      child = undefined
      for (const job of jobs) job.end({ error: { message: `${variable} ended (${cause}): ${log}` } })
    }
    started.on('error', fail).on('close', fail)
    createInterface(started.stdout).on('line', (line) => {
      const told = JSON.parse(line)
      jobs[told.job].write(told)
    })
    return started
  }

  function tell(order) {
    child ??= start()
    child.stdin.write(`${JSON.stringify(order)}\n`)
  }

  return {
    tell,
    /** Gives each value of a job, and throws its error. `cancel` ends it early. */
    start(command, argument) {
      const inbox = new PassThrough({ objectMode: true }).on('error', () => {})
      const job = jobs.push(inbox) - 1
      tell({ job, command, argument })
      async function* values() {
        for await (const { value, error, done } of inbox) {
          if (error) throw Object.assign(new Error(error.message), error)
          if (done) return
          yield value
        }
      }
      return { values: values(), cancel: () => child && tell({ cancel: job }) }
    },
  }
}
