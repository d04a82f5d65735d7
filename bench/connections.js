import { once } from 'node:events'
import { connect as connectTcp } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect, createSecureContext } from 'node:tls'
import { createAuthority, issue } from '../dist/cli/pki/authority.js'
import { openConnection } from './support/load.js'
import { startPatientAgent } from './support/patient-agent.js'
import { send } from './support/requests.js'
import { AGENT, clientTls, startHopward, token, write } from './support/site.js'

const FLOOD = 7000
const IDLE_CLOSE_MS = 2000
const AGENTS = 100
const ROUNDS = 22

export async function floods() {
  const agent = await startPatientAgent()
  const [stranger, known] = [{ ca: clientTls.ca }, clientTls].map((tls) => createSecureContext(tls))
  const kinds = {
    'silent strangers': [stranger, ''],
    'half-sent 64 KiB heads': [stranger, `GET / HTTP/1.1\r\nHost: a\r\nX-Long: ${'x'.repeat(65_000)}`],
    "one tenant's streams": [known, send(token(), { method: 'SendStreamingMessage' }), 'data'],
  }
  console.log(`\n${FLOOD} TLS connections`)
  for (const [name, [secureContext, bytes, event = 'secureConnect']] of Object.entries(kinds)) {
    const server = await startHopward('floods', agent.port, { mtls: true, extra: { limits: { headersTimeout: '5m' } } })
    const before = server.memoryKiB()
    let peak = before
    const sockets = []
    const open = () => {
      const socket = connect({ host: '127.0.0.1', port: server.port, secureContext }).on('error', () => {})
      sockets.push(socket)
      socket.resume().write(bytes)
      return new Promise((resolve) => socket.once(event, resolve).once('close', resolve))
    }
    while (sockets.length < FLOOD) {
      await Promise.all(Array.from({ length: 50 }, open))
      peak = Math.max(peak, server.memoryKiB())
    }
    const kept = await server.metric(/^hopward_connections\{listener="main"/)
    const streams = await server.metric(/^hopward_open_streams/)
    console.log(`  ${name.padEnd(24)} ${kept} kept, ${streams} streams: ${before >> 10} to ${peak >> 10} MiB`)
    for (const socket of sockets) socket.destroy()
    await server.stop()
  }
  agent.stop()
}

/** Opens idle streams until the default limit refuses one, with and without mutual TLS on each side. */
export async function streamCosts(most = Number.POSITIVE_INFINITY) {
  const authority = createAuthority({ name: 'agents.test' })
  const { cert, key } = issue(authority, { uris: ['spiffe://agents.test/gateway'] })
  const tls = {
    ca: write('agents.pem', authority.cert),
    cert: write('client.pem', cert),
    key: write('client.key', key),
  }
  const agentTls = { ...issue(authority, { ips: ['127.0.0.1'] }), ca: authority.cert, requestCert: true }
  const secureContext = createSecureContext(clientTls)
  const request = send(token(), { method: 'SendStreamingMessage' })
  console.log("\nOne tenant's idle streams, up to the default limit")
  for (const sides of [[], ['caller'], ['agent'], ['caller', 'agent']]) {
    const mtls = sides.includes('caller')
    const agent = await startPatientAgent(undefined, sides.includes('agent') && agentTls)
    const extra = sides.includes('agent') && {
      upstreams: { [AGENT]: { url: `https://127.0.0.1:${agent.port}/`, tls } },
    }
    const server = await startHopward('stream-costs', agent.port, { mtls, extra })
    const before = server.memoryKiB()
    const sockets = []
    const open = async () => {
      const socket = (mtls ? connect : connectTcp)({ host: '127.0.0.1', port: server.port, secureContext })
      sockets.push(socket.on('error', () => {}))
      socket.write(request)
      return String(await once(socket, 'data')).startsWith('HTTP/1.1 200')
    }
    while (sockets.length < most && (await Promise.all(Array.from({ length: 50 }, open))).every(Boolean));
    const [streams, after] = [await server.metric(/^hopward_open_streams/), server.memoryKiB()]
    const cost = `${Math.round((after - before) / streams)} KiB each (${before >> 10} to ${after >> 10} MiB)`
    console.log(`  TLS to ${(sides.join(' and ') || 'neither').padEnd(17)} ${streams} streams, ${cost}`)
    for (const socket of sockets) socket.destroy()
    await server.stop()
    agent.stop()
  }
}

/** Each of many agents is called just as it closes its idle connection. */
export async function idleCloses() {
  const closeLater = (socket) => Object.assign(socket, { closer: setTimeout(() => socket.destroy(), IDLE_CLOSE_MS) })
  const agents = await Promise.all(Array.from({ length: AGENTS }, () => startPatientAgent(closeLater)))
  const names = agents.map((_, at) => `retail/agent-${at}`)
  const skills = { dispatch: 'by-skill', skills: { 'check-stock': { scopes: ['read'] } } }
  const caller = { identity: { oauth: { issuer: 'corp', client: 'storefront' } }, startsChains: true }
  const policy = {
    version: 1,
    tenants: ['retail'],
    agents: { 'retail/storefront': caller, ...Object.fromEntries(names.map((name) => [name, skills])) },
    allow: { storefront: { from: 'retail/storefront', to: 'retail/*' } },
  }
  const upstreams = Object.fromEntries(names.map((name, at) => [name, { url: `http://127.0.0.1:${agents[at].port}/` }]))
  const server = await startHopward('idle-closes', 0, { policy: { 'policy.yaml': policy }, extra: { upstreams } })
  const lane = async (name, at) => {
    await sleep((at * IDLE_CLOSE_MS) / AGENTS)
    const { call, close } = await openConnection(server.port)
    const request = send(token()).replace('retail/inventory', name)
    for (let round = 0; round < ROUNDS; round++) {
      await call(request)
      await sleep(IDLE_CLOSE_MS - Math.random() * 10)
    }
    close()
  }
  await Promise.all(names.map(lane))
  const count = (reason) => server.metric(new RegExp(`^hopward_decisions_total.*reason="${reason}"`))
  const [failed, all] = [await count('upstream_failed'), await count('allowed')]
  console.log(`\nAgents that close idle connections after ${IDLE_CLOSE_MS} ms: ${failed} of ${all} sends failed`)
  await server.stop()
  for (const agent of agents) agent.stop()
}
