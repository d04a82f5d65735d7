// Every kind of load at once: all the calls that the default limits allow, with uploads and the largest replies.
import { Agent } from 'node:http'
import { Agent as TlsAgent } from 'node:https'
import { setTimeout as sleep } from 'node:timers/promises'
import { createSecureContext } from 'node:tls'
import { createAuthority, issue } from '../dist/cli/pki/authority.js'
import { call, LARGEST, LARGEST_REQUEST, startGateway, startLargeAgent, TENANTS, upload, watch } from './large.js'
import { freePort } from './support/programs.js'
import { AGENT, clientTls, write } from './support/site.js'

const BUSY = TENANTS.slice(0, -1)
/** Nearly all that four tenants may have under way, with room for the large calls. */
const FILLED = 0.88
const BATCH = 250
const WATCH_MS = 15_000
const PENDING = { shape: 'base64', size: 400_000, held: true }
const KINDS = { streams: { ...PENDING, event: true, stayOpen: true }, replies: PENDING }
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
  const extra = { limits, ...(sides.includes('agent') && { upstreams: { [AGENT]: upstream } }) }
  return { agent, gateway: await startGateway(agent, { pools, mtls, extra }) }
}

/** The agent holds its answers back until all calls are open, so none is turned away because others wait. */
async function crowd(agent, gateway, asked) {
  const start = (count, options) => {
    for (let at = 0; at < count; at++) call(gateway, BUSY[at % BUSY.length], options).catch(() => {})
  }
  await call(agent, 'north', { asked: LARGEST })
  start(16, { asked: { ...LARGEST, held: true }, readAfter: 3000 })
  const most = Math.floor(FILLED * (await gateway.metric(/^hopward_connections_limit\{listener="main"/)))
  let open = 0
  for (let sent = 0; sent < most; ) {
    const count = Math.min(BATCH, most - sent)
    start(count, { asked, readAfter: Number.POSITIVE_INFINITY })
    sent += count
    while (open < sent) open = await sleep(100).then(() => gateway.metric(/^hopward_open_calls/))
  }
  const seen = await watch(gateway, async () => {
    start(16, upload(LARGEST_REQUEST, { pause: 5000 }))
    await sleep(500)
    await call(agent, 'north', { asked: { release: true } })
    await sleep(WATCH_MS)
  })
  return { ...seen, open }
}

export async function combined(sideNames = Object.keys(SIDES), kinds = Object.keys(KINDS), limits = {}) {
  console.log('\nPeak memory with every call stalled on 400 KB, sixteen 16 MiB uploads and sixteen 64 MiB replies')
  for (const side of sideNames) {
    for (const kind of kinds) {
      const { agent, gateway } = await startBoth(SIDES[side], limits)
      const { open, before, peak, delay } = await crowd(agent, gateway, KINDS[kind])
      const memory = `${Math.round(before)} to ${Math.round(peak)} MiB`
      console.log(`  TLS to ${side.padEnd(7)} ${open} ${kind}: ${memory}, slowest small call ${Math.round(delay)} ms`)
      for (const pool of Object.values(gateway.pools)) pool.destroy()
      await agent.stop()
      await gateway.stop()
    }
  }
}
