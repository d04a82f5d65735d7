import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { connect } from 'node:http2'
import { setTimeout as sleep } from 'node:timers/promises'
import { entry, field, join, numberValue, structValue, textValue } from '../test/support/protobuf.js'
import { frame } from '../test/support/raw-grpc.js'
import { startRawGrpcAgent, taskBytes } from '../test/support/raw-grpc-agent.js'
import { cpuTime, parseTime, startPipe } from './large.js'
import { median } from './support/programs.js'
import { AGENT, smallPolicy, startHopward, token } from './support/site.js'

const MEGABYTE = 1_000_000
const IN_FLIGHT = 64

const sendOf = (part) =>
  frame(
    join(
      field(1, AGENT),
      field(2, field(1, 'id'), field(5, part), field(6, entry('skillId', textValue('check-stock')))),
    ),
  )
const COUNT = entry('count', numberValue(1))
const SMALL = sendOf(field(4, structValue(COUNT)))

/** Runs `measure` on a new gateway in front of a gRPC agent. */
async function withGateway(name, measure, policy = smallPolicy()) {
  const agent = await startRawGrpcAgent()
  // Nothing needs the calls, and they would fill the memory.
  agent.calls = { push() {} }
  const cardless = createServer((_, response) => response.writeHead(404).end()).listen(0, '127.0.0.1')
  await once(cardless, 'listening')
  const upstreams = { [AGENT]: { url: `http://127.0.0.1:${cardless.address().port}/`, grpcUrl: agent.url } }
  const server = await startHopward(name, 0, { policy: { 'policy.yaml': policy }, extra: { upstreams } })
  const headers = {
    ':method': 'POST',
    'content-type': 'application/grpc',
    'a2a-version': '1.0',
    authorization: `Bearer ${token()}`,
  }
  const sessions = []
  /** Gives a function that makes one call on a connection of its own. */
  function client(port = server.port) {
    const session = connect(`http://127.0.0.1:${port}`, { maxSessionMemory: 4096 })
    sessions.push(session.on('error', () => {}))
    return async (body, method = 'SendMessage') => {
      const stream = session.request({ ...headers, ':path': `/lf.a2a.v1.A2AService/${method}` }).end(body)
      const [trailers] = await once(stream.resume(), 'trailers')
      if (trailers['grpc-status'] !== '0') throw new Error(`a call failed: ${trailers['grpc-message']}`)
    }
  }
  const peakMiB = () => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, 'utf8'))[1]) / 1024
  const warm = client()
  for (let calls = 0; calls < 200; calls++) await warm(SMALL)
  await measure({ agent, server, client, peakMiB })
  for (const session of sessions) session.destroy()
  await server.stop()
  await agent.stop()
  cardless.close().closeAllConnections()
}

export async function grpcReplies() {
  const artifact = field(4, field(4, field(2, Buffer.alloc(10 * MEGABYTE))))
  console.log('\n35 gRPC replies of 10 MB at once')
  for (const method of ['SendMessage', 'SendStreamingMessage']) {
    await withGateway(`grpc-${method}`, async ({ agent, client, peakMiB }) => {
      agent.answer = (call) => call.reply(field(1, taskBytes(), artifact))
      const before = peakMiB()
      await Promise.all(Array.from({ length: 35 }, () => client()(SMALL, method)))
      console.log(`  ${method.padEnd(20)} peak ${peakMiB().toFixed(0)} MiB, from ${before.toFixed(0)}`)
    })
  }
}

export const grpcOpenStreams = () =>
  withGateway('grpc-open', async ({ agent, client, peakMiB }) => {
    const large = sendOf(field(2, Buffer.alloc(10 * MEGABYTE)))
    const artifact = field(4, field(4, field(2, Buffer.alloc(10 * MEGABYTE))))
    const open = []
    agent.answer = (call) => {
      call.bytes = undefined
      open.push(call.begin().write(frame(field(1, taskBytes(), artifact))))
      if (open.length === 60) for (const each of open) each.end()
    }
    const calls = []
    while (calls.length < 60) {
      calls.push(client()(large, 'SendStreamingMessage'))
      await sleep(200)
    }
    await Promise.all(calls)
    console.log(`\n60 gRPC streams that stay open after 10 MB each way: peak ${peakMiB().toFixed(0)} MiB`)
  })

export async function grpcDataFrame() {
  const cells = Array.from({ length: 590_000 }, (_, at) => at)
  const column = Buffer.concat(cells.map((at) => entry(String(at), numberValue(at % 97))))
  const part = field(4, structValue(entry('a', structValue(column)), COUNT))
  const json = `{"a":{${cells.map((at) => `"${at}":${at % 97}.0`)}},"count":1}`
  const parse = parseTime(json)
  const policy = smallPolicy()
  policy.agents[AGENT].skills['check-stock'].inputs = { count: 'number' }
  const [large, artifact] = [sendOf(part), field(4, field(4, part))]
  console.log(
    `\nA data frame of ${(part.length / MEGABYTE).toFixed(0)} MB over gRPC. JSON.parse takes ${parse.toFixed(0)} ms`,
  )

  for (const side of ['request', 'reply']) {
    const measure = async ({ agent, server, client, peakMiB }) => {
      const [call, probe] = [client(), client()]
      const message = frame(field(1, taskBytes(), artifact))
      const usual = agent.answer
      agent.answer = (each) => (each.method === 'SendMessage' ? usual(each) : each.begin().write(message).end())
      const send = (by = call) => (side === 'request' ? by(large) : by(SMALL, 'SendStreamingMessage'))
      const before = peakMiB()
      await send()
      const grown = peakMiB() - before
      const time = await cpuTime(server, send)
      // By the eighth such call, V8 has compiled the code that moves it.
      await cpuTime(server, send)
      const warm = await cpuTime(server, send)
      const pipe = await startPipe(new URL(agent.url).port, 'h2')
      const throughPipe = client(pipe.port)
      await send(throughPipe)
      const piped = await cpuTime(pipe, () => send(throughPipe))
      let [delay, busy] = [0, true]
      const second = send().finally(() => {
        busy = false
      })
      while (busy) {
        const start = performance.now()
        await probe(SMALL)
        delay = Math.max(delay, performance.now() - start)
        await sleep(2)
      }
      await second
      await pipe.stop()
      const times = (ms) => `${(ms / parse).toFixed(1)} ×`
      const memory = ((grown * 2 ** 20) / part.length).toFixed(1)
      console.log(
        `  ${side.padEnd(8)} ${time.toFixed(0)} ms of CPU for the whole call (${times(time)}, pipe ${times(piped)}, added ${times(time - piped)}, ${times(warm)} from the eighth call on), memory ${memory} × the body, slowest other call ${delay.toFixed(0)} ms`,
      )
    }
    await withGateway(`grpc-${side}`, measure, policy)
  }
}

export const grpcThroughput = () =>
  withGateway('grpc-throughput', async ({ server, client }) => {
    const clients = [client(), client(), client(), client()]
    async function round(seconds) {
      const [start, cpu] = [performance.now(), server.cpuMicroseconds()]
      let calls = 0
      const loop = async (_, at) => {
        for (; performance.now() - start < seconds * 1000; calls++) await clients[at % clients.length](SMALL)
      }
      await Promise.all(Array.from({ length: IN_FLIGHT }, loop))
      return { rate: (calls * 1000) / (performance.now() - start), cost: (server.cpuMicroseconds() - cpu) / calls }
    }
    await round(4)
    const rounds = [await round(3), await round(3), await round(3)]
    const [rate, cost] = ['rate', 'cost'].map((figure) => Math.round(median(rounds.map((each) => each[figure]))))
    console.log(`\nA small gRPC send, ${IN_FLIGHT} at a time: ${rate} /s, ${cost} µs of CPU each`)
  })
