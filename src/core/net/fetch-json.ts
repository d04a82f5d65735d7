import { promisify } from 'node:util'
import { gunzip } from 'node:zlib'
import type { Dispatcher } from 'undici'
import { Countdown } from '../countdown.js'

const TIMEOUT_MS = 5000
/** A server that closes its idle connections closes many at once, so a second try may meet another. */
const MAX_TRIES = 3
const CONNECTION_LOST = ['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET']
export const MAX_FETCHED_BYTES = 4 * 1024 * 1024

export class HttpStatusError extends Error {
  constructor(
    url: URL,
    readonly status: number,
    /** The answer's JSON, if the request had `readErrors`. */
    readonly body?: unknown,
  ) {
    super(`${url.origin}${url.pathname} answered ${status}`)
  }
}

export const isNotFound = (error: unknown) => error instanceof HttpStatusError && error.status === 404

export interface JsonRequest {
  readonly headers?: Record<string, string>
  readonly body?: string
  readonly readErrors?: boolean
  /** In place of the usual time limit. */
  readonly signal?: AbortSignal
  readonly maxBytes?: number
}

/** A look-up changes nothing, so one whose connection is lost before the answer is sent again. */
function send(dispatcher: Dispatcher, options: Dispatcher.RequestOptions, tries = 1): Promise<Dispatcher.ResponseData> {
  return dispatcher.request(options).catch((error) => {
    if (tries === MAX_TRIES || !CONNECTION_LOST.includes(error.code)) throw error
    return send(dispatcher, options, tries + 1)
  })
}

/** The gateway's own look-ups: bounded in time and inflated size, and never redirected. */
export const fetchJson = async (dispatcher: Dispatcher, url: URL, request: JsonRequest = {}): Promise<unknown> =>
  parse(url, await fetchJsonBytes(dispatcher, url, request))

/** Like `fetchJson`, for a caller that reads the answer itself. */
export async function fetchJsonBytes(dispatcher: Dispatcher, url: URL, request: JsonRequest): Promise<Buffer> {
  if (request.signal) return exchange(dispatcher, url, request)
  const patience = new AbortController()
  const clock = new Countdown(TIMEOUT_MS, () =>
    patience.abort(
      new Error(`${url.origin}${url.pathname} did not answer within the timeout of ${TIMEOUT_MS / 1000} s`),
    ),
  )
  return exchange(dispatcher, url, { ...request, signal: patience.signal }).finally(() => clock.stop())
}

async function exchange(dispatcher: Dispatcher, url: URL, request: JsonRequest): Promise<Buffer> {
  const response = await send(dispatcher, {
    origin: url.origin,
    path: url.pathname + url.search,
    method: request.body === undefined ? 'GET' : 'POST',
    headers: { accept: 'application/json', 'accept-encoding': 'gzip', ...request.headers },
    body: request.body,
    signal: request.signal,
  })
  const read = () => readBody(url, response, request.maxBytes ?? MAX_FETCHED_BYTES)
  if (response.statusCode === 200) return read()
  const said = request.readErrors
    ? await read()
        .then((bytes) => parse(url, bytes))
        .catch(() => undefined)
    : await response.body.dump()
  throw new HttpStatusError(url, response.statusCode, said)
}

async function readBody(url: URL, { headers, body }: Dispatcher.ResponseData, maxBytes: number): Promise<Buffer> {
  const source = `${url.origin}${url.pathname}`
  const tooLarge = () => new Error(`${source} sent over ${maxBytes} bytes`)
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of body) {
    size += chunk.length
    if (size > maxBytes) throw tooLarge()
    chunks.push(chunk)
  }
  let bytes: Buffer = Buffer.concat(chunks)
  const encoding = String(headers['content-encoding'] || 'identity').toLowerCase()
  if (encoding === 'gzip' || encoding === 'x-gzip') {
    bytes = await promisify(gunzip)(bytes, { maxOutputLength: maxBytes }).catch(({ code }) => {
      throw code === 'ERR_BUFFER_TOO_LARGE' ? tooLarge() : new Error(`${source} sent broken gzip`)
    })
  }
  return bytes
}

function parse(url: URL, bytes: Buffer): unknown {
  try {
    return JSON.parse(new TextDecoder().decode(bytes))
  } catch {
    throw new Error(`${url.origin}${url.pathname} did not answer with JSON`)
  }
}
