import { mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { exportJWK, generateKeyPair, SignJWT } from 'jose'
import { createKeyFile } from '../../dist/chain/key-file.js'
import { createCaller, envelope } from './caller.js'
import { hopward } from './cli.js'
import { startGateway } from './gateway.js'
import { reservePort } from './loopback.js'
import { startPuppetAgent, startPuppetServer } from './puppets.js'

// Owners are derived from the issuer, so it is the same in every run. Its keys come from a file.
const ISSUER = 'https://issuer.corp.test'
const AUDIENCE = 'https://gateway.corp.test'
const REVISION = '2025-11-25'

export const identityOf = (name) => ({ oauth: { issuer: 'corp', client: name.replace('/', '-') } })

/**
 * A deployment that is cheap to call: plain HTTP, tokens only, and a puppet for each agent and server of the policy.
 * A caller is `{ agent, subject, groups?, scopes?, ticket?, replica? }`. It needs no test runner.
 */
export class PuppetWorld {
  puppets = {}
  gateways = []
  #callers = []
  #tokens = new Map()
  #signingKey

  /** Starts all but the gateways, so that a store can be put in place first. */
  static async create({ policy, store, replicas = 1 }) {
    const world = new PuppetWorld()
    await world.#prepare(policy, store, replicas)
    return world
  }

  async #prepare(policy, store, replicas) {
    this.dir = mkdtempSync(join(tmpdir(), 'hopward-test-'))
    const { privateKey, publicKey } = await generateKeyPair('ES256')
    this.#signingKey = privateKey
    this.write('jwks.json', { keys: [{ ...(await exportJWK(publicKey)), kid: 'only', alg: 'ES256' }] })
    this.write('policy.yaml', policy)
    await createKeyFile(this.path('keys.json'))

    for (const [name, { skills }] of Object.entries(policy.agents)) {
      if (skills) this.puppets[name] = await startPuppetAgent({ name, skills: Object.keys(skills) })
    }
    for (const [name, { tools }] of Object.entries(policy.mcpServers)) {
      this.puppets[name] = await startPuppetServer({ name, tools: Object.keys(tools) })
    }
    for (let replica = 0; replica < replicas; replica++) {
      const port = await reservePort()
      const url = `http://127.0.0.1:${port}`
      this.#callers.push(createCaller({ url }))
      this.write(`gateway-${replica}.yaml`, {
        publicUrl: url,
        listen: { port },
        admin: { port: 0 },
        issuers: { corp: { issuer: ISSUER, audience: AUDIENCE, jwksFile: 'jwks.json' } },
        upstreams: Object.fromEntries(Object.entries(this.puppets).map(([name, { upstream }]) => [name, upstream])),
        policies: 'policy.yaml',
        keys: 'keys.json',
        dataDir: `data-${replica}`,
        audit: { file: `audit-${replica}.jsonl` },
        store,
      })
    }
  }

  /** Starts the gateways, after killing any that run. */
  async serve(start = startGateway) {
    await this.halt()
    await Promise.all(
      this.#callers.map(async (_, replica) => {
        this.gateways[replica] = await start(this.path(`gateway-${replica}.yaml`))
      }),
    )
  }

  async halt(signal) {
    await Promise.all(this.gateways.splice(0).map((gateway) => gateway.stop(signal)))
  }

  async stop() {
    await this.halt()
    await Promise.all(Object.values(this.puppets).map((puppet) => puppet.stop()))
    rmSync(this.dir, { recursive: true, force: true })
  }

  path(file) {
    return join(this.dir, file)
  }

  /** Writes JSON, which is YAML too, in one step. */
  write(file, value) {
    writeFileSync(this.path('next.tmp'), JSON.stringify(value))
    renameSync(this.path('next.tmp'), this.path(file))
  }

  /** Runs a command of `hopward` on the first gateway's configuration. */
  run(...args) {
    return hopward([...args, '--config', this.path('gateway-0.yaml')])
  }

  callCount() {
    return Object.values(this.puppets).reduce((sum, { calls }) => sum + calls.length, 0)
  }

  /** The reply, with the `results` of its JSON or of its events, and the last of them as `result`. */
  async request({ agent, subject, groups, scopes = [], ticket, replica = 0 }, path, { body, headers } = {}) {
    const authorization = agent && `Bearer ${await this.#token(agent, subject, groups, scopes)}`
    const reply = await this.#callers[replica].request(path, {
      body,
      headers: { authorization, 'hopward-chain': ticket, ...headers },
    })
    const streamed = reply.headers['content-type']?.startsWith('text/event-stream')
    const texts = streamed ? [...reply.text.matchAll(/^data: ?(.+)$/gm)].map(([, data]) => data) : [reply.text]
    const results = texts.flatMap((text) => JSON.parse(text).result ?? [])
    return Object.assign(reply, { results, result: results.at(-1) })
  }

  a2a(caller, target, method, params) {
    return this.request(caller, `/agents/${target}/`, { body: envelope(method, params) })
  }

  mcp(caller, target, method, { session, tool } = {}) {
    const params = {
      initialize: { protocolVersion: REVISION, capabilities: {}, clientInfo: { name: 'raw', version: '1' } },
      'tools/list': {},
      'tools/call': { name: tool, arguments: {} },
    }
    const headers = {
      'a2a-version': undefined,
      accept: 'application/json, text/event-stream',
      'mcp-protocol-version': REVISION,
      'mcp-session-id': session,
    }
    return this.request(caller, `/mcp/${target}`, { body: envelope(method, params[method]), headers })
  }

  #token(agent, subject, groups, scopes) {
    const claims = { client_id: identityOf(agent).oauth.client, sub: subject, groups, scope: scopes.join(' ') }
    const key = JSON.stringify(claims)
    if (!this.#tokens.has(key)) {
      const token = new SignJWT({ iss: ISSUER, aud: AUDIENCE, ...claims }).setIssuedAt().setExpirationTime('2h')
      this.#tokens.set(
        key,
        token.setProtectedHeader({ alg: 'ES256', kid: 'only', typ: 'at+jwt' }).sign(this.#signingKey),
      )
    }
    return this.#tokens.get(key)
  }
}
