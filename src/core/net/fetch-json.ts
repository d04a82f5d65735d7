import type { Dispatcher } from 'undici'

const TIMEOUT_MS = 5000
export const MAX_FETCHED_BYTES = 4 * 1024 * 1024

export class HttpStatusError extends Error {
  constructor(
    url: URL,
    readonly status: number,
  ) {
    super(`${url.origin}${url.pathname} answered ${status}`)
  }
}

/** The gateway's own look-ups: bounded in time and size, and never redirected. */
export async function fetchJson(
  dispatcher: Dispatcher,
  url: URL,
  request: { headers?: Record<string, string>; body?: string } = {},
): Promise<unknown> {
  const { statusCode, body } = await dispatcher.request({
    origin: url.origin,
    path: url.pathname + url.search,
    method: request.body === undefined ? 'GET' : 'POST',
    headers: { accept: 'application/json', ...request.headers },
    body: request.body,
    signal: AbortSignal.timeout(TIMEOUT_MS),
  })
  if (statusCode !== 200) {
    await body.dump()
    throw new HttpStatusError(url, statusCode)
  }
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of body) {
    size += chunk.length
    if (size > MAX_FETCHED_BYTES) throw new Error(`${url.origin}${url.pathname} sent over ${MAX_FETCHED_BYTES} bytes`)
    chunks.push(chunk)
  }
  try {
    return JSON.parse(new TextDecoder().decode(Buffer.concat(chunks)))
  } catch {
    throw new Error(`${url.origin}${url.pathname} did not answer with JSON`)
  }
}
