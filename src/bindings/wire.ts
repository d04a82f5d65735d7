import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http'
import { Http2ServerRequest } from 'node:http2'
import type { Socket } from 'node:net'
import type { Limits } from '../config/schema.js'
import { malformed, Refusal } from '../core/refusal.js'

/** One request and its response, on Node's own objects. Those of HTTP/2 mimic the ones named here. */
export class Wire {
  readonly method: string
  /** As it was sent: nothing has decoded or normalised it. */
  readonly path: string
  readonly query: string
  readonly headers: IncomingHttpHeaders
  readonly socket: Socket
  readonly peer: string | undefined
  #gone = false
  #listeners: (() => void)[] = []

  constructor(
    readonly request: IncomingMessage,
    readonly response: ServerResponse,
    readonly limits: Limits,
  ) {
    const target = request.url ?? ''
    const cut = target.indexOf('?')
    this.method = request.method ?? ''
    this.path = cut === -1 ? target : target.slice(0, cut)
    this.query = cut === -1 ? '' : target.slice(cut + 1)
    this.headers = request.headers
    // Each HTTP/2 request has its own stand-in for the socket; the session's is the same for all of them.
    this.socket = (request instanceof Http2ServerRequest && request.stream.session?.socket) || request.socket
    this.peer = this.socket.remoteAddress
    response.once('close', () => {
      this.#gone = true
      for (const listener of this.#listeners) listener()
    })
  }

  get gone(): boolean {
    return this.#gone
  }

  header(name: string): string | undefined {
    const value = this.headers[name]
    return typeof value === 'string' ? value : undefined
  }

  isRepeated(name: string): boolean {
    return this.request.rawHeaders.filter((text, at) => at % 2 === 0 && text.toLowerCase() === name).length > 1
  }

  retireConnection(): void {
    if (this.request instanceof Http2ServerRequest) this.request.stream.session?.close()
    else this.response.shouldKeepAlive = false
  }

  /** Calls `listener` once the response is over, for whatever reason. Returns how to stop listening. */
  onGone(listener: () => void): () => void {
    if (this.#gone) listener()
    else this.#listeners.push(listener)
    return () => {
      this.#listeners = this.#listeners.filter((other) => other !== listener)
    }
  }

  readBody(): Promise<Buffer | Refusal> | Refusal {
    const { maxBodyBytes, bodyTimeout } = this.limits
    const tooLarge = () => new Refusal('too_large', { message: `The body is over ${maxBodyBytes} bytes.` })
    if (Number(this.headers['content-length']) > maxBodyBytes) return tooLarge()

    return new Promise((resolve) => {
      const chunks: Buffer[] = []
      let size = 0
      let stopListening: (() => void) | undefined
      const settle = (outcome: Buffer | Refusal) => {
        clearTimeout(timer)
        stopListening?.()
        this.request.off('data', onData).off('end', onEnd)
        resolve(outcome)
      }
      const onData = (chunk: Buffer) => {
        size += chunk.length
        if (size > maxBodyBytes) settle(tooLarge())
        else chunks.push(chunk)
      }
      const onEnd = () => settle(chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks))
      const timer = setTimeout(
        () => settle(new Refusal('bad_request', { http: 408, message: `The body took over ${bodyTimeout} ms.` })),
        bodyTimeout,
      )
      this.request.on('data', onData).on('end', onEnd)
      stopListening = this.onGone(() => settle(malformed('envelope', 'The body was cut short.')))
    })
  }

  send(status: number, headers: OutgoingHttpHeaders, body: string | Buffer = ''): void {
    if (this.#gone) return
    if (status !== 204 && status !== 304) headers['content-length'] = Buffer.byteLength(body)
    this.response.writeHead(status, headers)
    this.end(body)
  }

  /** Resolves when there is room for more, or the caller is gone. */
  write(chunk: string | Buffer): Promise<void> | undefined {
    if (this.#gone || this.response.writableEnded || this.response.write(chunk)) return undefined
    return new Promise((resolve) => {
      const timer = this.#dropIfUnread()
      const resume = () => {
        clearTimeout(timer)
        this.response.off('drain', resume).off('close', resume)
        resolve()
      }
      this.response.on('drain', resume).on('close', resume)
    })
  }

  end(chunk: string | Buffer = ''): void {
    if (this.#gone || this.response.writableEnded) return
    this.response.end(chunk)
    if (this.response.writableLength === 0) return
    const timer = this.#dropIfUnread()
    this.onGone(() => clearTimeout(timer))
  }

  #dropIfUnread(): NodeJS.Timeout {
    return setTimeout(() => this.response.destroy(), this.limits.readerTimeout).unref()
  }
}
