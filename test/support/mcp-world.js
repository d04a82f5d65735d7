import { onTestFinished } from 'vitest'
import { walk } from './chains.js'
import { connectMcp } from './mcp-clients.js'
import { rawMcp, SESSION_ERA, STATELESS_ERA } from './mcp-raw.js'
import { startMcpServer } from './mcp-servers.js'
import { useWorld } from './world.js'

export const STOCK = 'retail/stock-db'
export const BOOKS = 'finance/books'

const setup = (client, server, revision, replies) => ({
  name: `client ${client}, server ${server}, ${revision}, ${replies}`,
  ...{ client, server, revision, replies },
})
export const WITH_SESSIONS = setup('1.x', '1.x', SESSION_ERA, 'sse')
export const STATELESS = setup('2.x', '2.x', STATELESS_ERA, 'json')
export const ERAS = [WITH_SESSIONS, STATELESS]
export const SETUPS = [
  ...ERAS,
  setup('1.x', '1.x', SESSION_ERA, 'json'),
  setup('2.x', '2.x', STATELESS_ERA, 'sse'),
  setup('2.x by default', '2.x with sessions', SESSION_ERA, 'sse'),
]

function addMcp(policy) {
  const read = { scopes: ['inventory:read'] }
  const write = { scopes: ['inventory:write'] }
  policy.mcpServers = {
    [STOCK]: {
      tools: {
        'read-stock': read,
        'write-stock': { ...write, inputs: { item: 'string', count: 'integer' } },
        'write-off': write,
        'slow-count': write,
      },
      prompts: { summary: read, översikt: read, reorder: write },
      resources: { catalog: { under: 'file:///public/', ...read }, costs: { uri: 'file:///secret/costs', ...write } },
    },
    [BOOKS]: { tools: { 'read-stock': {} } },
  }
  const inventory = policy.agents['retail/inventory']
  inventory.scopes = ['inventory:read', 'inventory:write']
  inventory.skills['check-stock'].mayCall = ['read-stock', 'prompt:summary', 'resource:catalog'].map(
    (item) => `${STOCK}/${item}`,
  )
  inventory.skills.reserve.mayCall = [`${STOCK}/read-stock`, `${STOCK}/write-stock`]
  policy.allow['stock-for-acme'] = { from: ['retail/inventory'], to: [STOCK], for: ['acme'] }
  policy.require['large-writes'] = {
    to: [`${STOCK}/write-stock`],
    when: { count: { above: 1000 } },
    scopes: ['orders:high-value'],
  }
}

/**
 * The company with two MCP servers of this setup, which may bring its own `start` and an edit of the `policy`.
 * `mcp` and `raw` take the options of `caller`, and `target`.
 */
export function useMcpWorld(setup, editConfig) {
  const world = useWorld({
    policy(policy) {
      addMcp(policy)
      setup.policy?.(policy)
    },
    async config(config) {
      for (const name of [STOCK, BOOKS]) {
        world.agents[name] = await (setup.start ?? startMcpServer)(setup)
        config.upstreams[name] = { ...world.agents[name].upstream }
      }
      config.upstreams[BOOKS].headers = { authorization: 'Bearer for-the-books' }
      world.stock = world.agents[STOCK]
      await editConfig?.(config, world)
    },
  })
  return Object.assign(world, {
    mcp: (name, { target = STOCK, client = setup.client, ...options } = {}) =>
      connectMcp(client, world.caller(name, options), `${world.url}/mcp/${target}`, options),
    /** Has made no handshake. */
    raw: (name, { target = STOCK, revision = setup.revision, session, ...options } = {}) =>
      rawMcp(world.caller(name, options), `/mcp/${target}`, revision, session),
    /** Like `raw`, and with a session if its era has them. */
    async ready(name, options = {}) {
      const raw = world.raw(name, options)
      if ((options.revision ?? setup.revision) !== STATELESS_ERA) await raw.initialize()
      return raw
    },
    /** The ticket that the inventory agent holds while it serves this caller. */
    ticketFor: async (first, skill) => (await walk(world, [first, `retail/inventory/${skill}`])).ticket,
    /** Changes the policy until the test ends. */
    async withPolicy(edit) {
      onTestFinished(() => world.changePolicy())
      await world.changePolicy(edit)
    },
  })
}
