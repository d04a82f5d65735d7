import http from 'node:http'
import https from 'node:https'
import { text as readText } from 'node:stream/consumers'
import { createSecureContext } from 'node:tls'
import { Agent, fetch } from 'undici'
import { remembered } from './remembered.js'

export const envelope = (method, params, id = 1) => JSON.stringify({ jsonrpc: '2.0', id, method, params })

const contexts = new WeakMap()
const dispatchers = new WeakMap()

/**
 * Someone who holds credentials. `tls` is `{ca, cert?, key?}`; `token` may be a promise.
 * Raw requests have this caller's own connections. Official clients share theirs with all who hold the same `tls`.
 */
export function createCaller({ url, prefix = '', tls = {}, token, localAddress, headers: ownHeaders = {} }) {
  const connect = { ...tls, secureContext: remembered(contexts, tls, () => createSecureContext(tls)) }
  const newDispatcher = () => new Agent({ connect, localAddress })
  const dispatcher = localAddress ? newDispatcher() : remembered(dispatchers, tls, newDispatcher)
  const transport = url.startsWith('https:') ? https : http
  const agent = new transport.Agent({ ...connect, localAddress, keepAlive: true })
  const headers = async () => ({ ...(token && { authorization: `Bearer ${await token}` }), ...ownHeaders })

  /** Sends the path and headers as written. A list repeats a header, and `undefined` leaves it out. */
  async function open(path, { method, headers: extra, body, signal } = {}) {
    const usual = { 'a2a-version': '1.0', ...(body !== undefined && { 'content-type': 'application/json' }) }
    const all = Object.entries({ ...usual, ...(await headers()), ...extra }).filter(([, value]) => value !== undefined)
    method ??= body === undefined ? 'GET' : 'POST'
    return new Promise((resolve, reject) => {
      transport
        .request(url, { path: prefix + path, method, headers: Object.fromEntries(all), agent, signal }, resolve)
        .on('error', reject)
        .end(body)
    })
  }

  async function request(path, options) {
    const response = await open(path, options)
    const text = await readText(response)
    return {
      status: response.statusCode,
      headers: response.headers,
      reason: response.headers['hopward-reason'],
      decision: response.headers['hopward-decision'],
      text,
      get json() {
        return JSON.parse(text)
      },
    }
  }

  return {
    tls,
    token,
    headers,
    open,
    request,
    rpc: (target, method, params, options) =>
      request(`/agents/${target}/`, { body: envelope(method, params), ...options }),
    send: (target, message, options) =>
      request(`/agents/${target}/`, { body: envelope('SendMessage', { message }), ...options }),
    card: (target, options) => request(`/agents/${target}/.well-known/agent-card.json`, options),
    /** For official clients. */
    fetch: async (address, init) =>
      fetch(address, { ...init, dispatcher, headers: { ...init?.headers, ...(await headers()) } }),
  }
}
