import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { NodeStreamableHTTPServerTransport, toNodeHandler } from '@modelcontextprotocol/node'
import { InMemoryEventStore } from '@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js'
import { completable } from '@modelcontextprotocol/sdk/server/completable.js'
import { McpServer, ResourceTemplate } from '@modelcontextprotocol/sdk/server/mcp.js'
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js'
import { SubscribeRequestSchema, UnsubscribeRequestSchema } from '@modelcontextprotocol/sdk/types.js'
import * as v2 from '@modelcontextprotocol/server'
import { listen } from './loopback.js'
import { fillCatalog } from './mcp-catalog.js'

const info = { name: 'stock-db', version: '1.0.0' }
const capabilities = { resources: { subscribe: true }, logging: {} }

function serverV1(state) {
  const server = new McpServer(info, { capabilities: { ...capabilities, tasks: { list: {} } } })
  for (const schema of [SubscribeRequestSchema, UnsubscribeRequestSchema]) {
    server.server.setRequestHandler(schema, () => ({}))
  }
  const kit = {
    ResourceTemplate,
    completable,
    requestOf: (extra) => ({ ...extra, notify: extra.sendNotification }),
    confirm: async ({ server }, _extra, question, then) => then((await server.elicitInput(question)).content),
  }
  return fillCatalog(server, kit, state)
}

function serverV2(state) {
  const cacheable = [
    'server/discover',
    'tools/list',
    'prompts/list',
    'resources/list',
    'resources/templates/list',
    'resources/read',
  ]
  const server = new v2.McpServer(info, {
    capabilities: { ...capabilities, extensions: { 'io.modelcontextprotocol/tasks': {} } },
    cacheHints: Object.fromEntries(cacheable.map((method) => [method, { cacheScope: 'public', ttlMs: 0 }])),
  })
  for (const method of ['resources/subscribe', 'resources/unsubscribe']) {
    server.server.setRequestHandler(method, () => ({}))
  }
  const kit = {
    ...v2,
    requestOf: (context) => context.mcpReq,
    confirm(_server, { mcpReq }, question, then) {
      const answer = v2.acceptedContent(mcpReq.inputResponses, 'why')
      if (answer) return then(answer)
      return v2.inputRequired({ inputRequests: { why: v2.inputRequired.elicit(question) } })
    },
  }
  return fillCatalog(server, kit, state)
}

function withSessions(newServer, Transport, replies, state) {
  const sessions = new Map()
  return {
    async serve(request, response, body) {
      const id = request.headers['mcp-session-id']
      if (id) {
        const session = sessions.get(id)
        return session ? session.transport.handleRequest(request, response, body) : response.writeHead(404).end()
      }
      const server = newServer(state)
      const transport = new Transport({
        sessionIdGenerator: randomUUID,
        enableJsonResponse: replies === 'json',
        eventStore: replies === 'sse' ? new InMemoryEventStore() : undefined,
        onsessioninitialized: (id) => sessions.set(id, { server, transport }),
        onsessionclosed: (id) => sessions.delete(id),
      })
      await server.connect(transport)
      await transport.handleRequest(request, response, body)
    },
    updated: (uri) =>
      Promise.all([...sessions.values()].map(({ server }) => server.server.sendResourceUpdated({ uri }))),
    /** Sends a message on a session's own stream, or on that of one of its requests. */
    push: (id, message, options) => sessions.get(id).transport.send({ jsonrpc: '2.0', ...message }, options),
  }
}

const KINDS = {
  '1.x': (replies, state) => withSessions(serverV1, StreamableHTTPServerTransport, replies, state),
  '2.x with sessions': (replies, state) => withSessions(serverV2, NodeStreamableHTTPServerTransport, replies, state),
  '2.x'(replies, state) {
    const handler = v2.createMcpHandler(() => serverV2(state), { responseMode: replies })
    return { serve: toNodeHandler(handler), updated: (uri) => handler.notify.resourceUpdated(uri) }
  },
}

/**
 * An official server that records its `requests`. `answerNext` takes the next POST away from the SDK.
 * `server` is a kind, or a function that makes a 1.x server for each session.
 */
export async function startMcpServer({ server: kind, replies }) {
  const state = { requests: [], ran: [] }
  const scripts = []
  const { serve, updated, push } =
    KINDS[kind]?.(replies, state) ?? withSessions(kind, StreamableHTTPServerTransport, replies, state)
  const { origin, stop } = await listen(
    createServer(async (request, response) => {
      const record = { method: request.method, url: request.url, headers: request.headers, closed: false }
      state.requests.push(record)
      response.on('close', () => Object.assign(record, { closed: true }))
      record.text = await readText(request)
      record.body = record.text ? JSON.parse(record.text) : undefined
      const script = record.body && scripts.shift()
      const passOn = (body) => serve(request, response, body)
      await (script ? script(response, record.body, passOn) : passOn(record.body))
    }),
  )
  return Object.assign(state, {
    upstream: { url: `${origin}/mcp` },
    updated,
    push,
    last: (method) => state.requests.findLast(({ body }) => body?.method === method),
    answerNext: (script) => scripts.push(script),
    /** Answers the next POST with this result or error, as JSON. */
    replyNext: (reply, status = 200) =>
      scripts.push((response, { id }) =>
        response
          .writeHead(status, { 'content-type': 'application/json' })
          .end(JSON.stringify({ jsonrpc: '2.0', id, ...reply })),
      ),
    stop,
  })
}
