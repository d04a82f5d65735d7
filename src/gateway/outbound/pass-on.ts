// One call from the agent to a gateway and back, as fast as each side reads.
import type { IncomingMessage } from 'node:http'
import type { Dispatcher } from 'undici'
import type { Current } from '../../core/files/reloading.js'
import { MAX_FETCHED_BYTES } from '../../core/net/fetch-json.js'
import { errorMessage } from '../../core/text.js'
import type { Wire } from '../../protocols/http/wire.js'
import type { Connections } from '../upstream/connections.js'
import { Outgoing } from '../upstream/outgoing.js'
import { returnedHeaders } from './headers.js'

/** A request for a card is far smaller than this. */
const KEPT_BYTES = 8 * 1024
/** A gateway builds a card from one of at most half this size. */
const MAX_DOCUMENT_BYTES = 2 * MAX_FETCHED_BYTES

export type Rewrite = (document: unknown) => unknown

export interface Passage {
  readonly origin: string
  readonly connections: Current<Connections>
  readonly path: string
  readonly headers: Record<string, string>
  /** Present if the body has been read. Otherwise it goes on as it arrives. */
  readonly body: Buffer | undefined
  /** For a successful answer that names addresses. `sent` is the request's body, if that was small. */
  rewriteFor(sent: Buffer | undefined): Rewrite | undefined
  /** Told the status before the agent is. */
  onAnswer(status: number): void
}

const hasBody = ({ headers }: IncomingMessage) =>
  'transfer-encoding' in headers || Number(headers['content-length']) > 0

/** Resolves once the answer has ended or the agent has left. Rejects if the gateway gave no whole answer. */
export function passOn(wire: Wire, passage: Passage): Promise<void> {
  const { origin, connections, path, headers, body } = passage
  const { request, response, method } = wire
  let sent: Buffer | undefined = Buffer.alloc(0)

  async function* arriving(): AsyncGenerator<Buffer> {
    try {
      // The agent must still get an answer that comes before its body has ended.
      for await (const chunk of request.iterator({ destroyOnReturn: false })) {
        sent = sent && sent.length + chunk.length <= KEPT_BYTES ? Buffer.concat([sent, chunk]) : undefined
        yield chunk
      }
    } finally {
      request.resume()
    }
  }
  const whole = body && new Outgoing({ origin, method, path, headers, body, idempotent: undefined }, wire)
  // undici takes any iterable, although its types name only streams.
  const stream = () => (hasBody(request) ? (arriving() as unknown as Dispatcher.DispatchOptions['body']) : undefined)

  return new Promise((resolve, reject) => {
    let flow: Dispatcher.DispatchController | undefined
    let used: Connections | undefined
    let isOver = false
    let held: { rewrite: Rewrite; headers: Record<string, string>; chunks: Buffer[]; size: number } | undefined
    const hangUp = () => isOver || flow?.abort(new Error('the agent has left'))

    const handler: Dispatcher.DispatchHandler = {
      onRequestStart(control) {
        flow = control
        if (wire.gone) hangUp()
      },
      onResponseStart(control, status, given) {
        if (status < 200) return
        whole?.answered()
        // No gateway redirects, and the agent would take its message and its handle to that address.
        if (status >= 300 && status < 400 && given.location) {
          return control.abort(new Error(`it answered with a redirect (${status}), so check its url`))
        }
        passage.onAnswer(status)
        const returned = returnedHeaders(given)
        const rewrite = status === 200 ? passage.rewriteFor(sent) : undefined
        if (rewrite) delete returned['content-length']
        if (rewrite && method !== 'HEAD') {
          held = { rewrite, headers: returned, chunks: [], size: 0 }
          return
        }
        response.writeHead(status, returned)
        // A stream's first event may be long in coming.
        if (!returned['content-length']) response.flushHeaders()
      },
      onResponseData(control, chunk) {
        if (held) {
          held.chunks.push(chunk)
          held.size += chunk.length
          if (held.size > MAX_DOCUMENT_BYTES) control.abort(new Error(`the answer is over ${MAX_DOCUMENT_BYTES} bytes`))
          return
        }
        const behind = wire.write(chunk)
        if (!behind) return
        control.pause()
        void behind.then(() => control.resume())
      },
      onResponseEnd() {
        isOver = true
        try {
          if (!held) wire.end()
          else {
            const document = held.rewrite(JSON.parse(Buffer.concat(held.chunks).toString()))
            wire.send(200, { ...held.headers, 'cache-control': 'private, no-store' }, JSON.stringify(document))
          }
          resolve()
        } catch (error) {
          reject(new Error(`its answer is of no use here: ${errorMessage(error)}`))
        }
      },
      onResponseError(_, error) {
        // A certificate was replaced in mid-handshake, and nothing has been sent.
        if (!flow && !wire.gone && connections.current !== used) return dispatch()
        isOver = true
        reject(error)
      },
    }
    const dispatch = () => {
      used = connections.current
      used
        .pool(origin)
        .dispatch(whole ? whole.optionsFor(path) : { origin, method, path, headers, body: stream() }, handler)
    }
    wire.onGone(() => {
      resolve()
      hangUp()
    })
    if (!wire.gone) dispatch()
  })
}
