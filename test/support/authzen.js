import { createServer } from 'node:http'
import { createServer as createTlsServer } from 'node:https'
import { text as readText } from 'node:stream/consumers'
import { listen } from './loopback.js'

const PATH = '/access/v1/evaluation'
const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value)
const hasNull = (value) => value === null || (typeof value === 'object' && Object.values(value).some(hasNull))

/** What AuthZEN 1.0 asks of an access evaluation request, in its information model and its HTTPS binding. */
function faultIn({ method, url, headers }, body) {
  if (method !== 'POST' || url !== PATH) return 'not the access evaluation endpoint'
  if (headers['content-type'] !== 'application/json') return 'the content type must be application/json'
  if (!isObject(body)) return 'the body must be an object'
  for (const [name, keys] of Object.entries({ subject: ['type', 'id'], action: ['name'], resource: ['type', 'id'] })) {
    const entity = body[name]
    if (!isObject(entity) || keys.some((key) => typeof entity[key] !== 'string')) return `${name} needs ${keys}`
    if ('properties' in entity && !isObject(entity.properties)) return `${name}.properties must be an object`
  }
  if ('context' in body && !isObject(body.context)) return 'context must be an object'
  return hasNull(body) ? 'null values should be left out' : undefined
}

/**
 * A decision point that answers 400 to a request that breaks the specification. `answer(body, response)` gives the
 * decision, or undefined once it has taken over the response. `asked` holds the good requests.
 */
export async function startAuthzen(tls) {
  const serve = async (request, response) => {
    const text = await readText(request)
    const { headers, socket } = request
    const body = JSON.parse(text)
    if (headers['x-request-id']) response.setHeader('x-request-id', headers['x-request-id'])
    const fault = faultIn(request, body)
    if (fault) return response.writeHead(400).end(fault)
    pdp.asked.push({ body, text, headers, client: socket.getPeerX509Certificate?.() })
    const decision = await pdp.answer(body, response)
    if (decision === undefined) return
    response.writeHead(200, { 'content-type': 'application/json' })
    response.end(JSON.stringify({ decision, context: { reason_admin: { 200: 'words of the engine' } } }))
  }
  const { port, stop } = await listen(tls ? createTlsServer({ ...tls, requestCert: true }, serve) : createServer(serve))
  const pdp = { url: `${tls ? 'https' : 'http'}://127.0.0.1:${port}${PATH}`, asked: [], answer: () => true, stop }
  return pdp
}
