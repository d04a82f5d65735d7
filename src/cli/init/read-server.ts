import { Client, ProtocolError, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { HttpStatusError } from '../../core/net/fetch-json.js'
import { quote } from '../../core/text.js'
import type { FoundServer } from './found.js'

const TIMEOUT_MS = 30_000
const MAX_BYTES = 32 * 1024 * 1024
const MAX_PAGES = 1000
const METHOD_NOT_FOUND = -32601

/** Reads an MCP server's lists, which the client follows to their last page. It calls nothing on them. */
export async function readServer(url: URL): Promise<FoundServer> {
  const client = new Client(
    { name: 'hopward-init', version: '1.0.0' },
    { versionNegotiation: { mode: 'auto' }, listMaxPages: MAX_PAGES },
  )
  const stop = new AbortController()
  const timer = setTimeout(() => stop.abort(new Error(`it took over ${TIMEOUT_MS / 1000} s`)), TIMEOUT_MS)
  const transport = new StreamableHTTPClientTransport(url, { fetch: confinedFetch(url, stop) })
  const options = { signal: stop.signal }
  try {
    await client.connect(transport, options)
    const has = client.getServerCapabilities() ?? {}
    const tools = has.tools && (await client.listTools(undefined, options))
    const prompts = has.prompts && (await client.listPrompts(undefined, options))
    const resources = has.resources && (await client.listResources(undefined, options).catch(ifImplemented))
    const templates = has.resources && (await client.listResourceTemplates(undefined, options).catch(ifImplemented))
    return {
      kind: 'server',
      title: client.getServerVersion()?.name ?? '',
      addresses: { url: url.href },
      notes: [],
      tools: tools?.tools ?? [],
      prompts: prompts?.prompts ?? [],
      resources: resources?.resources ?? [],
      templates: templates?.resourceTemplates ?? [],
    }
  } catch (error) {
    throw stop.signal.reason ?? error
  } finally {
    // A server may decline to end a session, which changes nothing in the draft.
    await transport.terminateSession().catch(() => {})
    await client.close()
    clearTimeout(timer)
  }
}

/** One capability stands for both resource lists, and many servers have only one of them. */
function ifImplemented(error: unknown): undefined {
  if (!(error instanceof ProtocolError && error.code === METHOD_NOT_FOUND)) throw error
  return undefined
}

/** Keeps the client at the given URL, and within one allowance of bytes. */
function confinedFetch(url: URL, stop: AbortController) {
  let size = 0
  return async (_target: string | URL, request: RequestInit = {}): Promise<Response> => {
    const signal = AbortSignal.any([stop.signal, ...(request.signal ? [request.signal] : [])])
    const response = await fetch(url, { ...request, signal, redirect: 'manual' })
    const location = response.status >= 300 && response.status < 400 && response.headers.get('location')
    if (request.method === 'POST' && (location || response.status === 401)) {
      const status = new HttpStatusError(url, response.status).message
      const advice = location
        ? `give ${quote(location)} if you trust it`
        : 'add a server that needs a credential by hand'
      stop.abort(new Error(`${status}: ${advice}`))
      throw stop.signal.reason
    }
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        size += chunk.length
        if (size > MAX_BYTES) stop.abort(new Error(`it sent over ${MAX_BYTES} bytes`))
        else controller.enqueue(chunk)
      },
    })
    return new Response(response.body?.pipeThrough(counter), response)
  }
}
