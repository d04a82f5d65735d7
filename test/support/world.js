import { mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'
import { stringify } from 'yaml'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { auditLog } from './audit-log.js'
import { jsonRpc } from './bindings/v1.js'
import { createCaller } from './caller.js'
import { companyPolicy, scopes, usualScopes } from './company.js'
import { startGateway } from './gateway.js'
import { startIssuer } from './issuer.js'
import { reservePort } from './loopback.js'
import { forwarded } from './mesh.js'
import { startOAuthServer } from './oauth-server.js'
import { startRawAgent } from './raw-agent.js'
import { expectRefusal } from './refusals.js'
import { remembered } from './remembered.js'

export const toYaml = (value) => stringify(value, { aliasDuplicateObjects: false })

const gatewaysOf = (world) => world.gateways.filter(({ child }) => child.connected)

function shiftClock(world, ms) {
  world.clock.ahead += ms
  // A step may close idle connections, which later callers must not race for.
  world.credentials.clear()
  return Promise.all(gatewaysOf(world).map((gateway) => gateway.setClockAhead(world.clock.ahead)))
}

/**
 * A whole deployment: a gateway process, two issuers, and a running agent for each one in the policy that has skills.
 *
 *   binding                how `client` and the agents speak
 *   policy(policy)         edits the company's policy
 *   agents                 by name, options for that agent; `start` replaces the function that starts it
 *   config(config, world)  edits gateway.yaml, and may write files and start servers first
 *   mesh                   makes the listener plain HTTP with these `mesh` settings; `header` is enough
 *   env                    the gateway's extra environment
 */
export class World {
  agents = {}
  issuers = {}
  /** Every gateway that was started for this world, replicas too. */
  gateways = []
  /** The usual certificates and tokens, kept since making them and shaking hands costs more than most calls. */
  credentials = new Map()
  clock = { ahead: 0 }
  #options

  constructor(options = {}) {
    this.#options = options
    this.binding = options.binding ?? jsonRpc
  }

  async start() {
    this.dir = mkdtempSync(join(tmpdir(), 'hopward-test-'))
    const port = await reservePort()
    this.url = `${this.#options.mesh ? 'http' : 'https'}://127.0.0.1:${port}`
    this.audit = auditLog(this.path('audit.jsonl'))
    this.policy = this.editedPolicy()
    this.write('policies/company.yaml', toYaml(this.policy))

    this.authority = createAuthority({ name: 'corp.test' })
    const server = issue(this.authority, { ips: ['127.0.0.1'] })
    this.write('certs/corp.test.pem', this.authority.cert)
    this.write('certs/gateway.pem', server.cert)
    this.write('certs/gateway.key', server.key)

    const audience = this.url
    this.issuers.corp = await startOAuthServer({ audience, scopes, clients: ['storefront', 'acme-buyer', 'stranger'] })
    this.issuers.lab = await startIssuer({ audience })
    await this.#startAgents()

    const each = (things, entry) => Object.fromEntries(Object.entries(things).map(([name, it]) => [name, entry(it)]))
    this.config = {
      publicUrl: this.url,
      listen: { port },
      admin: { port: 0 },
      tls: { cert: 'certs/gateway.pem', key: 'certs/gateway.key' },
      trustDomains: { 'corp.test': { bundle: 'certs/corp.test.pem' } },
      issuers: each(this.issuers, ({ url }) => ({ issuer: url, audience })),
      upstreams: each(this.agents, ({ upstream }) => ({ ...upstream })),
      policies: 'policies',
      dataDir: 'data',
      audit: { file: 'audit.jsonl' },
    }
    if (this.#options.mesh) {
      delete this.config.tls
      this.config.mesh = { from: ['127.0.0.1'], trustDomains: ['corp.test'], ...this.#options.mesh }
    }
    await this.#options.config?.(this.config, this)
    await this.restart()
  }

  async #startAgents() {
    for (const [name, { skills }] of Object.entries(this.policy.agents)) {
      if (!skills) continue
      const usual = name === 'retail/raw' ? startRawAgent : this.binding.startAgent
      const { start = usual, ...options } = this.#options.agents?.[name] ?? {}
      this.agents[name] = await start({ name, skills: Object.keys(skills), ...options })
    }
  }

  /** Kills the gateway without warning, and starts it from `config` with the same data. */
  async restart() {
    await this.gateway?.stop()
    this.gateway = await this.startGateway(this.write('gateway.yaml', toYaml(this.config)), this.#options.env)
  }

  /** A gateway on this world's clock. */
  async startGateway(configFile, env) {
    const gateway = await startGateway(configFile, { HOPWARD_TEST_CLOCK_AHEAD: this.clock.ahead, ...env })
    this.gateways.push(gateway)
    // Nobody is to inherit a connection to the process before.
    this.credentials.clear()
    return gateway
  }

  /** The gateway's time, in milliseconds. */
  now() {
    return Date.now() + this.clock.ahead
  }

  /**
   * Moves `Date` forward in the gateway and its replicas, across restarts, so that tickets, tokens, certificates,
   * caches and rate windows age at once. Each background interval that the step spans runs once; timeouts keep their
   * pace. Issuers, agents, OpenSSL and Valkey keep the real time, so after a long step date a new token from `now()`.
   *
   * The clock goes back when the test ends. `keep` leaves it ahead, for when the gateway has noted the later time
   * in something that further tests use, such as a cooldown.
   */
  async advanceClock(ms, { keep = false } = {}) {
    if (!keep) onTestFinished(() => shiftClock(this, -ms))
    await shiftClock(this, ms)
  }

  async stop() {
    // The agents first, so that no call keeps the gateway waiting.
    await Promise.all([...Object.values(this.agents), ...Object.values(this.issuers)].map((server) => server.stop()))
    await this.gateway?.release()
    rmSync(this.dir, { recursive: true, force: true })
  }

  path(file) {
    return join(this.dir, file)
  }

  /** Replaces a file in one step, so that the gateway never reads half of it. */
  write(file, text) {
    mkdirSync(dirname(this.path(file)), { recursive: true })
    writeFileSync(this.path('next.tmp'), text)
    renameSync(this.path('next.tmp'), this.path(file))
    // Not at once, so that files written together are seen together.
    setImmediate(() => {
      for (const gateway of gatewaysOf(this)) gateway.pollFiles()
    })
    return this.path(file)
  }

  /** A fresh copy of the policy that this world started with, after `edit`. */
  editedPolicy(edit) {
    const policy = companyPolicy()
    this.#options.policy?.(policy)
    edit?.(policy)
    return policy
  }

  /** Puts `editedPolicy(edit)` in force. With no edit, that is the first policy again. */
  async changePolicy(edit) {
    const reloads = () => this.gateway.metric('hopward_reloads_total', { what: 'policy' })
    const before = await reloads()
    this.policy = this.editedPolicy(edit)
    this.write('policies/company.yaml', toYaml(this.policy))
    await this.gateway.pollFiles()
    await expect.poll(reloads).toBeGreaterThan(before)
  }

  /** Saves `config` after `edit` as gateway.yaml, and waits for the reload. With no edit, that is `config` again. */
  async changeConfig(edit) {
    const reloads = () => this.gateway.metric('hopward_reloads_total', { what: 'configuration' })
    const before = await reloads()
    const config = structuredClone(this.config)
    edit?.(config)
    this.write('gateway.yaml', toYaml(config))
    await this.gateway.pollFiles()
    await expect.poll(reloads).toBeGreaterThan(before)
  }

  /**
   * A raw caller with the credentials that the policy lists for this name, or none without a name.
   * `certificate` and `token` replace them (null leaves one out); `scopes` and `claims` shape the token.
   * `person` makes it that person's token, for an agent with `forPeople` and the issuer `lab`.
   * Callers of one name share a certificate and a token; pass your own to get ones that the gateway has never seen.
   * In a mesh world the certificate travels in the header, as its proxy would send it.
   */
  caller(name, { scopes = usualScopes, claims, person, certificate, token, ticket, headers, localAddress } = {}) {
    const { spiffe, oauth } = name ? this.policy.agents[name].identity : {}
    const { authority } = this
    const usual = (key, make) => remembered(this.credentials, JSON.stringify([this.url, ...key]), make)
    const newTls = (pair) => ({ ca: authority.cert, ...pair })
    const tls =
      certificate === undefined
        ? usual([authority.cert, spiffe], () => newTls(spiffe && issue(authority, { uris: [spiffe] })))
        : newTls(certificate)
    if (token === undefined && person) {
      const client = oauth.client === '*' ? 'self-registered' : oauth.client
      token = this.issuers[oauth.issuer].personToken(client, person, scopes, claims)
    }
    if (token === undefined && oauth) {
      const grant = () => this.issuers[oauth.issuer].token(oauth.client, scopes, claims)
      const minute = Math.floor(Date.now() / 60_000)
      // Only the real server is slow to grant.
      token = oauth.issuer === 'corp' && !claims ? usual([oauth.client, scopes, minute], grant) : grant()
    }
    const mesh = this.url.startsWith('http:') && this.config.mesh
    const vouched = mesh && tls.cert && forwarded[mesh.header](tls.cert)
    return createCaller({
      url: this.url,
      tls,
      token,
      localAddress,
      headers: { ...vouched, ...(ticket !== undefined && { 'hopward-chain': ticket }), ...headers },
    })
  }

  /** The official client of this world's binding. Takes the options of `caller`, and `discover`. */
  client(name, target, options) {
    return this.binding.connect(this.caller(name, options), `${this.url}/agents/${target}/`, options)
  }

  /** The last message that this agent ran, with its `headers` and `ticket`. */
  received(name) {
    return this.agents[name].received.at(-1)
  }

  requestCount() {
    return Object.values(this.agents).reduce((sum, agent) => sum + agent.requests.length, 0)
  }

  expectRefusal(reason, call) {
    return expectRefusal(this, reason, call)
  }
}

/** One world for all the tests of the enclosing file or `describe`. */
export function useWorld(options) {
  const world = new World(options)
  beforeAll(() => world.start())
  afterAll(() => world.stop())
  return world
}
