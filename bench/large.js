import { once } from 'node:events'
import { Agent, request } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { freePort, LOAD_CORE, median, startPinned } from './support/programs.js'
import { SHAPES } from './support/shapes.js'
import { AGENT, startHopward, token } from './support/site.js'

const AGENT_MAIN = fileURLToPath(new URL('./support/large-agent.js', import.meta.url))
export const SERVER = 'retail/files'
export const MIB = 1024 * 1024
/** The last one makes only the small calls. */
export const TENANTS = ['north', 'south', 'east', 'west', 'quiet']
export const LARGEST_REQUEST = 16 * MIB - 4096
const LARGEST_REPLY = 64 * MIB - 4096

const policy = {
  version: 1,
  tenants: ['retail', ...TENANTS],
  agents: {
    ...Object.fromEntries(
      TENANTS.map((name) => [
        `${name}/app`,
        { identity: { oauth: { issuer: 'corp', client: name } }, startsChains: true },
      ]),
    ),
    [AGENT]: { dispatch: 'by-skill', skills: { run: {} } },
  },
  mcpServers: { [SERVER]: { tools: { read: {} } } },
  allow: { apps: { from: TENANTS.map((name) => `${name}/app`), to: [AGENT, SERVER], crossTenant: true } },
}
const ignore = () => {}
const agents = Object.fromEntries(TENANTS.map((name) => [name, new Agent({ keepAlive: true })]))
const tokens = Object.fromEntries(TENANTS.map((name) => [name, token(name)]))

/** A send whose one part holds this JSON. */
export const sendOf = (data = '{}', method = 'SendMessage') =>
  Buffer.from(
    `{"jsonrpc":"2.0","id":1,"method":"${method}","params":{"message":{"messageId":"m","role":"ROLE_USER","metadata":{"skillId":"run"},"parts":[{"data":${data}}]}}}`,
  )
const STREAM = sendOf('{}', 'SendStreamingMessage')
const TOOL_CALL = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read"}}'

/**
 * Gives `served`, or `refused` for a call that was turned away before the agent, and throws for all else. `asked`
 * describes the agent's answer. The reply is left unread for `readAfter` ms.
 */
export async function call({ port, pools = agents }, tenant, { asked = {}, body, readAfter = 0 } = {}) {
  const headers = {
    authorization: `Bearer ${tokens[tenant]}`,
    'content-type': 'application/json',
    accept: 'application/json, text/event-stream',
    ...(asked.mcp ? { 'mcp-protocol-version': '2025-11-25' } : { 'a2a-version': '1.0' }),
    'x-bench-task': JSON.stringify(asked),
  }
  const path = asked.mcp ? `/mcp/${SERVER}` : `/agents/${AGENT}/`
  const agent = pools[tenant]
  const sent = request({ protocol: agent.protocol, host: '127.0.0.1', port, path, method: 'POST', headers, agent }).on(
    'error',
    ignore,
  )
  // A refused upload may be cut off after its reply, when the request no longer listens.
  sent.once('socket', (socket) => socket.off('error', ignore).on('error', ignore))
  const [reply] = await once(sent.end(body ?? (asked.mcp ? TOOL_CALL : asked.event ? STREAM : sendOf())), 'response')
  if (readAfter === Number.POSITIVE_INFINITY) return 'served'
  if (readAfter) await sleep(readAfter)
  const least = 0.99 * (asked.size ?? 0)
  let size = 0
  await new Promise((resolve, reject) => {
    reply.on('error', reject).on('end', resolve)
    reply.on('data', (chunk) => {
      size += chunk.length
      if (asked.stayOpen && size >= least) resolve()
    })
  })
  if ([429, 503].includes(reply.statusCode) && reply.headers['retry-after']) return 'refused'
  if (reply.statusCode === 200 && !reply.headers['hopward-reason'] && size >= least) return 'served'
  throw new Error(`a call got HTTP ${reply.statusCode} ${reply.headers['hopward-reason']}, and ${size} bytes`)
}

export async function startLargeAgent(...tls) {
  const port = await freePort()
  return startPinned(LOAD_CORE, port, process.execPath, [AGENT_MAIN, String(port), ...tls])
}

/** A gateway under default limits, warmed by small calls. */
export async function startGateway(agent, { pools, ...options } = {}) {
  const started = await startHopward('large', agent.port, {
    policy: { 'policy.yaml': policy },
    targets: [AGENT, SERVER],
    ...options,
  })
  const gateway = { ...started, pools }
  for (let done = 0; done < 50; done++) await call(gateway, 'quiet')
  return gateway
}

/** Runs `work`, and gives its result with the gateway's peak memory and the longest that a small call took meanwhile. */
export async function watch(gateway, work, smallCall = () => call(gateway, 'quiet')) {
  const seen = { before: gateway.memoryKiB() / 1024, peak: 0, delay: 0 }
  const sampler = setInterval(() => {
    seen.peak = Math.max(seen.peak, gateway.memoryKiB() / 1024)
  }, 5)
  let over = false
  async function probe() {
    while (!over) {
      const start = performance.now()
      if ((await smallCall()) !== 'served') throw new Error('a small call was refused')
      seen.delay = Math.max(seen.delay, performance.now() - start)
      await sleep(10)
    }
  }
  const stop = () => {
    over = true
    clearInterval(sampler)
  }
  const [result] = await Promise.all([work().finally(stop), probe()])
  return { ...seen, result }
}

function parseTime(bytes) {
  const start = performance.now()
  JSON.parse(bytes.toString())
  return performance.now() - start
}

export async function shapes(names = Object.keys(SHAPES)) {
  const agent = await startLargeAgent()
  console.log('\nThe largest bodies: CPU time against JSON.parse, memory against the body, and the slowest small call')
  for (const shape of names) {
    const data = SHAPES[shape](LARGEST_REQUEST)
    // A reply is four times as large. Parsing one whole would take gigabytes for some shapes.
    const perByte = median([0, 1, 2].map(() => parseTime(Buffer.from(data)))) / LARGEST_REQUEST
    const kinds = {
      request: { size: LARGEST_REQUEST, body: sendOf(data) },
      reply: { size: LARGEST_REPLY, asked: { shape, size: LARGEST_REPLY } },
      event: { size: LARGEST_REPLY, asked: { shape, size: LARGEST_REPLY, event: true } },
    }
    const cells = []
    for (const [kind, { size, ...options }] of Object.entries(kinds)) {
      // The agent makes its answer now, and not while small calls are timed.
      await call(agent, 'north', options)
      const gateway = await startGateway(agent)
      const { before, peak, delay } = await watch(gateway, () => call(gateway, 'north', options))
      const start = gateway.cpuMicroseconds()
      await call(gateway, 'north', options)
      const time = (gateway.cpuMicroseconds() - start) / 1000 / (perByte * size)
      const memory = ((peak - before) * MIB) / size
      cells.push(`${kind} ${time.toFixed(1)} ×, ${memory.toFixed(1)} ×, ${Math.round(delay)} ms`.padEnd(32))
      await gateway.stop()
    }
    console.log(`  ${shape.padEnd(16)} ${cells.join('')}`.trimEnd())
  }
  await agent.stop()
}

/** Prints the peak memory under `count` calls at once, spread over the tenants. */
export async function press(name, gateway, count, makeCall) {
  const all = () => Promise.all(Array.from({ length: count }, (_, at) => makeCall(TENANTS[at % (TENANTS.length - 1)])))
  const start = performance.now()
  const { peak, delay, result } = await watch(gateway, all)
  const served = result.filter((outcome) => outcome === 'served').length
  const seconds = ((performance.now() - start) / 1000).toFixed(1)
  console.log(
    `  ${name.padEnd(44)} ${Math.round(peak)} MiB, ${served} of ${count} served in ${seconds} s, slowest small call ${Math.round(delay)} ms`,
  )
}

const TEN_MB = { shape: 'base64', size: 10_000_000 }
export const LARGEST = { shape: 'base64', size: LARGEST_REPLY }
export const upload = (size, asked) => ({ body: sendOf(SHAPES.base64(size)), asked })
const PRESSURES = {
  '10 MB MCP results over SSE': () => [60, { asked: { ...TEN_MB, mcp: true, event: true } }],
  '10 MB events on streams that stay open': () => [60, { asked: { ...TEN_MB, event: true, stayOpen: true } }],
  '16 MiB uploads to an agent that takes 5 s': () => [60, upload(LARGEST_REQUEST, { pause: 5000 })],
  '64 MiB replies': () => [16, { asked: LARGEST }],
  '64 MiB events': () => [16, { asked: { ...LARGEST, event: true } }],
  '16 MB histories': () => [24, { asked: { shape: 'history', size: 16_000_000 } }],
  'sends of 13,000 parts with numbered keys': () => [
    200,
    { body: sendOf(`0}${',{"999":1}'.repeat(13_000)},{"text":""`), asked: { pause: 2000 } },
  ],
  '10 MB replies to slow readers': () => [60, { asked: TEN_MB, readAfter: 1000 }],
  '64 MiB replies to slow readers': () => [8, { asked: LARGEST, readAfter: 1000 }],
  '60 KB events on streams that stay open': () => [
    3000,
    { asked: { shape: 'base64', size: 60_000, event: true, stayOpen: true } },
  ],
  '60 KB uploads to an agent that takes 5 s': () => [3000, upload(60_000, { pause: 5000 })],
}

export async function pressure(names = Object.keys(PRESSURES)) {
  const agent = await startLargeAgent()
  console.log('\nPeak memory under default limits, with four tenants calling at once')
  for (const name of names) {
    const [count, options] = PRESSURES[name]()
    await call(agent, 'north', { asked: { ...options.asked, pause: 0, stayOpen: false } })
    const gateway = await startGateway(agent)
    await press(name, gateway, count, (tenant) => call(gateway, tenant, options))
    await gateway.stop()
  }
  await agent.stop()
}
