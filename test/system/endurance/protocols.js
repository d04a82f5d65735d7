import { connect } from 'node:http2'
import { Agent, request } from 'node:https'
import { text as readText } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'

export const AGENT = 'retail/raw'
export const PATH = `/agents/${AGENT}/`
const USUAL = { 'a2a-version': '1.0', 'content-type': 'application/json' }

function overHttp1(url, { tls }) {
  const agent = new Agent({ ...tls, keepAlive: true })
  onTestFinished(() => agent.destroy())
  return (path, headers) => {
    const sink = request(url, { path, method: 'POST', headers, agent })
    const head = new Promise((resolve, reject) => {
      sink
        .on('error', reject)
        .on('response', (body) => resolve({ status: body.statusCode, headers: body.headers, body }))
    })
    return { sink, head }
  }
}

function overHttp2(url, { tls }) {
  let session
  onTestFinished(() => session?.destroy())
  return (path, headers) => {
    if (!session || session.closed || session.destroyed)
      session = connect(url, { ...tls, maxSendHeaderBlockLength: 1024 * 1024, maxSessionMemory: 256 }).on(
        'error',
        () => {},
      )
    const sink = session.request({ ':method': 'POST', ':path': path, ...headers })
    const head = new Promise((resolve, reject) => {
      sink.on('error', reject).on('close', () => reject(new Error(`The stream closed with code ${sink.rstCode}`)))
      sink.on('response', (headers) => resolve({ status: headers[':status'], headers, body: sink }))
    })
    return { sink, head }
  }
}

const transports = { 'HTTP/1.1': overHttp1, 'HTTP/2': overHttp2 }
export const PROTOCOLS = Object.keys(transports)

export async function readReply(head) {
  const { status, headers, body } = await head
  const text = await readText(body)
  return { status, headers, text, reason: headers['hopward-reason'], decision: headers['hopward-decision'] }
}

/** A caller of the world that speaks this protocol until the test ends. Takes the options of `world.caller`. */
export async function callerOver(protocol, world, name, options) {
  const credentials = world.caller(name, options)
  const own = await credentials.headers()
  const transport = transports[protocol](world.url, credentials)
  /** Starts a POST. The body is written to `sink`, and `head` resolves with the reply's body unread. */
  const begin = ({ path = PATH, headers } = {}) => transport(path, { ...USUAL, ...own, ...headers })
  return {
    name,
    begin,
    post(body, { path, headers, statesLength = true } = {}) {
      const length = statesLength && { 'content-length': Buffer.byteLength(body) }
      const { sink, head } = begin({ path, headers: { ...length, ...headers } })
      sink.write(body)
      sink.end()
      return readReply(head)
    },
  }
}
