// Every kind of load at once: all the calls that the default limits allow, with uploads and the largest replies.
import { Agent } from 'node:http'
import { Agent as TlsAgent } from 'node:https'
import { setTimeout as sleep } from 'node:timers/promises'
import { createSecureContext } from 'node:tls'
import { createAuthority, issue } from '../dist/cli/pki/authority.js'
import {
  call,
  LARGEST,
  LARGEST_REQUEST,
  SERVER,
  sendOf,
  startGateway,
  startLargeAgent,
  TENANTS,
  upload,
  watch,
} from './large.js'
import { freePort } from './support/programs.js'
import { AGENT, clientTls, write } from './support/site.js'

const BUSY = TENANTS.slice(0, -1)
/** Nearly all that four tenants may have under way, with room for the large calls. */
const FILLED = 0.88
const BATCH = 100
const REPLY = { shape: 'base64', size: 400_000 }
const EVENT = { ...REPLY, event: true, stayOpen: true }
const LONG_REQUEST = sendOf(JSON.stringify('x'.repeat(100_000)), 'SendStreamingMessage')
const stalledOn = (answer) => ({ asked: { ...answer, held: true }, readAfter: Number.POSITIVE_INFINITY })
/** A stream that has been read keeps the buffers that its request and its event needed. */
const KINDS = { streams: stalledOn(EVENT), replies: stalledOn(REPLY), read: { asked: EVENT, body: LONG_REQUEST } }
const SIDES = { neither: [], caller: ['caller'], agent: ['agent'], both: ['caller', 'agent'] }

async function startBoth(sides, limits) {
  const authority = createAuthority({ name: 'agents.test' })
  const { cert, key } = issue(authority, { ips: ['127.0.0.1'] })
  const tlsPort = await freePort()
  const agent = await startLargeAgent(String(tlsPort), write('agent.pem', cert), write('agent.key', key))
  const tls = { ca: write('agents.pem', authority.cert) }
  const upstream = { url: `https://127.0.0.1:${tlsPort}/`, forwardHeaders: ['x-bench-task'], tls }
  const mtls = sides.includes('caller')
  const options = { keepAlive: true, secureContext: createSecureContext({ ca: clientTls.ca }) }
  const pools = Object.fromEntries(TENANTS.map((name) => [name, new (mtls ? TlsAgent : Agent)(options)]))
  const upstreams = {
    [AGENT]: upstream,
    [SERVER]: { ...upstream, url: `http://127.0.0.1:${agent.port}/`, tls: undefined },
  }
  const extra = { limits, ...(sides.includes('agent') && { upstreams }) }
  return { agent, gateway: await startGateway(agent, { pools, mtls, extra }) }
}

/** The agent holds its answers back until all calls are open, so none is turned away because others wait. */
async function crowd(agent, gateway, kind) {
  let started = 0
  const start = (count, options) =>
    Promise.allSettled(Array.from({ length: count }, () => call(gateway, BUSY[started++ % BUSY.length], options)))
  await call(agent, 'north', { asked: LARGEST })
  // Half of the largest replies come while the calls wait for room, and half when they have had it.
  const largest = () => start(8, { asked: { ...LARGEST, held: true }, readAfter: 1000 })
  const first = largest()
  const most = Math.floor(FILLED * (await gateway.metric(/^hopward_connections_limit\{listener="main"/)))
  let open = 0
  // On a busy machine some time out as they connect, and are made up for.
  while (open < most) {
    const count = Math.min(BATCH, most - open)
    const opening = start(count, kind)
    if (kind.asked.event) await opening
    const wanted = open + count
    for (let tries = 0; open < wanted && tries < 30; tries++)
      open = await sleep(100).then(() => gateway.metric(/^hopward_open_calls/))
  }
  const work = async () => {
    const all = Promise.all([first, largest(), start(16, upload(LARGEST_REQUEST, { pause: 5000 }))])
    await sleep(500)
    await call(agent, 'north', { asked: { release: true } })
    return (await all).flat().map(({ value, reason }) => value ?? reason.message)
  }
  // The agent may be too busy for a handshake, so the small calls go to it without TLS.
  return { ...(await watch(gateway, work, () => call(gateway, 'quiet', { asked: { mcp: true } }))), open }
}

const tally = (all) => [...new Set(all)].map((one) => `${all.filter((it) => it === one).length} ${one}`).join(', ')

export async function combined(sideNames = Object.keys(SIDES), kinds = Object.keys(KINDS), limits = {}) {
  console.log('\nPeak memory with 400 KB on every open call, sixteen 16 MiB uploads and sixteen 64 MiB replies')
  for (const side of sideNames) {
    for (const kind of kinds) {
      const { agent, gateway } = await startBoth(SIDES[side], limits)
      const { open, before, peak, delay, result } = await crowd(agent, gateway, KINDS[kind])
      const memory = `${Math.round(before)} to ${Math.round(peak)} MiB, large calls: ${tally(result)}`
      console.log(`  TLS to ${side.padEnd(7)} ${open} ${kind}: ${memory}, slowest small call ${Math.round(delay)} ms`)
      for (const pool of Object.values(gateway.pools)) pool.destroy()
      await agent.stop()
      await gateway.stop()
    }
  }
}
