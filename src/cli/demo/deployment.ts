// A whole deployment on loopback: certificates, a token endpoint, agents, MCP servers, and the gateway.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Agent, fetch as undiciFetch } from 'undici'
import { stringify } from 'yaml'
import { digestSecret, newSecret } from '../../core/credentials.js'
import type { Log } from '../../core/log.js'
import { startGateway } from '../../gateway/server/start.js'
import { ensurePki } from '../pki/folder.js'
import { startAgent } from './agent-server.js'
import { AGENTS, APPROVALS_CLIENT, OAUTH_CLIENTS, PORTAL, TRUST_DOMAIN, UNCHANGED_AGENT, WORKLOADS } from './agents.js'
import { type Caller, createCaller } from './caller.js'
import { Holds } from './holds.js'
import { LOOPBACK, reservePort } from './listen.js'
import type { Who } from './steps.js'
import { requestToken, startTokenServer, type TokenServer } from './token-server.js'
import { startToolServer, TOOL_SERVERS } from './tool-servers.js'
import { startUnchangedAgent } from './unchanged-agent.js'

export interface Deployment {
  gatewayUrl: string
  adminUrl: string
  /** Signs in. */
  consoleLink: string
  tokens: TokenServer
  holds: Holds
  files: { policies: string; config: string; certs: string; audit: string }
  /** Calls with that workload's certificate and, if it is an OAuth client, a new token. */
  callerFor(who: Who, traceparent?: string): Promise<Caller>
  /** Calls the approvals API with this person's token. */
  asApprover(person: string, path: string, init?: RequestInit): Promise<Response>
  /** Stops everything and removes the generated files. */
  close(): Promise<void>
}

type OnClose = (undo: () => unknown) => void

/** `policies` is an absolute path, and is read in place. Ports and files are new each time, so several can run. */
export async function startDeployment(policies: string, log: Log): Promise<Deployment> {
  const undos: (() => unknown)[] = []
  async function close(): Promise<void> {
    for (const undo of undos.splice(0).reverse()) await undo()
  }
  try {
    return { ...(await assemble(policies, log, (undo) => undos.push(undo))), close }
  } catch (error) {
    await close()
    throw error
  }
}

async function assemble(policies: string, log: Log, onClose: OnClose): Promise<Omit<Deployment, 'close'>> {
  const dir = mkdtempSync(join(tmpdir(), 'hopward-demo-'))
  onClose(() => rmSync(dir, { recursive: true, force: true }))
  const files = {
    policies,
    config: join(dir, 'gateway.yaml'),
    certs: join(dir, 'certs'),
    audit: join(dir, 'audit.jsonl'),
  }

  ensurePki({ dir: files.certs, trustDomain: TRUST_DOMAIN, hosts: [], names: WORKLOADS })
  const fetches = new Map(WORKLOADS.map((name) => [name, fetchWithCertificate(files.certs, name, onClose)]))
  function fetchAs(name: string): typeof fetch {
    const found = fetches.get(name)
    if (!found) throw new Error(`${name} is not part of the demo`)
    return found
  }

  // Tokens and agents name the gateway's address, so its port is held until the gateway can take it.
  const reserved = await reservePort()
  onClose(reserved.close)
  const gatewayUrl = `https://${LOOPBACK}:${reserved.port}`

  const tokens = await startTokenServer(Object.values(OAUTH_CLIENTS), gatewayUrl)
  onClose(tokens.close)

  const holds = new Holds()
  const upstreams: Record<string, { url: string }> = {}
  for (const [name, skills] of Object.entries(AGENTS)) {
    const agent = await startAgent({ name, skills, gatewayUrl, fetch: fetchAs(name), holds })
    onClose(agent.close)
    upstreams[name] = { url: agent.rpcUrl }
  }
  const outbound = await reservePort()
  onClose(outbound.close)
  const unchanged = await startUnchangedAgent(`${outbound.url}/agents/finance/bank/`)
  onClose(unchanged.close)
  upstreams[UNCHANGED_AGENT] = { url: unchanged.rpcUrl }
  for (const [name, tools] of Object.entries(TOOL_SERVERS)) {
    const server = await startToolServer(name, tools, gatewayUrl, fetchAs(name))
    onClose(server.close)
    upstreams[name] = { url: server.mcpUrl }
  }

  const consoleToken = newSecret()
  const config = {
    publicUrl: gatewayUrl,
    listen: { port: reserved.port },
    admin: { port: 0 },
    console: { port: 0, token: digestSecret(consoleToken) },
    tls: { cert: 'certs/gateway.pem', key: 'certs/gateway.key' },
    trustDomains: { [TRUST_DOMAIN]: { bundle: `certs/${TRUST_DOMAIN}.pem` } },
    issuers: { corp: { issuer: tokens.url, audience: gatewayUrl } },
    approvals: { issuer: 'corp', client: APPROVALS_CLIENT },
    upstreams,
    outbound: {
      [UNCHANGED_AGENT]: {
        port: outbound.port,
        tls: { cert: `certs/${UNCHANGED_AGENT}.pem`, key: `certs/${UNCHANGED_AGENT}.key` },
      },
    },
    policies,
    dataDir: 'data',
    audit: { file: 'audit.jsonl' },
  }
  writeFileSync(files.config, stringify(config))
  await Promise.all([reserved.close(), outbound.close()])
  const gateway = await startGateway(files.config, { log })
  onClose(() => gateway.close())

  async function callerFor({ as, scopes, person }: Who, traceparent?: string): Promise<Caller> {
    const client = OAUTH_CLIENTS[as]
    const token = await (person ? tokens.signIn('portal', person) : client && requestToken(tokens, client, scopes))
    return createCaller(gatewayUrl, fetchAs(as), token, traceparent)
  }
  async function asApprover(person: string, path: string, init: RequestInit = {}): Promise<Response> {
    const headers = new Headers(init.headers)
    headers.set('authorization', `Bearer ${await tokens.signIn(APPROVALS_CLIENT, person)}`)
    return fetchAs(PORTAL)(gatewayUrl + path, { ...init, headers })
  }
  const consoleLink = `http://${LOOPBACK}:${gateway.consolePort}/#token=${consoleToken}`
  return {
    gatewayUrl,
    consoleLink,
    adminUrl: `http://${LOOPBACK}:${gateway.adminPort}`,
    tokens,
    holds,
    files,
    callerFor,
    asApprover,
  }
}

function fetchWithCertificate(certs: string, name: string, onClose: OnClose): typeof fetch {
  const read = (file: string): Buffer => readFileSync(join(certs, file))
  const dispatcher = new Agent({
    connect: { ca: read(`${TRUST_DOMAIN}.pem`), cert: read(`${name}.pem`), key: read(`${name}.key`) },
  })
  onClose(() => dispatcher.destroy())
  const send: typeof undiciFetch = (url, init) => undiciFetch(url, { ...init, dispatcher })
  // The same interface, declared once by undici and once by Node.
  return send as unknown as typeof fetch
}
