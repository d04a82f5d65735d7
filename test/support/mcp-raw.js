import { createParser } from 'eventsource-parser'
import { expect, onTestFinished } from 'vitest'

export const SESSION_ERA = '2025-11-25'
export const STATELESS_ERA = '2026-07-28'

export const metaFor = (revision) => ({
  'io.modelcontextprotocol/protocolVersion': revision,
  'io.modelcontextprotocol/clientCapabilities': {},
})

export const handshake = (protocolVersion = SESSION_ERA) => ({
  protocolVersion,
  capabilities: {},
  clientInfo: { name: 'raw', version: '1.0.0' },
})

/** Speaks MCP by hand, for what no official client would send. `headers` win over the usual ones. */
export function rawMcp(caller, path, revision, session) {
  const stateless = revision === STATELESS_ERA
  let nextId = 1
  const usual = (headers) => ({
    'a2a-version': undefined,
    accept: 'application/json, text/event-stream',
    'mcp-protocol-version': revision,
    'mcp-session-id': raw.session,
    ...headers,
  })

  const raw = {
    session,
    envelope: (method, params = {}) => ({
      jsonrpc: '2.0',
      id: nextId++,
      method,
      params: stateless ? { _meta: metaFor(revision), ...params } : params,
    }),
    mirrors: (method, params = {}) =>
      stateless ? { 'mcp-method': method, 'mcp-name': params.name ?? params.uri ?? params.taskId } : {},
    /** The reply, with its SSE `events` and its last JSON-RPC `message`. */
    async request({ headers, body, method }) {
      const text = typeof body === 'object' ? JSON.stringify(body) : body
      return withMessages(await caller.request(path, { method, body: text, headers: usual(headers) }))
    },
    post: (method, params, headers) =>
      raw.request({ body: raw.envelope(method, params), headers: { ...raw.mirrors(method, params), ...headers } }),
    /** Opens a stream, by GET unless there is a body. `events` grows until it has `ended`. */
    async stream({ headers, body } = {}) {
      const response = await caller.open(path, { body: body && JSON.stringify(body), headers: usual(headers) })
      const stream = { status: response.statusCode, events: [], ended: false, close: () => response.destroy() }
      const parser = createParser({ onEvent: (event) => stream.events.push(event) })
      response.setEncoding('utf8').on('data', parser.feed)
      response.on('error', () => {}).on('close', () => Object.assign(stream, { ended: true }))
      onTestFinished(stream.close)
      return stream
    },
    async initialize() {
      const reply = await raw.post('initialize', handshake(revision))
      expect(reply.status, reply.text).toBe(200)
      raw.session = reply.headers['mcp-session-id']
      expect((await raw.request({ body: { jsonrpc: '2.0', method: 'notifications/initialized' } })).status).toBe(202)
    },
  }
  return raw
}

function withMessages(reply) {
  const type = reply.headers['content-type'] ?? ''
  const events = []
  if (type.startsWith('text/event-stream')) createParser({ onEvent: (event) => events.push(event) }).feed(reply.text)
  const isMessage = ({ event = 'message', data }) => event === 'message' && data.startsWith('{')
  const last = type.startsWith('application/json') ? reply.text : events.findLast(isMessage)?.data
  return Object.assign(reply, { events, message: last ? JSON.parse(last) : undefined })
}
