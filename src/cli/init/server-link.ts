import { type Dispatcher, fetch, type RequestInit as UndiciRequest } from 'undici'
import { HttpStatusError } from '../../core/net/fetch-json.js'
import { quote } from '../../core/text.js'
import { slashRedirect } from '../../gateway/upstream/trailing-slash.js'
import { credentialAdvice, headersOf, redact, type Target } from './credentials.js'

const TIMEOUT_MS = 30_000
const FIRST_EVENT_MS = 2000
const MAX_BYTES = 32 * 1024 * 1024

/** Keeps an MCP client at the given URL, and within one allowance of time and bytes. */
export class ServerLink {
  /** Differs from the given one by a trailing slash at most. */
  url: URL
  /** The last redirect, error page or demand for a credential, which the client's own errors would hide. */
  obstacle: Error | undefined
  readonly #stop = new AbortController()
  readonly signal: AbortSignal = this.#stop.signal
  #size = 0

  constructor(
    private readonly target: Target,
    private readonly dispatcher: Dispatcher,
  ) {
    this.url = target.url
    setTimeout(() => this.#stop.abort(new Error(`it took over ${TIMEOUT_MS / 1000} s`)), TIMEOUT_MS).unref()
  }

  readonly fetch = async (_address: string | URL, request: RequestInit = {}): Promise<Response> => {
    const signal = AbortSignal.any([this.signal, ...(request.signal ? [request.signal] : [])])
    const response = await this.#send({ ...request, signal })
    const { status } = response
    const { credentials } = this.target
    const location = status >= 300 && status < 400 && response.headers.get('location')
    const advice = location
      ? `give ${quote(redact(location, credentials))} if you trust it`
      : credentialAdvice(status, credentials.headers.length > 0)
    if (request.method === 'POST' && advice) {
      await response.body?.cancel()
      this.obstacle = new Error(`${new HttpStatusError(this.url, status).message}: ${advice}`)
      throw this.obstacle
    }
    if (request.method === 'POST' && !response.ok && response.headers.get('content-type')?.includes('html')) {
      this.obstacle = new HttpStatusError(this.url, status)
    }
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform: (chunk, controller) => {
        this.#size += chunk.length
        if (this.#size > MAX_BYTES) this.#stop.abort(new Error(`it sent over ${MAX_BYTES} bytes`))
        else controller.enqueue(chunk)
      },
    })
    return new Response(response.body?.pipeThrough(counter), { status, headers: [...response.headers] })
  }

  /** A server of the 2024 transport answers a GET with an event that names its endpoint. */
  async speaksOldSse(): Promise<boolean> {
    const request = { headers: { accept: 'text/event-stream' }, signal: AbortSignal.timeout(FIRST_EVENT_MS) }
    let text = ''
    for await (const chunk of (await this.#send(request)).body ?? []) {
      text += Buffer.from(chunk)
      if (/^event: ?endpoint\r?$/m.test(text)) return true
      if (text.length > 65_536) break
    }
    return false
  }

  async #send(request: RequestInit) {
    const headers = { ...Object.fromEntries(new Headers(request.headers)), ...headersOf(this.target.credentials) }
    const sendTo = (url: URL) =>
      fetch(url, { ...(request as UndiciRequest), headers, dispatcher: this.dispatcher, redirect: 'manual' })
    const { origin, pathname, search } = this.url
    const response = await sendTo(this.url)
    const location = response.headers.get('location') ?? undefined
    const path = this.url === this.target.url && slashRedirect(origin, pathname + search, response.status, { location })
    if (!path) return response
    await response.body?.cancel()
    const moved = new URL(origin + path)
    // Only the endpoint's own method settles where it is.
    if (request.method === 'POST') this.url = moved
    return sendTo(moved)
  }
}
