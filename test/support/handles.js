import { randomUUID } from 'node:crypto'
import { afterAll } from 'vitest'
import { envelope } from './caller.js'
import { useOutboundWorld } from './outbound.js'
import { startPuppetAgent } from './puppets.js'
import { startRawAgent } from './raw-agent.js'
import { remembered } from './remembered.js'

export const [ORDERS, PAYMENTS, LEDGER, BOOKS] = [
  'retail/orders',
  'finance/payments',
  'finance/ledger',
  'finance/books',
]

const SKILLS = { [ORDERS]: 'place-order', [PAYMENTS]: 'charge', [LEDGER]: 'record' }

/**
 * The company, with puppets for orders, payments and the ledger, and the MCP server `finance/books` as `world.books`.
 * Payments has an outbound entry. The test makes the calls of all of them.
 */
export function useHandlesWorld({ policy, config, entries = [PAYMENTS] } = {}) {
  const world = useOutboundWorld({
    entries,
    agents: Object.fromEntries(Object.keys(SKILLS).map((name) => [name, { start: startPuppetAgent }])),
    policy(written) {
      written.limits.maxHops = 4
      written.mcpServers = { [BOOKS]: { tools: { read: {} } } }
      written.agents[PAYMENTS].skills.charge.mayCall.push(`${BOOKS}/read`)
      delete written.agents[ORDERS].skills['place-order'].inputs
      delete written.require['large-orders']
      policy?.(written)
    },
    async config(written) {
      world.books = await startRawAgent({ name: BOOKS, skills: [] })
      world.books.answerAlways(({ result }) => result({ content: [] }))
      written.upstreams[BOOKS] = { ...world.books.upstream, forwardHeaders: ['baggage'] }
      await config?.(written, world)
    },
  })
  afterAll(() => world.books.stop())
  return world
}

/**
 * Sends a puppet the answer that it is to give. To the reply it adds the `task`, and what the puppet got: its `headers`,
 * and the `chainId`. Those are undefined if nothing reached it.
 */
export async function send(world, caller, target, { answer = 'WORKING', taskId, headers } = {}) {
  const messageId = randomUUID()
  const message = {
    messageId,
    taskId,
    role: 'ROLE_USER',
    parts: [{ text: answer }],
    metadata: { skillId: SKILLS[target] },
  }
  const reply = await caller.send(target, message, { headers })
  const got = world.agents[target].requests.findLast(({ text }) => text?.includes(messageId))
  const chainId = got && JSON.parse(got.text).params.message.metadata.hopward.chainId
  return {
    reason: reply.reason,
    decision: reply.decision,
    task: reply.json.result?.task?.id,
    headers: got?.headers,
    chainId,
  }
}

/** Keeps its connections until the gateway restarts, since a handshake costs more than a call. */
const kept = (world, name) => remembered(world.credentials, `caller ${name}`, () => world.caller(name))

/** Starts a chain, and gives orders as a caller with that chain's ticket. */
export async function ordersFor(world, origin) {
  const { headers, chainId } = await send(world, kept(world, origin), ORDERS)
  const caller = (more) => {
    const options = { headers: { 'hopward-chain': headers['hopward-chain'], ...more } }
    return {
      send: (target, message) => kept(world, ORDERS).send(target, message, options),
      rpc: (target, method, params) => kept(world, ORDERS).rpc(target, method, params, options),
    }
  }
  return { chainId, caller }
}

export const callTool = (caller, _meta, headers) =>
  caller.request(`/mcp/${BOOKS}`, {
    body: envelope('tools/call', { name: 'read', arguments: {}, _meta }),
    headers: {
      'a2a-version': undefined,
      accept: 'application/json, text/event-stream',
      'mcp-protocol-version': '2025-11-25',
      ...headers,
    },
  })
