import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { STOCK } from '../../support/mcp-world.js'

/** `HOPWARD_TEST_PYTHON` names an interpreter that has the `mcp` package. */
function python(script, ...args) {
  const file = fileURLToPath(new URL(script, import.meta.url))
  const child = spawn(process.env.HOPWARD_TEST_PYTHON ?? 'python3', [file, ...args])
  let errors = ''
  child.stderr.on('data', (chunk) => {
    errors += chunk
  })
  child.stdin.on('error', () => {})
  const closed = once(child, 'close')
  const lines = createInterface({ input: child.stdout })
  return {
    lines,
    write: (value) => child.stdin.write(`${JSON.stringify(value)}\n`),
    async read() {
      const line = await Promise.race([once(lines, 'line'), closed.then(() => undefined)])
      if (!line) throw new Error(`${script} ended: ${errors.slice(-2000)}`)
      return line[0]
    },
    /** Gives the exit code. */
    async stop() {
      child.stdin.end()
      return (await closed)[0]
    },
  }
}

export async function startPythonServer({ state, replies }) {
  const { lines, read, stop } = python('server.py', state, replies)
  const port = await read()
  const requests = []
  lines.on('line', (method) => requests.push({ method }))
  return { upstream: { url: `http://127.0.0.1:${port}/mcp` }, requests, stop }
}

/**
 * Connects the Python client. `ask` calls a method of its session, and gives the `result` with any `progress`, or the
 * `error` with its `reason`. It rejects if the session has died.
 */
export async function connectPython(world, name, options) {
  const caller = world.caller(name, options)
  const files = Object.entries(caller.tls)
    .filter(([part]) => ['ca', 'cert', 'key'].includes(part))
    .map(([part, pem]) => [part, world.write(`python/${randomUUID()}.pem`, pem)])
  const { write, read, stop } = python('client.py')
  write({ url: `${world.url}/mcp/${STOCK}`, headers: await caller.headers(), ...Object.fromEntries(files) })
  async function ask(method, named = {}) {
    write([method, named])
    const answer = JSON.parse(await read())
    return { ...answer, reason: answer.error?.data?.reason }
  }
  const { result, session } = await ask('initialize')
  const call = async (name, input = {}) => (await ask('call_tool', { name, arguments: input })).result.content[0].text
  return { ask, call, stop, session, handshake: result }
}
