import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { connect } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect as connectTls } from 'node:tls'
import { promisify } from 'node:util'
import { write } from './site.js'

const CONNECTIONS = 64

const script = write(
  'cycle.lua',
  `local all, at = {}, 0
function init(args)
  for line in io.lines(args[1]) do all[#all + 1] = line:gsub("\\t", "\\r\\n") end
  at = tonumber(args[2])
end
function request()
  at = at % #all + 1
  return all[at]
end
function done(summary)
  local e = summary.errors
  io.write(string.format('{"requests":%d,"seconds":%f,"errors":%d}', summary.requests, summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout))
end`,
)
let files = 0

/** A closed loop from wrk, through `requests` in turn. Each run goes on where the last one stopped. */
export function wrkLoad(requests) {
  const file = write(`requests-${files++}.txt`, requests.map((text) => text.replaceAll('\r\n', '\t')).join('\n'))
  let at = 0
  return async (port, seconds) => {
    const args = [
      '-t1',
      `-c${CONNECTIONS}`,
      `-d${seconds}s`,
      '--timeout',
      '10s',
      '-s',
      script,
      `http://127.0.0.1:${port}`,
    ]
    const { stdout } = await promisify(execFile)('wrk', [...args, '--', file, String(at)])
    const result = JSON.parse(stdout.slice(stdout.lastIndexOf('{')))
    at += result.requests
    return result
  }
}

/** One kept-alive connection. `call` resolves to the status once the whole response is in. */
export async function openConnection(port, tls) {
  const socket = tls ? connectTls({ port, host: '127.0.0.1', ...tls }) : connect(port, '127.0.0.1')
  await once(socket.setNoDelay(), tls ? 'secureConnect' : 'connect')
  let pending
  let text = ''
  let last
  socket.on('error', (error) => pending?.reject(error))
  socket.on('data', (chunk) => {
    text += chunk.toString('latin1')
    const head = text.indexOf('\r\n\r\n')
    // A stream has no length, and counts as answered at its head.
    if (head === -1 || text.length < head + 4 + Number(/content-length: (\d+)/i.exec(text)?.[1] ?? 0)) return
    pending.resolve(Number(text.slice(9, 12)))
    last = text
    text = ''
  })
  const call = (request) =>
    new Promise((resolve, reject) => {
      pending = { resolve, reject }
      socket.write(request)
    })
  return { call, lastReply: () => last, close: () => socket.destroy() }
}

const openMany = (port, tls) => Promise.all(Array.from({ length: CONNECTIONS }, () => openConnection(port, tls)))

/** The same closed loop from Node, since wrk has no client certificates. Handshakes are not timed. */
export const socketLoad = (request, tls) => async (port, seconds) => {
  const bytes = Buffer.from(request)
  const connections = await openMany(port, tls)
  const result = { requests: 0, errors: 0 }
  const start = performance.now()
  const loop = async ({ call, close }) => {
    for (; performance.now() - start < seconds * 1000; result.requests++)
      if ((await call(bytes)) !== 200) result.errors++
    close()
  }
  await Promise.all(connections.map(loop))
  return { ...result, seconds: (performance.now() - start) / 1000 }
}

/** A fixed number of calls, on few enough connections that none times out under valgrind. */
export async function socketCalls(port, request, count) {
  let left = count
  const loop = async ({ call, close }) => {
    while (left-- > 0) if ((await call(request)) !== 200) throw new Error('a call failed')
    close()
  }
  await Promise.all(Array.from({ length: 16 }, () => openConnection(port).then(loop)))
}

/** An open loop: requests go out at `rate` a second whether or not earlier ones are back. Gives each one's milliseconds. */
export async function latenciesAt(port, request, rate, seconds) {
  const bytes = Buffer.from(request)
  const idle = await openMany(port)
  const calls = []
  const timed = async () => {
    const sentAt = performance.now()
    const connection = idle.pop() ?? (await openConnection(port))
    if ((await connection.call(bytes)) !== 200) throw new Error('a call was refused')
    idle.push(connection)
    return performance.now() - sentAt
  }
  for (const start = performance.now(); calls.length < rate * seconds; await sleep(1)) {
    while (calls.length < ((performance.now() - start) * rate) / 1000) calls.push(timed())
  }
  const latencies = await Promise.all(calls)
  for (const { close } of idle) close()
  return latencies
}
