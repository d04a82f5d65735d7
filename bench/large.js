import { fork } from 'node:child_process'
import { once } from 'node:events'
import { Agent, request } from 'node:http'
import { setPriority } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { freePort, LOAD_CORE, median, PROXY_CORE, startPinned } from './support/programs.js'
import { historyOf, SHAPES } from './support/shapes.js'
import { AGENT, startHopward, token } from './support/site.js'

const supportFile = (name) => fileURLToPath(new URL(`./support/${name}`, import.meta.url))
const QUIET_AGENT = 'retail/quiet'
export const SERVER = 'retail/files'
export const MIB = 1024 * 1024
/** The last one makes only the small calls. */
export const TENANTS = ['north', 'south', 'east', 'west', 'quiet']
export const LARGEST_REQUEST = 16 * MIB - 4096
const LARGEST_REPLY = 64 * MIB - 4096
const HISTORY = 16_000_000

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

function requestTo({ port }, tenant, asked) {
  const headers = {
    authorization: `Bearer ${tokens[tenant]}`,
    'content-type': 'application/json',
    accept: 'application/json, text/event-stream',
    ...(asked.mcp ? { 'mcp-protocol-version': '2025-11-25' } : { 'a2a-version': '1.0' }),
    'x-bench-task': JSON.stringify(asked),
  }
  const path = asked.mcp ? `/mcp/${SERVER}` : `/agents/${AGENT}/`
  return { host: '127.0.0.1', port, path, method: 'POST', headers }
}

/**
 * Gives `served`, or `refused` for a call that was turned away before the agent, and throws for all else. `asked`
 * describes the agent's answer. The reply is left unread for `readAfter` ms.
 */
export async function call(proxy, tenant, { asked = {}, body, readAfter = 0 } = {}) {
  const agent = (proxy.pools ?? agents)[tenant]
  const sent = request({ ...requestTo(proxy, tenant, asked), protocol: agent.protocol, agent }).on('error', ignore)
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
  return startPinned(LOAD_CORE, port, process.execPath, [supportFile('large-agent.js'), String(port), ...tls])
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

function watchMemory(gateway) {
  const seen = { before: gateway.memoryKiB() / 1024, peak: 0 }
  const sampler = setInterval(() => {
    seen.peak = Math.max(seen.peak, gateway.memoryKiB() / 1024)
  }, 5)
  return {
    stop() {
      clearInterval(sampler)
      return seen
    },
  }
}

/** Runs `work`, and gives its result with the gateway's peak memory and the longest that a small call took meanwhile. */
export async function watch(gateway, work, smallCall = () => call(gateway, 'quiet')) {
  const memory = watchMemory(gateway)
  let delay = 0
  let over = false
  async function probe() {
    while (!over) {
      const start = performance.now()
      if ((await smallCall()) !== 'served') throw new Error('a small call was refused')
      delay = Math.max(delay, performance.now() - start)
      await sleep(10)
    }
  }
  const stop = () => {
    over = true
    memory.stop()
  }
  const [result] = await Promise.all([work().finally(stop), probe()])
  return { ...memory.stop(), delay, result }
}

/** The median CPU time of `JSON.parse`, in ms. Bytes are first made into text, as any server must. */
export function parseTime(json) {
  const timed = () => {
    const start = process.cpuUsage()
    JSON.parse(json.toString())
    const { user, system } = process.cpuUsage(start)
    return (user + system) / 1000
  }
  return median([timed(), timed(), timed()])
}

export async function startPipe(agentPort, version = 'h1') {
  const port = await freePort()
  return startPinned(PROXY_CORE, port, process.execPath, [supportFile('pipe.js'), port, agentPort, version])
}

/** The median of a proxy's CPU time for `work`, in ms. */
export async function cpuTime(proxy, work) {
  const times = []
  while (times.length < 3) {
    const start = proxy.cpuMilliseconds()
    await work()
    times.push(proxy.cpuMilliseconds() - start)
  }
  return median(times)
}

/** Small calls come from a process of their own and are answered there, so that only the gateway can hold them up. */
async function startProber() {
  const port = await freePort()
  const child = fork(supportFile('prober.js'), [port])
  await once(child, 'message')
  return {
    port,
    /** The slowest tool call, and the slowest send, which waits for the disk too. */
    async during(gateway, work, ...more) {
      child.send([
        { ...requestTo(gateway, 'quiet', { mcp: true }), body: TOOL_CALL },
        { ...requestTo(gateway, 'quiet', {}), path: `/agents/${QUIET_AGENT}/`, body: String(sendOf()) },
        ...more,
      ])
      await work()
      child.send([])
      return (await once(child, 'message'))[0].map(Math.round).join('/')
    },
    stop: () => child.disconnect(),
  }
}

/** A gateway whose small calls go to the prober. */
function startProbedGateway(agent, prober) {
  const upstreamAt = ({ port }) => ({ url: `http://127.0.0.1:${port}/a2a`, forwardHeaders: ['x-bench-task'] })
  const upstreams = { [AGENT]: upstreamAt(agent), [QUIET_AGENT]: upstreamAt(prober), [SERVER]: upstreamAt(prober) }
  const withQuietAgent = structuredClone(policy)
  withQuietAgent.agents[QUIET_AGENT] = policy.agents[AGENT]
  withQuietAgent.allow.apps.to.push(QUIET_AGENT)
  return startGateway(agent, { policy: { 'policy.yaml': withQuietAgent }, extra: { upstreams } })
}

/** BENCH_SHAPES picks some, such as `base64,spaces`. */
export async function shapes(names = process.env.BENCH_SHAPES?.split(',') ?? [...Object.keys(SHAPES), 'history']) {
  const [agent, prober] = [await startLargeAgent(), await startProber()]
  const pipe = await startPipe(agent.port)
  // The agent shares the prober's core.
  setPriority(agent.pid, 19)

  console.log('\nThe largest bodies: CPU time of the whole call and of what it adds to a pipe, against JSON.parse')
  console.log('of as many bytes as were sent, memory against the body, and the slowest small tool call and send')
  for (const shape of names) {
    const data = shape === 'history' ? historyOf(HISTORY) : SHAPES[shape](LARGEST_REQUEST)
    // A reply is four times as large. Parsing one whole would take gigabytes for some shapes.
    const bytes = Buffer.from(data)
    const perByte = parseTime(bytes) / bytes.length
    const replySize = shape === 'history' ? HISTORY : LARGEST_REPLY
    // In an event each line has its own `data:`, and the baseline counts those bytes too.
    const withFields = Buffer.byteLength(data.replaceAll('\n', '\ndata:')) / bytes.length
    const kinds = {
      ...(shape !== 'history' && { request: { size: LARGEST_REQUEST, body: sendOf(data) } }),
      reply: { size: replySize, asked: { shape, size: replySize } },
      event: { size: replySize, asked: { shape, size: replySize, event: true } },
    }
    for (const [kind, { size, ...options }] of Object.entries(kinds)) {
      // The agent makes its answer now, and not while small calls are timed.
      await call(pipe, 'north', options)
      const piped = await cpuTime(pipe, () => call(pipe, 'north', options))
      const gateway = await startProbedGateway(agent, prober)
      const large = () => call(gateway, 'north', options)
      await prober.during(gateway, () => sleep(100))
      const quiet = await prober.during(gateway, () => sleep(200))
      const memory = watchMemory(gateway)
      const delays = await prober.during(gateway, large)
      const { before, peak } = memory.stop()
      const [whole, parse] = [await cpuTime(gateway, large), perByte * size * (kind === 'event' ? withFields : 1)]
      const times = (ms) => `${(ms / parse).toFixed(1)} ×`
      const cells = [
        `${shape}, ${kind}`.padEnd(26),
        `${Math.round(whole)} ms, ${times(whole)}`.padEnd(17),
        `pipe ${times(piped)}`.padEnd(12),
        `added ${times(whole - piped)}`.padEnd(13),
        `memory ${(((peak - before) * MIB) / size).toFixed(1)} ×`,
        ` slowest ${delays} ms (${quiet} with no large body)`,
      ]
      console.log(`  ${cells.join(' ')}`)
      await gateway.stop()
    }
  }
  prober.stop()
  await Promise.all([agent.stop(), pipe.stop()])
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
  '16 MB histories': () => [24, { asked: { shape: 'history', size: HISTORY } }],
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

/** Small calls come from the prober here, since this process and the agent are as busy as the gateway. */
export async function fairness() {
  const [agent, prober] = [await startLargeAgent(), await startProber()]
  setPriority(agent.pid, 19)
  console.log(
    "\nWhile one tenant makes 3,000 calls at once: another's slowest tool call, send, and call on a new connection",
  )
  for (const name of ['60 KB events on streams that stay open', '60 KB uploads to an agent that takes 5 s']) {
    const [count, options] = PRESSURES[name]()
    const gateway = await startProbedGateway(agent, prober)
    const connecting = { ...requestTo(gateway, 'quiet', { mcp: true }), body: TOOL_CALL, agent: false }
    await prober.during(gateway, () => sleep(300))
    let outcomes
    const flood = async () => {
      outcomes = await Promise.all(Array.from({ length: count }, () => call(gateway, 'north', options)))
    }
    const delays = await prober.during(gateway, flood, connecting)
    const served = outcomes.filter((outcome) => outcome === 'served').length
    console.log(`  ${name.padEnd(44)} ${delays} ms, with ${served} served`)
    await gateway.stop()
  }
  prober.stop()
  await agent.stop()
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
